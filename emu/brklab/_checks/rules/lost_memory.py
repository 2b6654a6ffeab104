"""`lost-memory` for heaps. A run that ends with nothing live is asked for its memory again.

The heap may not grow meanwhile, so only memory that it has already taken is judged.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from brklab._checks.heap import CallRecord, HeapState, Violation
from brklab._checks.traits import Habits, Probe, Request, Stopped
from brklab._text import count
from brklab._trace.blocks import Block, LiveBlocks, may_have_freed
from brklab._trace.forms import is_new
from brklab._words import WORD_MAX

SAMPLE_SIZES = (1, 24, 100, 1000)
"""What realloc and memalign cut off may be of any size, for which these stand."""
_SIZES_SURVEYED = 48
_HEADERS = 256
"""The most that a heap is thought to keep between two blocks, beyond rounding."""


def _request(block: Block) -> Request:
    return Request(block.size, block.made.alignment * (block.made.op == "memalign"))


def _class_sizes(request: Request) -> Iterator[int]:
    """Sizes of each class that a block may have been put in, where a class serves no other."""
    size = request.size
    while size <= 2 * request.size + request.alignment + _HEADERS:
        yield size
        size += max(4, size // 128)


class _Drain:
    """Blocks taken to see which of the `missing` ones come back. Those are struck off."""

    def __init__(self, probe: Probe, missing: LiveBlocks) -> None:
        self._probe, self._missing = probe, missing
        self.held: list[tuple[int, Request]] = []

    def take(self, request: Request) -> bool:
        if start := self._probe.take(request):
            self.held.append((start, request))
            for block in list(self._missing.touching(start, start + request.size)):
                self._missing.remove(block)
        return bool(start)

    def exhaust(self, requests: Iterable[Request]) -> None:
        for request in requests:
            while self._missing and self.take(request):
                pass

    def give_back(self) -> None:
        while self.held:
            self._probe.give_back(*self.held.pop())


class LostMemory:
    """It follows a run's calls, and `conclude` gives the verdict."""

    def __init__(self, heap: HeapState) -> None:
        self._heap, self._can_tell = heap, True
        self._unused = LiveBlocks()
        self._freed_by: dict[Block, CallRecord] = {}
        self._size_at: dict[int, int] = {}
        self._requests: set[Request] = set()
        self._largest, self._cuts = 0, False
        self._last_free: CallRecord | None = None

    def follow(self, record: CallRecord, ended: Iterable[Block]) -> None:
        call, new = record.call, record.new
        heap, op = self._heap, call.op
        # Operator new may have a heap of its own.
        foreign = call.form and is_new(call.form) and not is_new(heap.traits.form)
        if foreign or op in ("reserve", "sbrk") or (not call.result and may_have_freed(call)):
            self._can_tell = False
        if op in ("realloc", "memalign"):
            self._cuts = True
        for block in ended:
            self._last_free = record
            if block.placed and heap.area_holding(block.start, block.end):
                self._unused.add(block)
                self._freed_by[block] = record
        for brk in record.brks:
            if brk.new < brk.old:
                self.forget(brk.new, brk.old)
        if not new:
            return
        start, size = new.start, new.size
        if (
            request := (size or 1, call.alignment if op == "memalign" else 0)
        ) not in self._requests:
            self._requests.add(Request(*request))
        if new.placed:
            if self._freed_by:
                self._strike_off(start, start + size)
            if size > self._size_at.get(start, 0):
                self._size_at[start] = size
            if size > self._largest and op in ("alloc", "calloc"):
                self._largest = size

    def forget(self, start: int, end: int) -> None:
        """The heap gave this memory back to the kernel."""
        if self._freed_by:
            self._strike_off(start, end)
        self._size_at, self._largest = {}, 0

    def _strike_off(self, start: int, end: int) -> None:
        for block in list(self._unused.touching(start, end)):
            self._unused.remove(block)
            del self._freed_by[block]

    def conclude(self, probe: Probe) -> Violation | None:
        habits = self._heap.traits.habits
        if not (habits and self._can_tell and self._last_free) or self._heap.blocks:
            return None
        drain = _Drain(probe, self._unused)
        with suppress(Stopped):
            return self._unmerged(drain, habits) or self._never_reused(drain, habits)
        return None

    def _merges(self, habits: Habits, *, at_every_size: bool) -> bool:
        """A heap may merge large blocks, and keep small ones in a cache or in slabs."""
        if (promise := self._heap.traits.merges) is not None:
            return promise
        sizes = sorted({size for size, _ in self._requests}.union(SAMPLE_SIZES * self._cuts))
        if len(sizes) > _SIZES_SURVEYED:
            sizes = sizes[: _SIZES_SURVEYED // 2] + sizes[-_SIZES_SURVEYED // 2 :]
        if any(habits.merges(size) is False for size in sizes[: None if at_every_size else 1]):
            return False
        return any(map(habits.merges, (*sizes[:1], *SAMPLE_SIZES)))

    def _unmerged(self, drain: _Drain, habits: Habits) -> Violation | None:
        if not self._merges(habits, at_every_size=False) or habits.has_inner_break:
            return None
        size = max(self._largest, habits.largest_when_new)
        served = not size or drain.take(Request(size))
        drain.give_back()
        if served or not self._merges(habits, at_every_size=True):
            return None
        assert self._last_free
        traits = self._heap.traits
        needs = "needs more memory for" if traits.grows else "refuses"
        before = "it served before" if size == self._largest else "a fresh heap serves"
        why = (
            "It promises to merge free neighbours."
            if traits.merges
            else "It merges free neighbours elsewhere. An adapter can say `merges = false`."
        )
        return Violation(
            "lost-memory",
            f"with every block freed, the heap {needs} {count(size, 'byte')}, which {before}",
            self._last_free.entry,
            details=(why,),
            extent=size,
        )

    def _never_reused(self, drain: _Drain, habits: Habits) -> Violation | None:
        missing = self._unused
        for block in list(missing.placed):
            if missing.at(block.start):
                drain.take(_request(block))
        if not missing or not habits.reuses:
            return None
        most = min(self._heap.memory_held(), WORD_MAX >> 1)
        halvings = (Request(most >> bit) for bit in range(most.bit_length()))
        every_size = sorted(self._requests.union(halvings), reverse=True)
        drain.exhaust(every_size)
        # A large block's rounding may hide a small one, so each suspect's own size goes first too.
        for request in sorted(set(map(_request, self._out_of_reach(drain, habits))), reverse=True):
            if habits.delays(request.size):
                continue
            drain.give_back()
            drain.exhaust([request, *every_size, *map(Request, _class_sizes(request))])
            lost = list(self._out_of_reach(drain, habits))
            if alike := [block for block in lost if _request(block) == request]:
                return self._violation(min(alike, key=lambda block: block.made.step), len(lost))
        return None

    def _out_of_reach(self, drain: _Drain, habits: Habits) -> Iterator[Block]:
        """The missing blocks that cannot lie in the rounding or the header of a held one.

        A block that starts where one at least as large once did has no more of either than that.
        """
        held = sorted(drain.held)
        size_at = {} if self._merges(habits, at_every_size=False) else self._size_at
        above = 0
        for block in self._unused.placed:
            while above < len(held) and held[above][0] < block.start:
                above += 1
            if above:
                start, (size, alignment) = held[above - 1]
                reach = start + 3 * size + alignment + _HEADERS
                if size_at.get(start, 0) < size and block.end <= reach:
                    continue
            if above < len(held):
                start, (_, alignment) = held[above]
                if start not in size_at and start - block.start <= alignment + _HEADERS:
                    continue
            yield block

    def _violation(self, block: Block, lost: int) -> Violation:
        freeing = self._freed_by[block]
        others = f", nor {count(lost - 1, 'other block')}" * (lost > 1)
        return Violation(
            "lost-memory",
            f"{block.name} ({count(block.size, 'byte')}) was freed in step {freeing.call.step}, "
            "and is never given out again",
            freeing.entry,
            details=(f"Requests of every size, until the heap was full, did not get it{others}.",),
            address=block.start,
            earlier_step=freeing.call.step,
            extent=block.size,
        )
