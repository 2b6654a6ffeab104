"""Telling a heap that lives in variables alone, when no preset or adapter names its array.

Such a heap need not be searched under limits of the break, and a larger request than any variable
could hold cannot fit. Which variable holds the heap is never guessed.
"""

from msgspec.structs import replace

from brklab._allocator.source import LinkerRegion, Plan9Break, StaticArrays
from brklab._loader.guest import Guest
from brklab._loader.linker_symbols import array_at
from brklab._process.trial import Trial

_SIZES = [1 << bit for bit in range(26)]


def _uses_only_variables(guest: Guest) -> bool:
    """Whether a first request of any size comes from a variable, or is refused unasked."""
    trial, served = Trial(guest), False
    for size in _SIZES:
        block = trial.first_block(size)
        if trial.asked_for_memory or (block and not array_at(guest.image, block)):
            return False
        served |= bool(block)
    return served


def with_static_heap(guest: Guest) -> Guest:
    source = guest.source
    if guest.allocator.contract != "heap" or source.sbrk or guest.finds_break:
        return guest
    if not isinstance(source, Plan9Break | LinkerRegion) or not _uses_only_variables(guest):
        return guest
    region = (source.start, source.end) if isinstance(source, LinkerRegion) else None
    areas = tuple(area for area in source.areas if area[:2] != region)
    return replace(guest, source=StaticArrays(areas=areas))
