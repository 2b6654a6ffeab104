"""Finding the arena of Go's runtime in a program: its variables, and the ways into it.

Which functions survive inlining changes with each release and each patch, so every layer that is
there is watched, and the outermost one on the stack counts as the call.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from brklab._allocator.model import Allocator
from brklab._image.go.debug import GoDebug
from brklab._image.go.pclntab import GoFunction
from brklab._image.model import Image
from brklab._trace.ops import Op
from brklab._words import PAGE


class Signature(Struct, frozen=True):
    """Which argument is the size, and how many words of results there are.

    A free's pointer comes before its size, and an allocation's is its first result. A `closure`
    has captured the two arguments of a free.
    """

    op: Op
    size: int
    results: int = 0
    closure: bool = False


_FREE, _ALLOC, _RESERVE = Signature("free", 1), Signature("alloc", 0, 1), Signature("reserve", 1, 1)
_SIGNATURES = {
    "sysAlloc": _ALLOC,
    "sysAllocOS": _ALLOC,
    "sysReserve": _RESERVE,
    "sysReserveOS": _RESERVE,
    "sysReserveAlignedSbrk": Signature("reserve", 0, 2),
    "sysFree": _FREE,
    "sysUnreserve": _FREE,
    "sysFreeOS": _FREE,
}
# What is left of a sysFreeOS that was inlined: the part that runs on the system stack.
_FREE_CLOSURE = re.compile(r"\.sysFreeOS\.func\d+$")


class GoRuntime(Struct, frozen=True):
    """Addresses of variables are 0 where a patched runtime has none."""

    debug: GoDebug
    cursor: int
    high_water: int
    free_list: int
    lock: int
    entries: tuple[tuple[GoFunction, Signature], ...]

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


def _entries(image: Image, debug: GoDebug) -> Iterator[tuple[GoFunction, Signature]]:
    closure = Signature("free", 1, closure=True)
    named = {f"runtime.{name}": signature for name, signature in _SIGNATURES.items()}
    named |= {name: closure for name in image.symbols if _FREE_CLOSURE.search(name)}
    for name, signature in named.items():
        if (symbol := image.function(name)) and (function := debug.function_at(symbol.address)):
            yield function, signature
