"""Finding the macro that sets the size of a heap's array, so that a limit can change it.

The array's declaration names the candidates. One build with the likeliest settles whether it is so.
"""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from brklab._allocator.signature import is_built
from brklab._allocator.source import StaticArrays
from brklab._errors import BrklabError
from brklab._files import read_text
from brklab._image.dwarf import Dwarf
from brklab._image.macros import macros_behind
from brklab._image.model import Image, Symbol
from brklab._loader.guest import Guest
from brklab._loader.linker_symbols import array_at
from brklab._process.trial import Trial
from brklab._words import MIB, Area

Rebuild = Callable[[str, int], Guest]
"""Gives the guest with a macro set to a value."""

_TRIAL_VALUE, _LARGEST_PADDING, _MORE_LINES = 4160, 512, 3
_NUMBER = re.compile(r"\b(0x[0-9a-f]+|[1-9]\d*)", re.IGNORECASE)
_OF_ONE_BLOCK = re.compile(
    r"align|header|struct|unit|(block|chunk|cell|slot|page|word)_?(size|bytes)|^_*[km]i?b?$",
    re.IGNORECASE,
)


class SizeMacro(NamedTuple):
    """The heap has `unit` bytes for each 1 in the macro's value."""

    name: str
    unit: int
    rebuild: Rebuild

    def setting(self, size: int) -> str:
        return f"{self.name} = {size // self.unit}"

    def guest_with(self, size: int) -> Guest:
        try:
            guest = self.rebuild(self.name, size // self.unit)
        except BrklabError as error:
            raise BrklabError(f"with {self.setting(size)}, for --brk-limit: {error}") from None
        return replace(guest, array_size=size, notes=(f"built with {self.setting(size)}",))


def _heap_array(guest: Guest) -> Symbol | None:
    """As written, it may be too small to give any block."""
    largest = max(guest.source.areas, key=lambda area: area.size, default=Area(0, 0))
    return array_at(guest.image, Trial(guest).first_block(1) or largest.start)


def _declarations(image: Image, array: Symbol) -> Iterator[str]:
    for site in image.debug.array_declarations(array) if isinstance(image.debug, Dwarf) else ():
        first, *more = read_text(site.file, 16 * MIB).split("\n")[site.line - 1 :] or [""]
        yield first if ";" in first else " ".join([first, *more[:_MORE_LINES]]).partition(";")[0]


def _likeliest(macros: dict[str, str]) -> str | None:
    """A plain number comes before what is worked out from it, and then the larger."""
    sizes = {name: text for name, text in macros.items() if not _OF_ONE_BLOCK.search(name)}

    def rank(name: str) -> tuple[bool, int]:
        is_derived = any(word in sizes for word in re.findall(r"\w+", sizes[name]))
        return not is_derived, math.prod(int(n, 0) for n in _NUMBER.findall(sizes[name]))

    return max((name for name in sizes if _NUMBER.search(sizes[name])), key=rank, default=None)


def size_macro(guest: Guest, rebuild: Rebuild) -> SizeMacro | None:
    image = guest.image
    has_array = isinstance(guest.source, StaticArrays) and is_built(image)
    if not (has_array and (array := _heap_array(guest))):
        return None
    with suppress(BrklabError):
        if name := _likeliest(macros_behind(image, " ".join(_declarations(image, array)))):
            resized = rebuild(name, _TRIAL_VALUE).image.symbols.get(array.name, array)
            unit = round(resized.size / _TRIAL_VALUE)
            follows = unit and abs(resized.size - unit * _TRIAL_VALUE) <= _LARGEST_PADDING
            if follows and resized.size != array.size:
                return SizeMacro(name, unit, rebuild)
    return None
