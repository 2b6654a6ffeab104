"""Where Go's arena keeps its variables, in a program with symbols or without.

`go test` and `go run` strip their programs. Those still name their functions, and each variable
is told by which of the arena's functions use it.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from brklab._image.go.debug import GoDebug
from brklab._image.model import Image

GO_VARIABLES = "bloc", "blocMax", "memFreelist", "memlock"


class Variables(NamedTuple):
    """The address of each, or 0."""

    cursor: int = 0
    high_water: int = 0
    free_list: int = 0
    lock: int = 0


def find_variables(image: Image, debug: GoDebug, own: Mapping[str, Sequence[int]]) -> Variables:
    """`own` has the entry points of the arena's functions, by name."""
    if any(symbol.kind == "object" for symbol in image.symbol_table):
        return Variables(*(image.address_of(f"runtime.{name}") or 0 for name in GO_VARIABLES))

    def used(name: str, *, stored: bool = False) -> set[int]:
        functions = filter(None, map(debug.function_at, own.get(name, ())))
        return {
            variable
            for function in functions
            for variable in debug.variables(function)
            if not stored or any(debug.stores(function, variable))
        }

    breaks, reserving = used("sbrk", stored=True), used("sysReserveOS")
    candidates = (
        breaks & reserving,
        breaks - reserving,
        used("memFree", stored=True),
        used("sysAllocOS") & reserving & used("sysFreeOS") - used("memFree") - breaks,
    )
    # A guess would accuse a sound runtime.
    if any(len(each) != 1 for each in candidates):
        return Variables()
    return Variables(*(each.pop() for each in candidates))
