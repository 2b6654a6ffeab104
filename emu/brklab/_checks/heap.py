"""What the rules know: the heap as events have left it, and the call being judged."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from brklab._allocator.call import Function
from brklab._checks.findings import Word
from brklab._checks.past import PastBlocks
from brklab._checks.traits import Traits
from brklab._image.libraries import own_frames
from brklab._trace.blocks import Block, LiveBlocks
from brklab._trace.events import (
    ARENAS,
    ArenaState,
    Brk,
    Call,
    Cursor,
    Damage,
    Fault,
    FreeBlock,
    Grant,
    Header,
    Stack,
)
from brklab._trace.ops import ALLOCATING
from brklab._words import Area, Ranges, page_down

_RECENT_FREES = 4


class CallRecord(Struct, gc=False):
    """One call with all that happened inside it, and the cursor and break before it.

    `old` is the block passed in, and `new` the one returned. Go's arena also has a free list
    before the call, and a `state` after it. A second caller's call has a `lead_in`, as in a script.
    """

    call: Call
    brks: list[Brk]
    cursors: list[Cursor]
    damage: list[Damage]
    faults: list[Fault]
    cursor_before: int
    top_before: int
    old: Block | None = None
    new: Block | None = None
    free_before: tuple[FreeBlock, ...] = ()
    state: ArenaState | None = None
    lead_in: str = ""

    @property
    def allocates(self) -> bool:
        return self.call.op in ALLOCATING

    @property
    def entry(self) -> Stack:
        return (self.call.entry, *self.call.stack)

    @property
    def blame(self) -> Stack:
        """For a bad result: the store that placed the block, or else the function called."""
        return (self.cursors[-1].stack if self.cursors else ()) or self.entry


class Violation(Struct, frozen=True):
    """A rule's verdict. After a `fatal` one, nothing more in the run can be trusted.

    It may cover `extent` bytes from `address`. One of its `words` was given a wrong value, or else
    the `query` function gave a wrong answer, which for a statistic is the `extent`. `blocks` are
    those that a program's fault concerns, the most likely first. Where a library's frames were left
    out of the `stack`, it `showed_in` the innermost, by which baselines know it.
    """

    check: str
    message: str
    stack: Stack
    label: str = ""
    details: tuple[str, ...] = ()
    harmed: Block | None = None
    address: int | None = None
    related: tuple[tuple[str, Stack], ...] = ()
    fatal: bool = False
    earlier_step: int = 0
    extent: int = 0
    words: tuple[Word, ...] = ()
    query: Function | None = None
    blocks: tuple[Block, ...] = ()
    showed_in: str = ""


class HeapState:
    """A heap as the events so far have left it. `cursor` is 0 while that break is unknown.

    `first_cursor` is its first known value. The break `was_shared` if someone else has moved it.
    The `mappings` have `mapped` bytes in all.
    """

    def __init__(self, header: Header, traits: Traits | None = None) -> None:
        self.header, self.traits = header, traits or Traits()
        self.is_arena = header.contract in ARENAS
        self.blocks = LiveBlocks(frees_pages=header.contract == "go")
        self.top = header.top
        self.cursor = self.first_cursor = 0
        self.free_list: tuple[FreeBlock, ...] = ()
        self.set_cursor(header.cursor)
        self.mappings, self.mapped = Ranges(), 0
        self.freed: deque[Block] = deque(maxlen=_RECENT_FREES)
        self.past = PastBlocks()
        self.last_fall: Cursor | None = None
        self.lost_blocks: Stack = ()
        self.overlapped = self.was_shared = self.break_moved = False
        self.largest_served = 0

    def set_cursor(self, value: int) -> None:
        # A variable that starts out far below the heap is an offset or is not set up yet.
        if self.cursor or value >= page_down(self.header.start):
            self.cursor, self.first_cursor = value, self.first_cursor or value

    def follow_mapping(self, event: Grant) -> None:
        change = self.mappings.remove if event.revoked else self.mappings.add
        change(event.start, event.start + event.size)
        self.mapped = sum(end - start for start, end in self.mappings)

    def cannot_fit(self, call: Call) -> bool:
        return call.size * call.count > self.header.capacity and call.op in ALLOCATING

    def areas_near(self, address: int) -> Iterator[Area]:
        """The memory that the allocator was granted, but only the variables beside an address."""
        yield from self.traits.pools or [Area(self.header.start, self.top)]
        yield from (Area(*span) for span in self.mappings)
        yield from self._variables_beside(address)

    def _variables_beside(self, address: int) -> tuple[Area, ...]:
        above = bisect_right(self.traits.areas, (address + 1,))
        return self.traits.areas[above - 1 if above else 0 : above + 1]

    def memory_held(self) -> int:
        """The bytes of all the memory that the allocator has been granted."""
        taken = (self.top - self.header.start) * self.traits.grows
        return self._fixed_memory + taken + self.mapped

    @cached_property
    def _fixed_memory(self) -> int:
        return sum(area.size for area in (*self.traits.pools, *self.traits.areas))

    def area_holding(self, start: int, end: int) -> Area | None:
        """One of the `areas_near`. Every call asks, so they are not all listed first."""
        pools = self.traits.pools
        if not pools and self.header.start <= start and end <= self.top:
            return Area(self.header.start, self.top)
        for area in pools:
            if area.start <= start and end <= area.end:
                return area
        for low, high in self.mappings if self.mapped else ():
            if low <= start and end <= high:
                return Area(low, high)
        for area in self._variables_beside(start):
            if area.start <= start and end <= area.end:
                return area
        return None

    def highest_block(self, below: int) -> Block | None:
        """The topmost live block in the break's memory, of those that start under `below`."""
        near = self.blocks.placed.starting_below(below, 1)
        return near[0] if near and near[0].start >= self.header.start else None


def blaming_the_program(violation: Violation) -> Violation:
    """It gave a library's function bad arguments."""
    stack = violation.stack
    return replace(violation, stack=own_frames(stack), showed_in=stack[0].function if stack else "")


Rule = Callable[[HeapState, CallRecord], Iterable[Violation]]
Rules = dict[str, Rule]
"""For one run: what is applied to each call that returns, in order, if its check is counted."""
