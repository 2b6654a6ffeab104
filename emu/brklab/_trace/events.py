"""What happened in a run. Checks, reports and profiles read these and never run a guest.

A run is a `Header` and then events in the order that they happened. Allocator calls are numbered
from 1. Whatever happens inside call N carries `step=N` and comes before the `Call` event, which
is made when the call ends. Outside any call, `step` is 0. Between an `Interruption` and the end of
its call come the whole calls of a second caller.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec import Struct

from brklab._trace.forms import operation_of
from brklab._trace.ops import ALLOCATING, Op
from brklab._words import WORD_MAX

TRACE_VERSION = 1

Contract = Literal["arena", "go", "heap", "sbrk", "none"]
ARENAS: tuple[Contract, ...] = ("arena", "go")
Sharing = Literal["shared", "private"]


class Site(Struct, frozen=True, omit_defaults=True, gc=False):
    """A place in guest code. `offset` counts from the start of the enclosing symbol."""

    pc: int
    function: str = ""
    offset: int = 0
    file: str = ""
    line: int = 0
    column: int = 0


Stack = tuple[Site, ...]
"""Innermost frame first. Inlined functions are frames too, and share their caller's pc."""


class _Event(Struct, frozen=True, omit_defaults=True, gc=False, tag_field="event", tag=str.lower):
    pass


class Header(_Event, frozen=True):
    """`start` is the first address that the allocator may use, and `top` the first break.

    `capacity` bounds what the allocator could ever obtain: a larger request cannot fit.
    `driven` says that brklab made the calls, and not the guest's own `main`.
    """

    version: int
    guest: str
    target: str
    contract: Contract
    segment: Sharing
    start: int
    top: int
    capacity: int
    alignment: int
    driven: bool
    limit: int | None = None
    offset: int = 0
    cursor: int = 0
    regions: int = 1
    dirty: bool = False


class Call(_Event, frozen=True):
    """An allocator call that has ended; `result` is None if it never returned.

    `size` is the size argument (signed for sbrk), `count` is calloc's other factor, and `pointer`
    is the block passed in. `entry` is the function called and `stack` its callers. `distance` is
    how far above the cursor an address hint lay, as an unsigned word. `form` is as in a `Step`.
    If they were asked for, `errno` is its value after the call, `figures` are the answers of the
    allocator's statistics functions, and `instructions` are those that the call took.
    """

    step: int
    op: Op
    entry: Site
    result: int | None
    size: int = 0
    pointer: int = 0
    count: int = 1
    alignment: int = 0
    usable: int | None = None
    name: str = ""
    stack: Stack = ()
    pid: int = 0
    distance: int = 0
    form: str = ""
    errno: int | None = None
    figures: tuple[int, ...] = ()
    instructions: int | None = None

    @property
    def wanted(self) -> int:
        return self.size * self.count

    @property
    def failed(self) -> bool:
        """Whether it asked for memory and got none. NULL is a fair answer to 0 bytes."""
        if self.op == "sbrk":
            return self.size > 0 and self.result == WORD_MAX
        return self.op in ALLOCATING and self.wanted > 0 and not self.result

    @property
    def extra(self) -> int:
        """The count, the alignment or the hint, as a step keeps it."""
        counts = "count" in operation_of(self.op, self.form).operands
        return self.count if counts else self.alignment or self.distance


class Interruption(_Event, frozen=True):
    """A `call` was stopped, at `stack`. `place` says where as a script does."""

    call: Call
    place: str
    stack: Stack = ()


class Clash(_Event, frozen=True):
    """The word at `address`, which is called `name`, was fought over while call `step` was
    interrupted. `uses` are the two callers' accesses to it, each with a caption.
    """

    step: int
    address: int
    name: str
    uses: tuple[tuple[str, Stack], ...]


class Brk(_Event, frozen=True):
    """A request to put the kernel's break at `request`. `error` is why it was refused."""

    step: int
    request: int
    old: int
    new: int
    error: str = ""
    stack: Stack = ()
    pid: int = 0


class Cursor(_Event, frozen=True):
    """The allocator moved its own break."""

    step: int
    old: int
    new: int
    stack: Stack = ()


class Grant(_Event, frozen=True):
    """The allocator may use (or, if `revoked`, has lost) memory outside the break."""

    step: int
    start: int
    size: int
    source: Literal["static", "mmap"]
    revoked: bool = False


