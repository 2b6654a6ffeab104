"""An allocator as found in one image: everything is an address, ready to call."""

from msgspec import Struct

from brklab._allocator.call import Function
from brklab._trace.events import ARENAS, Contract
from brklab._trace.ops import Op


class GoArena(Struct, frozen=True):
    """What is known of the arena in Go's runtime, beyond its functions and its cursor.

    A variable's address is 0 where a patched runtime has none. `entries` are all the ways in that
    a program may take, and `files` hold the arena's source.
    """

    high_water: int
    free_list: int
    lock: int
    entries: tuple[tuple[Op, Function], ...]
    files: frozenset[str]


class Allocator(Struct, frozen=True):
    """The functions, variables and promises of one allocator.

    `cursor` is the address of its own break variable, or 0. `stubs` return a constant without
    running, and `stubbed` also names those that may run because they do nothing anyway. `missing`
    names the preset's functions that the image lacks. `notes` say, for a summary, what is left
    untested.

    `pool`, `pool_limit`, `array` (start and size), `sbrk` and `own_sbrk` are what was declared
    about its memory. Only the loader reads them, to settle the guest's `MemorySource`.
    """

    preset: str = ""
    contract: Contract = "none"
    functions: dict[Op, Function] = {}
    init: tuple[Function, ...] = ()
    alignment: int = 1
    cursor: int = 0
    pool: bool = False
    array: tuple[int, int] | None = None
    sbrk: Function | None = None
    own_sbrk: bool = False
    usable_size: Function | None = None
    self_check: Function | None = None
    stubs: tuple[tuple[int, int], ...] = ()
    missing: tuple[str, ...] = ()
    pool_limit: int = 0
    notes: tuple[str, ...] = ()
    stubbed: tuple[tuple[str, int], ...] = ()
    go: GoArena | None = None

    @property
    def is_arena(self) -> bool:
        return self.contract in ARENAS
