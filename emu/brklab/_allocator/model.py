"""An allocator as found in one image: everything is an address, ready to call."""

from typing import Literal

from msgspec import Struct

from brklab._trace.events import Contract
from brklab._trace.ops import Op
from brklab._words import WORD_MAX

Role = Literal[
    "size", "pointer", "count", "alignment", "context", "scratch", "pool", "pool_size", "pool_end",
    "regions",
]  # fmt: skip
"""What to pass for one argument.

context: what the init call returned. scratch: a pointer to spare bytes. regions: a pointer to a
table of {start, size} pairs that holds the pool and ends in zeros. pool_end: the address above it.
"""


class Function(Struct, frozen=True):
    """`arguments` are roles or constants. An init call with `gives_context` must not return 0.

    `written` has the arguments as the adapter spells them.
    """

    name: str
    address: int
    arguments: tuple[Role | int, ...] = ()
    gives_context: bool = False
    written: tuple[str, ...] = ()


class Allocator(Struct, frozen=True):
    """`cursor` is the address of the allocator's own break variable, or 0.

    Its memory is the break, unless it takes a `pool` or keeps a static `array` (start and size).
    `sbrk` is the guest's function for the break: replaced by the model, or run if `own_sbrk`.
    `stubs` return a constant without running. `self_check` must return `self_check_passes`, or
    anything but 0 if that is None. `missing` names the preset's functions that the image lacks.
    Only the bits of its result in `self_check_mask` count: a C bool sets one byte on the 386.
    `stubbed` names every stub, even one that may run because it does nothing anyway.
    A pool is never larger than `pool_limit`. `notes` say, for a summary, what is left untested.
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
    self_check_passes: int | None = None
    stubs: tuple[tuple[int, int], ...] = ()
    missing: tuple[str, ...] = ()
    pool_limit: int = 0
    notes: tuple[str, ...] = ()
    self_check_mask: int = WORD_MAX
    stubbed: tuple[tuple[str, int], ...] = ()
