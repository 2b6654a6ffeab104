"""The parts of an image in which a heap that was not told where to live may keep blocks."""

from collections.abc import Iterator

from brklab._image.model import Image, demangled
from brklab._words import Area, Ranges

LONGEST_PADDING = 256
"""Longer stretches between variables are memory that has no symbol, such as a linker's section."""
_MARKER_SIZE = 8
"""A variable this small may only mark the start of such a stretch."""


def _divided(start: int, end: int, variables: list[Area]) -> Iterator[Area]:
    current = Area(start, start)
    for variable in *variables, Area(end, end):
        if variable.start < current.end:
            current = current._replace(end=max(current.end, variable.end))
            continue
        if variable.start - current.end >= LONGEST_PADDING:
            if current.size > _MARKER_SIZE:
                yield current
                current = Area(current.end, current.end)
            current = current._replace(end=variable.start)
        yield current
        current = variable
    yield current


def variables_of(image: Image, without: tuple[int, int]) -> list[Area]:
    """Each writable variable, in order, but for the span `without`. Aliases count as one."""
    writable = Ranges()
    for load in image.loads:
        if load.writable:
            writable.add(load.address, load.end)
    writable.remove(*without)
    objects = sorted(
        Area(symbol.address, symbol.address + symbol.size, demangled(symbol.name))
        for symbol in image.symbol_table
        if symbol.kind == "object" and symbol.size
    )
    return [
        area
        for start, end in writable
        for area in _divided(start, end, [v for v in objects if start <= v.start <= end - v.size])
        if area.size
    ]
