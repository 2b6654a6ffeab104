"""Finding the array that a heap lives in, when no preset or adapter names it.

Without it, all of the guest's data counts as the heap's, and a block that runs off the end of the
array into the next variable goes unseen.
"""

from msgspec.structs import replace

from brklab._allocator.source import LinkerRegion, Plan9Break
from brklab._image.model import Symbol
from brklab._loader.guest import Guest, guest_of
from brklab._loader.linker_symbols import array_at
from brklab._process.caller import Caller
from brklab._trace.case import Conditions
from brklab._trace.events import Fault

_BUDGET = 1_000_000
_ROOM = 1 << 20


def _only_array(guest: Guest) -> Symbol | None:
    """The variable that serves a first request of any size, if the heap has no other memory."""
    caller, alloc = Caller(guest, _ROOM), guest.allocator.functions["alloc"]
    array = None
    for bit in range(21):
        if any(isinstance(event, Fault) for event in caller.start(Conditions(limit=_ROOM))):
            return None
        top = caller.process.segment.top
        block = caller.call(alloc, {"size": 1 << bit}, lambda: _BUDGET)
        array = array or (array_at(guest.image, block) if block else None)
        elsewhere = block and not (array and 0 <= block - array.address < array.size)
        if elsewhere or caller.process.segment.top != top:
            return None
    return array


def with_static_heap(guest: Guest) -> Guest:
    allocator, image = guest.allocator, guest.image
    told = guest.source.sbrk or not isinstance(guest.source, Plan9Break | LinkerRegion)
    if allocator.contract != "heap" or told or not (array := _only_array(guest)):
        return guest
    # A heap may go on to a second array once the first is full.
    others = (s for s in image.symbol_table if s.kind == "object" and s.address != array.address)
    if any(other.size * 8 > array.size for other in others):
        return guest
    note = f"the heap is taken to be the array {array.name}"
    allocator = replace(
        allocator, array=(array.address, array.size), notes=(*allocator.notes, note)
    )
    return guest_of(image, allocator)
