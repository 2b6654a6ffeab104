"""Which preset an image gets, and what to say of the other allocators in it."""

from collections.abc import Iterator
from contextlib import suppress

from brklab._allocator.adapter import Adapter, Preset, listed, presets
from brklab._allocator.inspection import has_fallback_malloc, has_own_sbrk, is_stand_in
from brklab._allocator.shapes import check_prototype
from brklab._allocator.signature import Absent, bind, find_function, parse_signature
from brklab._errors import BrklabError
from brklab._image.model import Image, Symbol

SBRK_ONLY = "sbrk"


def _alloc_of(image: Image, preset: Preset) -> Symbol | None:
    for text in listed(preset.functions.alloc):
        with suppress(Absent):
            return find_function(image, *parse_signature(text).names)
    return None


def _lacking(image: Image, preset: Preset) -> list[str]:
    return [names for names in preset.needs if image.address_of(*names.split("|")) is None]


def _is_namesake(image: Image, preset: Preset) -> bool:
    """Whether its functions have other parameters here. Anyone may write a `mem_malloc`."""
    for text in *listed(preset.functions.alloc), *listed(preset.init):
        try:
            check_prototype(bind(image, parse_signature(text)))
        except Absent:
            continue
        except BrklabError:
            return True
    return False


def _allocs(image: Image) -> dict[str, Symbol]:
    """The allocating function of each preset that has one here, in order."""
    return {
        name: alloc
        for name, preset in presets().items()
        if (alloc := _alloc_of(image, preset))
        and not (preset.late and _is_namesake(image, preset))
        and not (preset.operators and preset.late and is_stand_in(image, alloc))
    }


def _fitting(image: Image, allocs: dict[str, Symbol]) -> list[str]:
    return [name for name in allocs if not _lacking(image, presets()[name])]


def choose_preset(image: Image, adapter: Adapter, *, traced: bool) -> str:
    """An adapter that names its own alloc borrows nothing from another allocator in the image."""
    if adapter.preset:
        return adapter.preset
    if adapter.functions.alloc:
        return ""
    fitting = [] if adapter.contract == "sbrk" else _fitting(image, _allocs(image))
    if adapter.sources or adapter.binary:
        fitting.sort(key=lambda name: bool(presets()[name].late))
    if has_fallback_malloc(image) and not traced:
        fitting.sort(key=lambda name: name == "standard")
    return next(iter(fitting), SBRK_ONLY if adapter.functions.sbrk or has_own_sbrk(image) else "")


def other_allocators(image: Image, chosen: str) -> Iterator[str]:
    """A note on each one in the image, beside that of the `chosen` preset."""
    allocs = _allocs(image)
    fitting = _fitting(image, allocs)
    known = {allocs[name].address for name in allocs if name == chosen}
    if has_fallback_malloc(image):
        known |= {alloc.address for name, alloc in allocs.items() if name == "standard"}
    if chosen and presets()[chosen].operators:
        known |= {alloc.address for name, alloc in allocs.items() if presets()[name].operators}
    for name in fitting:
        if allocs[name].address not in known:
            known.add(allocs[name].address)
            yield f'another allocator is not tested; --preset {name} or preset = "{name}" picks it'
    for name, alloc in allocs.items():
        if alloc.address not in known and listed(presets()[name].init) and name not in fitting:
            known.add(alloc.address)
            lacks = " and ".join(each.split("|")[0] for each in _lacking(image, presets()[name]))
            yield f"{alloc.name} is not tested: the {name} preset needs {lacks}, which is not there"
