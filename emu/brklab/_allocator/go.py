"""Finding the arena of Go's runtime in a program: its variables, and the ways into it.

Which functions survive inlining changes with each release and each patch, so every layer that is
there is watched, and the outermost one on the stack counts as the call.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from brklab._allocator.call import NO_RESULT, Function, Returned, Role
from brklab._allocator.model import Allocator
from brklab._image.go.debug import GoDebug
from brklab._image.model import Image
from brklab._machine.convention import GoClosure, GoConvention
from brklab._trace.ops import Op
from brklab._words import PAGE


class _Entry(NamedTuple):
    """A way into the arena. Its block is the first of its `results`, which are words."""

    op: Op
    arguments: tuple[Role | int, ...]
    results: int = 0


_ALLOC = _Entry("alloc", ("size",), 1)
_RESERVE = _Entry("reserve", (0, "size"), 1)
_FREE = _Entry("free", ("pointer", "size"))
_ENTRIES = {
    "sysAlloc": _ALLOC,
    "sysAllocOS": _ALLOC,
    "sysReserve": _RESERVE,
    "sysReserveOS": _RESERVE,
    "sysReserveAlignedSbrk": _Entry("reserve", ("size",), 2),
    "sysFree": _FREE,
    "sysUnreserve": _FREE,
    "sysFreeOS": _FREE,
}
# What is left of a sysFreeOS that was inlined: the part that runs on the system stack.
_FREE_CLOSURE = re.compile(r"\.sysFreeOS\.func\d+$")


class GoRuntime(Struct, frozen=True):
    """The arena in one Go program. A variable's address is 0 where a patched runtime has none."""

    debug: GoDebug
    cursor: int
    high_water: int
    free_list: int
    lock: int
    entries: tuple[tuple[Op, Function], ...]

    @property
    def allocator(self) -> Allocator:
        return Allocator("go", "go", alignment=PAGE, cursor=self.cursor)


def find_runtime(image: Image) -> GoRuntime | None:
    """None if the program is stripped, or has no function table that brklab can read."""
    cursor, *others = (
        image.address_of(f"runtime.{name}") or 0
        for name in ("bloc", "blocMax", "memFreelist", "memlock")
    )
    data = image.loads[-1]
    inside = all(data.address <= at <= data.end - 4 for at in (cursor, *filter(None, others)))
    if not (inside and isinstance(debug := image.debug, GoDebug) and debug.table):
        return None
    high_water, free_list, lock = others
    return GoRuntime(debug, cursor, high_water, free_list, lock, tuple(_entries(image, debug)))


def _entries(image: Image, debug: GoDebug) -> Iterator[tuple[Op, Function]]:
    closures = [name for name in image.symbols if _FREE_CLOSURE.search(name)]
    named = {f"runtime.{name}": entry for name, entry in _ENTRIES.items()}
    for name, entry in (named | dict.fromkeys(closures, _FREE)).items():
        if (symbol := image.function(name)) and (found := debug.function_at(symbol.address)):
            result_at = found.arguments - 4 * entry.results
            function = Function(
                name,
                found.entry,
                entry.arguments,
                result=Returned() if entry.results else NO_RESULT,
                convention=GoClosure() if name in closures else GoConvention(result_at),
            )
            yield entry.op, function
