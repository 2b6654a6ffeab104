"""The rules about one call, as conditions on its open numbers.

They repeat those of `_checks/rules/`, which still give the verdict. A path that breaks one here
must break one there.
"""

from typing import NamedTuple

from brklab._machine.memory import READ
from brklab._symbolic.contents import overlap
from brklab._symbolic.mappings import covers
from brklab._symbolic.memory import Memory
from brklab._symbolic.path import Broken
from brklab._symbolic.snapshot import ANYWHERE
from brklab._symbolic.terms import (
    Value,
    add,
    all_of,
    and_,
    any_of,
    eq,
    inside,
    le,
    lt,
    meets,
    not_,
    or_,
    shr,
    sub,
)
from brklab._trace.ops import ALLOCATING, OPERATIONS, Op
from brklab._words import PAGE, page_down


class Ending(NamedTuple):
    """A call that has returned. It asked for `wanted` bytes, unless that product `wraps`.

    `block` is 0 if it gave none. `told` is the size that came with it.
    """

    op: Op
    block: Value
    wanted: Value
    wraps: Value = 0
    alignment: Value = 0
    told: Value | None = None


class Rules:
    """For one call. A rule whose check is not counted is left out, unless it spoils the heap."""

    def __init__(self, memory: Memory, ending: Ending) -> None:
        old = memory.snapshot.old
        self._memory, self._path, self._snapshot = memory, memory.path, memory.snapshot
        self._heap, self._ending, self._old = memory.snapshot.heap, ending, old
        self._allocates = ending.op in ALLOCATING
        self._gave = self._allocates and not self._path.decide(eq(ending.block, 0))
        self._too_large = or_(ending.wraps, lt(self._heap.header.capacity, ending.wanted))
        self._live = list(self._heap.blocks.placed)
        if old in self._live and not self._keeps_its_block():
            self._live.remove(old)

    def _keeps_its_block(self) -> bool:
        """A realloc that fails leaves the old block live. One to size 0 cannot fail."""
        is_empty = and_(eq(self._ending.wanted, 0), not_(self._ending.wraps))
        return self._allocates and not self._gave and not self._path.decide(is_empty)

    def _counts(self, check: str) -> bool:
        return check in self._snapshot.counted

    def _variable(self, address: int) -> Value:
        return self._memory.peek(address) if address else 0

    def apply(self, offset: Value) -> Value:
        """Gives the size of the new block, or 0. The open `offset` stands for each of its bytes."""
        path, ending, cursor = self._path, self._ending, self._cursor()
        if self._allocates:
            self._size_wrap(cursor)
        self._breaks(cursor)
        has_bytes = self._gave and not path.decide(eq(ending.wanted, 0))
        size = self._placed_size() if has_bytes else 0
        if go := self._snapshot.process.allocator.go:
            path.demand(
                le(self._variable(go.high_water), self._memory.segment.top), "out-of-bounds"
            )
            if has_bytes:
                path.demand(le(add(ending.block, size), cursor), "live-above-break")
        self._live_bytes()
        if has_bytes and not self._memory.new:
            self._new_bytes(offset)
        return size

    def _cursor(self) -> Value:
        """A variable that starts out far below the heap is an offset, or is not set up yet."""
        cursor = self._variable(self._snapshot.process.allocator.cursor)
        is_low = lt(cursor, page_down(self._heap.header.start))
        return 0 if not self._heap.cursor and self._path.decide(is_low) else cursor

    def _size_wrap(self, cursor: Value) -> None:
        lowered = or_(lt(self._memory.segment.top, self._heap.top), lt(cursor, self._heap.cursor))
        self._path.demand(not_(and_(self._too_large, 1 if self._gave else lowered)), "size-wrap")

    def _breaks(self, cursor: Value) -> None:
        path, heap, segment = self._path, self._heap, self._memory.segment
        own = [block for block in self._live if heap.header.start <= block.start < heap.top]
        highest = own[-1].end if own else 0
        for new in segment.falls:
            path.demand(le(highest, new), "live-above-break")
        stays = any_of(eq(cursor, 0), le(heap.cursor, cursor), le(highest, cursor))
        path.demand(stays, "live-above-break")
        if self._counts("page-rounding"):
            moves = [*segment.requests, *[cursor] * (cursor != heap.cursor)]
            on_pages = all_of(*(eq(and_(move, PAGE - 1), 0) for move in moves))
            path.demand(or_(on_pages, self._too_large), "page-rounding")

    def _placed_size(self) -> Value:
        """A program may use all the bytes that it is told of, so all must be well placed."""
        path, ending = self._path, self._ending
        block, wanted, told = ending.block, ending.wanted, ending.told
        size = wanted if told is None else told
        path.demand(le(wanted, size), "out-of-bounds")
        path.demand(int(self._is_granted(block, size)), "out-of-bounds")
        others: list[tuple[Value, Value]] = [(each.start, each.size) for each in self._live]
        others += filter(None, [self._memory.new])
        path.demand(not_(any_of(*(meets(block, size, *other) for other in others))), "overlap")
        self._alignment(wanted)
        return size

    def _is_granted(self, block: Value, size: Value) -> bool:
        path, heap, memory = self._path, self._heap, self._memory
        for start, end, _ in heap.areas_near(path.value(block)):
            is_break = not heap.traits.pools and (start, end) == (heap.header.start, heap.top)
            is_inside = inside(block, size, start, memory.segment.top if is_break else end)
            if start not in range(*self._snapshot.mappings) and path.decide(is_inside):
                return True
        return covers(path, memory.mappings.regions, block, size)

    def _alignment(self, size: Value) -> None:
        block, asked = self._ending.block, self._ending.alignment
        if self._heap.is_arena and self._counts("page-rounding"):
            self._path.demand(eq(and_(block, PAGE - 1), 0), "page-rounding")
        if not self._counts("alignment") or (self._heap.is_arena and asked == 0):
            return
        excess = and_(block, sub(asked or self._heap.header.alignment, 1))
        # C23 lets a block too small for a type be less aligned than that type.
        is_small = lt(shr(size, 1), and_(excess, sub(0, excess))) if asked == 0 else 0
        self._path.demand(or_(eq(excess, 0), is_small), "alignment")

    def _new_bytes(self, offset: Value) -> None:
        path, contents, ending, old = self._path, self._memory.contents, self._ending, self._old
        is_zeroed = OPERATIONS[ending.op].zeroes or self._heap.is_arena
        check = "corruption" if old else "not-zeroed"
        if not (self._counts(check) and (old or is_zeroed)):
            return
        gap = self._snapshot.gap_at(path.value(ending.block), path.value(ending.wanted), READ)
        bounds = gap if gap and path.decide(inside(ending.block, ending.wanted, *gap)) else ANYWHERE
        applies = lt(offset, ending.wanted)
        expected: Value = 0
        if old:
            applies = and_(applies, lt(offset, old.size))
            expected = contents.original_byte(add(old.start, offset))
        found = contents.any_byte(add(ending.block, offset), bounds)
        path.demand(or_(not_(applies), eq(found, expected)), check)

    def _live_bytes(self) -> None:
        """A store to a live block is no fault if its bytes are put back."""
        path, snapshot = self._path, self._snapshot
        for block in self._live if self._counts("corruption") else ():
            owned = block.start, block.start + snapshot.extent(block)
            near = (store for store in self._memory.written if overlap(store[2], owned))
            for address, size, _ in near:
                if path.decide(meets(address, size, block.start, snapshot.extent(block))):
                    self._demand_restored(address, size, range(*owned))

    def _demand_restored(self, address: Value, size: Value, owned: range) -> None:
        path, decisions = self._path, len(self._path.decisions)
        start = path.pin(address)
        for at in range(max(start, owned.start), min(start + path.pin(size), owned.stop)):
            if not path.decide(eq(self._memory.peek(at, 1), self._snapshot.read(at, 1))):
                del path.decisions[decisions:]  # one such store is enough, wherever it lands
                raise Broken("corruption")
