"""Learning an allocator's habits, by calling it on a machine of its own.

A limit that it has by design, such as a largest size or a quarantine, shows on a fresh heap too.
"""

from contextlib import suppress
from functools import cache, cached_property
from itertools import pairwise, permutations

from brklab._allocator.inspection import is_empty, is_stub
from brklab._allocator.model import Figure
from brklab._checks.traits import (
    PLAIN_ALIGNMENTS,
    SMALL,
    HeldBack,
    Request,
    Resting,
    Stopped,
    Traits,
    small_request,
)
from brklab._loader.guest import Guest
from brklab._process.caller import InitRefused
from brklab._process.process import Process
from brklab._process.trial import Trial
from brklab._words import PAGE

_QUARANTINE_SIZES, _QUARANTINE_LIMIT, _ONE_SIZE_LIMIT = (24, PAGE), 4100, 260
_ROW, _FILL_LIMIT, _PAST_A_CLASS = 5, 300, 129
_MIXED_LOAD = (24, 100, 24, 1000, 8, 300, 100, 5000, 20_000, 200_000)


class Survey(Trial):
    """The `Habits` of one guest."""

    def __init__(self, guest: Guest, process: Process | None = None) -> None:
        super().__init__(guest, process.heap.conditions if process else None)
        self.merges, self.delays = cache(self._merges), cache(self._delays)
        self.never_aligns = cache(self._never_aligns)
        self._rounds_to_reuse = cache(self._count_rounds)

    @cached_property
    def _small_sizes_served(self) -> list[int]:
        sizes = dict.fromkeys(map(self.legal, range(1, SMALL + 1)))
        return [size for size in sizes if self.first_block(size)]

    def never_serves(self, size: int) -> bool:
        """A heap that serves nothing has no such design, nor has one with a gap in its sizes."""
        if served := self._small_sizes_served:
            span = range(served[0], served[-1] + 1)
            return size not in served and (size not in span or 2 * len(served) <= len(span))
        return not self._starts_and_serves_nothing

    @cached_property
    def _starts_and_serves_nothing(self) -> bool:
        if self.serves_any() or self.serves_any(self.roomy):
            return False
        with suppress(Stopped, InitRefused):
            self.start()
            return not self.died
        return False

    def _never_aligns(self, form: str) -> bool:
        """A function that makes no test at all is a stub, and refuses by design."""
        function = self.guest.allocator.function("memalign", form)
        if not function or is_stub(self.guest.image, function) or not self.first_block(SMALL):
            return False
        with suppress(Stopped, InitRefused):
            for alignment in PLAIN_ALIGNMENTS:
                self.start(max(self.limit, self.roomy))
                if self.probe.call(function, Request(self.legal(alignment), alignment)):
                    return False
            return True
        return False

    @cached_property
    def splits(self) -> bool:
        with suppress(Stopped, InitRefused):
            self.start()
            large = self.legal(SMALL)
            freed, _neighbour = self.alloc(large), self.alloc(large)
            if freed:
                self.free(freed, large)
                return 0 <= self.alloc(1) - freed < large
        return False

    def _merges(self, size: int) -> bool | None:
        """One order of frees is enough, and so is one pair, since only buddies may join."""
        for order in (1, 2), (2, 1), (2, 3), (3, 2):
            if (joined := self._joins(size, order)) is not False:
                return joined
        return False

    def _joins(self, size: int, order: tuple[int, ...]) -> bool | None:
        """Whether these blocks, from inside a row of live ones, become one when they are freed."""
        with suppress(Stopped, InitRefused):
            self.start(max(self.limit, self.roomy))
            row = sorted(self.alloc(size) for _ in range(_ROW))
            if not row[0]:
                return None
            for index in order:
                self.free(row[index], size)
            first, last = row[min(order)], row[max(order)]
            return self._is_given(last - first + 1, range(first, last))
        return False

    def _is_given(self, size: int, place: range) -> bool:
        """Whether a block of at least this size starts in `place`, before the heap is full."""
        heap = self.caller.process.heap
        heap.refuse_growth()
        if self.probe.take(Request(size)) in place:
            return True
        left = _FILL_LIMIT
        for bit in reversed(range((heap.capacity() // size).bit_length())):
            while left and (block := self.probe.take(Request(size << bit))):
                if block in place:
                    return True
                left -= 1
        return False

    @cached_property
    def held_back(self) -> HeldBack:
        sizes = map(self.legal, _QUARANTINE_SIZES)
        rounds = {size: self._rounds_to_reuse(size) or 0 for size in sizes}
        return HeldBack(max(rounds.values()), max(size * held for size, held in rounds.items()))

    def _count_rounds(self, size: int, limit: int = _QUARANTINE_LIMIT) -> int | None:
        """How many blocks are freed after one before it comes back. None if none ever does."""
        freed: set[int] = set()
        with suppress(Stopped, InitRefused):
            self.start(max(self.limit, self.roomy))
            while len(freed) < limit and (block := self.alloc(size)):
                if block in freed:
                    return len(freed) - 1
                freed.add(block)
                self.free(block, size)
        return None

    def _delays(self, size: int) -> bool:
        late = [each for each in _QUARANTINE_SIZES if self._rounds_to_reuse(self.legal(each))]
        late += [size] * bool(self._rounds_to_reuse(size, _ONE_SIZE_LIMIT))
        return any(map(self._keeps_when_full, late))

    def _keeps_when_full(self, size: int) -> bool:
        """A heap that goes round in a ring also reuses late, but holds nothing back."""
        with suppress(Stopped, InitRefused):
            self.start()
            self.free(freed := self.alloc(size), size)
            self.caller.process.heap.refuse_growth()
            while block := self.alloc(size):
                if abs(block - freed) < size:
                    return False
        return True

    @cached_property
    def reuses(self) -> bool:
        sizes = map(self.legal, _QUARANTINE_SIZES)
        return any(self._rounds_to_reuse(n) is not None for n in sizes)

    @cached_property
    def largest_when_new(self) -> int:
        return 0 if self.guest.source.uses_break else self.largest_first_block()

    @cached_property
    def _recovers_largest(self) -> bool:
        """Whether it serves that size after two blocks have come and gone, in either order."""
        with suppress(Stopped, InitRefused):
            for order in 1, -1:
                self.start()
                for block in filter(None, [self.alloc(SMALL), self.alloc(SMALL)][::order]):
                    self.free(block, SMALL)
                if not self.alloc(self.largest_when_new):
                    return False
            return True
        return False

    @cached_property
    def has_inner_break(self) -> bool:
        if not self.largest_when_new or self.guest.allocator.merges or self._recovers_largest:
            return False
        return all(self._joins(SMALL, order) for order in permutations((1, 2, 3)))

    @cached_property
    def resting(self) -> dict[Figure, Resting]:
        seen: list[tuple[tuple[int, ...], int]] = []
        with suppress(Stopped, InitRefused):
            self.start()
            for load in _MIXED_LOAD[:1], _MIXED_LOAD, _MIXED_LOAD[::-1]:
                blocks = [(block, size) for size in load if (block := self.alloc(size))]
                for block, size in blocks[::2] + blocks[1::2]:
                    self.free(block, size)
                segment = self.caller.process.segment
                seen += [(self.figures(), segment.top - segment.start)] * bool(blocks)
        found = {}
        for index, figure in enumerate(self.guest.allocator.figures if len(seen) == 3 else ()):
            for above_break in (False, True)[: 1 + self.guest.source.uses_break]:
                values = {figures[index] - taken * above_break for figures, taken in seen}
                # Only a break that has moved shows whether a figure follows it.
                has_moved = len({taken for _, taken in seen}) > 1
                if len(values) == 1 and (has_moved or not self.guest.source.uses_break):
                    found[figure] = Resting(values.pop(), above_break)
        return found


def never_frees(guest: Guest) -> bool:
    """Whether a heap's free is empty by design: its blocks are packed, with no size classes."""
    free, trial = guest.allocator.functions.get("free"), Trial(guest)
    if guest.allocator.contract != "heap" or not free or not is_empty(guest.image, free):
        return False
    with suppress(Stopped, InitRefused):
        trial.start()
        blocks = [trial.probe.take(Request(_PAST_A_CLASS)) for _ in range(_ROW)]
        strides = (abs(upper - lower) for lower, upper in pairwise(blocks) if lower and upper)
        return min(strides, default=PAGE) <= _PAST_A_CLASS + SMALL
    return False


def traits_of(guest: Guest, process: Process) -> Traits:
    """For a run whose heap has been opened."""
    allocator, source = guest.allocator, guest.source
    alloc = allocator.functions.get("alloc")
    return Traits(
        process.heap.pools,
        source.areas,
        small_request(allocator),
        Survey(guest, process),
        allocator.merges,
        source.uses_break,
        allocator.figures,
        alloc.form if alloc else "",
        allocator.usable_size,
        bound=guest.bound,
    )