class Refusal(_Event, frozen=True):
    """The next attempt to grow the break is made to fail."""


class Steal(_Event, frozen=True):
    """Someone else took `size` bytes at `start` by moving the break, between two calls."""

    start: int
    size: int


class Split(_Event, frozen=True):
    """The block at `start` is to be freed in parts. Its pages from `offset` on become `name`."""

    start: int
    offset: int
    name: str


class FreeBlock(NamedTuple):
    """`size` is None where there is no memory to hold it."""

    start: int
    size: int | None

    @property
    def end(self) -> int:
        return self.start + (self.size or 0)

    def __str__(self) -> str:
        return f"{self.start:#x}-{self.end:#x}"


class ArenaState(_Event, frozen=True):
    """The variables of Go's arena at the end of a call. `stack` is the list's last user, if known.

    `free` is None if the runtime has no free list. Traces leave this event out, since it would
    repeat the whole list for each call.
    """

    step: int
    free: tuple[FreeBlock, ...] | None
    high_water: int
    locked: bool
    stack: Stack = ()


class Damage(_Event, frozen=True):
    """Something that the engine saw in memory. `block` is the address of the block concerned.

    dirty: a new block has a non-zero byte. changed: a live block's bytes changed. lost: realloc
    did not keep them. read: the allocator read them. misaligned: it made a misaligned access.
    stray: it stored outside its memory.
    """

    step: int
    kind: Literal["dirty", "changed", "lost", "read", "misaligned", "stray"]
    address: int
    block: int = 0
    size: int = 0
    stack: Stack = ()


class Fault(_Event, frozen=True):
    """A broken rule that the engine saw for itself, such as a crash or a failed assertion.

    `address` is that of a stray access. `procs` holds each proc's pid and stack, and
    `related` other places, each with a caption.
    """

    step: int
    check: str
    message: str
    stack: Stack = ()
    address: int | None = None
    procs: tuple[tuple[int, Stack], ...] = ()
    related: tuple[tuple[str, Stack], ...] = ()


class Samples(_Event, frozen=True):
    """CPU samples with one stack, in one proc, taken every `period` instructions."""

    pid: int
    count: int
    period: int
    stack: Stack


class Ticks(_Event, frozen=True):
    """Like `Samples`, for the profiling ticks that a guest asked for.

    `pid` and `stack` are what was running. `receiver` is the proc that got them, or 0 for none.
    """

    pid: int
    count: int
    period: int
    stack: Stack
    receiver: int


class Output(_Event, frozen=True):
    """A C guest wrote for the first time since its last call, or wrote a heap profile's `heading`.

    If `buffered`, its C library may have held the text back since some earlier call.
    """

    heading: bool = False
    buffered: bool = False


class Flagged(_Event, frozen=True):
    """A finding, placed after the event that showed it so that reports can mark it.

    `related` are other places, each with a caption. `blocks` are the numbers of the calls that made
    the blocks concerned, the most likely first.
    """

    step: int
    check: str
    message: str
    stack: Stack = ()
    address: int | None = None
    related: tuple[tuple[str, Stack], ...] = ()
    blocks: tuple[int, ...] = ()


class Lines(_Event, frozen=True):
    """The lines of one source file that a whole search ran, and those with code that it did not.

    A trace also keeps the file's `text`, if that could be read, for the page to show.
    """

    file: str
    ran: tuple[int, ...]
    missed: tuple[int, ...]
    text: str = ""


class Exit(_Event, frozen=True):
    """A program ended. An empty status is success, as on Plan 9."""

    status: str


Event = (
    Header
    | Call
    | Interruption
    | Clash
    | Brk
    | Cursor
    | Grant
    | Refusal
    | Steal
    | Split
    | ArenaState
    | Damage
    | Fault
    | Samples
    | Ticks
    | Output
    | Flagged
    | Lines
    | Exit
)
Emit = Callable[[Event], None]


def to_all(*sinks: Emit | None) -> Emit | None:
    """One sink that stands for all those that there are."""
    present = list(filter(None, sinks))

    def emit(event: Event) -> None:
        for sink in present:
            sink(event)

    return emit if len(present) > 1 else next(iter(present), None)
