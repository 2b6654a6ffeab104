"""Picking suspects out of a batch's log, a column at a time.

Each test mirrors a rule in `_checks`. It may flag too much, because the exact engine decides, but
it must not flag too little, and it must not flag a sound allocator often.
"""

from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from brklab._checks.catalog import CHECKS
from brklab._checks.traits import PLAIN_ALIGNMENTS, TOUCHING_ALL_BYTES
from brklab._fast.batch import KINDS, NO_ROWS, REF_SHIFT, Batch, Indices, Kind, Mask, Words
from brklab._fast.driver import ENDS_CASE, Flag
from brklab._fast.engine import Log
from brklab._trace.events import ARENAS
from brklab._words import PAGE, WORD_MAX

_PAGE_MASK = np.uint32(PAGE - 1)
STOPPED = "stopped"
"""Stands for `lock-balance` and each check that `stops_guest`. The exact engine knows which."""
_BY_CAUSE = sorted((check for check in CHECKS.values() if check.final), key=lambda c: c.final)
_FINAL = (*(check.name for check in _BY_CAUSE), STOPPED)
NEAR_WRAP = 0xFFFF0000
_BOTH_TRUE = 0x0101
_KIND_AND_FORM = (1 << REF_SHIFT) - 1


class SuspectKey(NamedTuple):
    """What tells suspects apart: those with one key are likely the same fault.

    `kind` includes the form. `detail` is where a guest stopped, or else 1 for a size near 2^32 and
    2 for a product past it. For Go, 4 is added if the cursor fell. For `no-progress`, it says how
    well the block that was freed last would serve, with 4 added for a usual alignment.
    """

    check: str
    kind: int
    detail: int = 0


def _page_up(values: Words) -> Words:
    return (values + _PAGE_MASK) & ~_PAGE_MASK


def _at(values: Words, rows: Indices) -> Words:
    """`values[rows]`, at twice the speed, for rows that are known to exist."""
    return values.take(rows, mode="wrap")


class _Tests:
    """One batch with its log, and the columns that several tests need."""

    def __init__(self, batch: Batch, log: Log) -> None:
        self.batch, self.shape, self.log = batch, batch.shape, log
        self.arena, self.go = log.header.contract in ARENAS, log.header.contract == "go"
        self.wanted = batch.wanted()
        births, freed = self.shape.births, self.shape.freed
        self.start, self.size = _at(log.block, births), _at(log.held, births)
        # A block that owns no bytes ends at 0, and so lies below everything.
        self.end = (self.start + self.size) * (self.size > 0)
        self.freed_start, self.freed_size = _at(log.block, freed), _at(log.held, freed)
        self.freed_end = _page_up(self.freed_start + self.freed_size)
        self.has_cursor = bool(log.cursor[0]) or bool(log.cursor.any())
        self.before = np.concatenate((log.cursor[:1], log.cursor[:-1]))
        self.before[self.shape.starts[:-1]] = log.header.cursor
        frees = self.shape.frees
        self.before_free, self.after_free = _at(self.before, frees), _at(log.cursor, frees)

    def by_size(self, rows: Indices) -> tuple[Indices, Indices]:
        """Those rows whose request the heap could hold, and those whose request it could not."""
        if not len(rows):
            return rows, rows
        impossible = self.wanted[rows] > min(self.log.header.capacity, WORD_MAX - 1)
        impossible &= self.shape.kind[rows] <= Kind.REALLOC.value
        return rows[~impossible], rows[impossible]

    @cached_property
    def fell(self) -> Indices:
        return self.log.having(Flag.FELL)

    @cached_property
    def outside(self) -> Indices:
        """The rows whose block lies outside the heap, or in more than one pool or variable."""
        bounds, flagged = self.log.bounds, self.log.having(Flag.OUTSIDE)
        if self.arena:
            return flagged
        # Nearly every block is empty, or lies in the largest span, which one test tells.
        low, high = bounds.largest
        rows = np.flatnonzero((self.end > high) | ((self.start < low) & (self.end > 0)))
        limit = bounds.ends[np.searchsorted(bounds.starts, self.start[rows], "right") - 1]
        return np.append(flagged, self.shape.births[rows.compress(self.end[rows] > limit)])

    def wrapped(self) -> Indices:
        harm = self.log.having(Flag.BAD_LIST | Flag.UNCOVERED | Flag.COVERED_TWICE)
        rows = np.concatenate((self.outside, harm, self.fell, self.doubtful_falls))
        return np.sort(self.by_size(rows)[1])

    def refused_shrinks(self) -> Indices:
        refused = self.by_size(self.log.having(Flag.SHRINK_REFUSED))[0]
        return refused.compress(self.log.block[refused] == 0)

    def overlaps(self) -> Indices:
        if self.shape.is_crowded:
            return self._first_overlap()
        older, newer = self.shape.live_pairs
        # Two blocks overlap if the start of each lies below the end of the other. With both words
        # side by side, and swapped in the second block, one gather and one compare do for both.
        a, b = np.empty((2, len(self.start), 2), np.uint32)
        a[:, 0], a[:, 1], b[:, 0], b[:, 1] = self.start, ~self.end, self.end, ~self.start
        a, b = (
            spans.view(np.uint64).take(rows, mode="wrap").view(np.uint32)
            for spans, rows in ((a, older), (b, newer))
        )
        shared = (a < b).view(np.uint16) == _BOTH_TRUE
        return self.shape.births[newer[np.flatnonzero(shared)]]

    def _first_overlap(self) -> Indices:
        """Row by row. Until two overlap, live blocks are in one order by start and by end."""
        shape, live = self.shape, list[tuple[int, int]]()
        owning = self.size > 0
        columns = shape.births, shape.deaths, self.start, self.end
        blocks = list(zip(*(column[owning].tolist() for column in columns), strict=True))
        events = [(died, False, start, end) for _, died, start, end in blocks]
        events += [(born, True, start, end) for born, _, start, end in blocks]
        for row, is_birth, start, end in sorted(events):
            at = bisect_left(live, (start, end))
            if not is_birth:
                del live[at]
            elif any(low < end and start < high for low, high in live[max(at - 1, 0) : at + 1]):
                return np.array([row])
            else:
                live.insert(at, (start, end))
        return NO_ROWS

    @cached_property
    def freed_last(self) -> Mask:
        """For each free, whether its block ends at the cursor."""
        at_cursor: Mask = self.freed_end == _page_up(self.before_free)
        return at_cursor & (self.freed_size > 0)

    @cached_property
    def doubtful_falls(self) -> Indices:
        """The rows that lowered the cursor, unless each only gave back the block that it freed."""
        if not self.has_cursor:
            return NO_ROWS
        fell = (self.log.cursor < self.before) & (self.log.cursor > 0)
        harmless = self.freed_last & (self.after_free == self.freed_start)
        harmless &= self.after_free < self.before_free
        if np.count_nonzero(fell) == np.count_nonzero(harmless):
            return NO_ROWS
        return np.flatnonzero(fell)

    def above_break(self) -> Indices:
        shape, log, fell = self.shape, self.log, self.fell
        if not len(fell) and not len(self.doubtful_falls):
            return NO_ROWS
        level = np.append(log.cursor - np.uint32(1), np.uint32(WORD_MAX))  # no cursor: the top
        level[fell] = np.minimum(level[fell], log.fell_to[fell] - np.uint32(1))
        floor = _at(np.minimum.reduceat(level, shape.starts[:-1]), shape.case_of[shape.births])
        in_heap = (self.start >= log.header.start) & (
            self.start - log.header.start < log.header.capacity
        )
        exposed = np.flatnonzero((floor < self.end - np.uint32(1)) & (self.end > 0) & in_heap)
        # A realloc may lower the break, so a block answers only for the rows after its birth.
        first, last, end = shape.births[exposed] + 1, shape.deaths[exposed], self.end[exposed]
        lowest = np.minimum.reduceat(level, np.stack((first, last), axis=1).ravel())[::2]
        hit = np.flatnonzero((lowest < end - np.uint32(1)) & (first < last))
        # Only the shortest suspects are kept, so only those need their exact row.
        hit = hit[np.argsort(first[hit] - shape.starts[shape.case_of[first[hit]]], kind="stable")]
        return np.array(
            [first[i] + np.argmax(level[first[i] : last[i]] < end[i] - 1) for i in hit[:64]],
            np.intp,
        )

    def no_progress(self) -> Indices:
        rows = self.shape.lone_births.compress(self.log.block[self.shape.lone_births] == 0)
        small = (self.wanted[rows] > 0) & (self.wanted[rows] <= self.log.bounds.small)
        small &= self.shape.kind[rows] != Kind.RESERVE_AT.value
        excused = (Flag.REFUSED | Flag.SKIPPED).value
        return rows.compress(small & (self.log.flags[rows] & excused == 0))

    def lost(self) -> Indices:
        """For a heap: a case ends by asking in vain for the size that it began with."""
        if self.go:
            return self.log.having(Flag.UNCOVERED)
        if not self.batch.refills:
            return NO_ROWS
        first, last = self.shape.starts[:-1], self.shape.starts[1:] - 1
        return last.compress((self.log.block[first] != 0) & (self.log.block[last] == 0))

    def fit_of_last_freed(self, rows: Indices) -> Indices:
        """3 on a fresh heap, 2 if the row before freed the same size, 1 if more, and else 0."""
        shape = self.shape
        freed = self.log.held[shape.ref[rows - 1]] * (shape.kind[rows - 1] == Kind.FREE.value)
        fit = np.sign(freed.astype(np.intp) - self.wanted[rows])
        return np.where(rows == shape.starts[shape.case_of[rows]], 3, (2 - fit) % 3)

    def misaligned(self) -> Indices:
        if self.arena:
            asked = self.shape.rows_of(Kind.RESERVE_ALIGNED) if self.go else NO_ROWS
            return asked.compress(self.log.block[asked] & self.batch.extra[asked] - 1 != 0)
        births, promised = self.shape.births, self.log.header.alignment
        kind = _at(self.shape.kind, births)
        needed = np.where(kind == Kind.MEMALIGN.value, _at(self.batch.extra, births), promised)
        odd = np.flatnonzero(self.start & (needed - 1).astype(np.uint32))
        excused = (self.size[odd] < promised) & (kind[odd] != Kind.MEMALIGN.value)
        excused &= self.start[odd] & -self.start[odd] > self.size[odd] // 2
        rows: Indices = births[
            odd[~excused & (self.size[odd] > 0) & (kind[odd] != Kind.STEAL.value)]
        ]
        return rows.compress(self.log.flags[rows] & Flag.KEPT.value == 0)

    def too_slow(self) -> Indices:
        bound = self.log.bound
        return np.flatnonzero(costs(self.batch, self.log) > bound.most) if bound else NO_ROWS

    def unrounded(self) -> Indices:
        log, rows = self.log, [self.log.having(Flag.ODD_REQUEST)]
        if np.bitwise_or.reduce(log.cursor) & _PAGE_MASK:
            rows += ((log.cursor & _PAGE_MASK != 0) & (log.cursor != self.before)).nonzero()
        if self.arena and np.bitwise_or.reduce(self.start) & _PAGE_MASK:
            rows.append(self.shape.births[(self.start & _PAGE_MASK != 0) & (self.size > 0)])
        return self.by_size(np.concatenate(rows))[0]

    def last_block_kept(self) -> Indices:
        shape, log, rows = self.shape, self.log, self.shape.frees
        start, end = self.freed_start, self.freed_end
        if self.has_cursor:
            kept = self.freed_last & (self.after_free > start)
            return rows.compress(kept & (self.freed_size & _PAGE_MASK == 0) if self.go else kept)
        # No cursor to read: the topmost block so far is freed, and the next block lies above it.
        tagged = shape.case_of << 32 | _page_up(log.block + log.held)
        topmost = np.maximum.accumulate(tagged)[rows] & WORD_MAX == end
        after = np.minimum(rows + 1, len(log.block) - 1)
        above = (log.block[after] >= end) & (shape.case_of[after] == shape.case_of[rows])
        return after.compress(topmost & above & (end > start))


FAST_TESTS: dict[str, Callable[[_Tests], Indices]] = {
    "size-wrap": _Tests.wrapped,
    "out-of-bounds": lambda tests: tests.by_size(tests.outside)[0],
    STOPPED: lambda tests: tests.log.having(Flag.STOPPED),
    "corruption": lambda tests: tests.log.having(Flag.CHANGED),
    "not-zeroed": lambda tests: tests.log.having(Flag.DIRTY),
    "refused-shrink": _Tests.refused_shrinks,
    "overlap": _Tests.overlaps,
    "no-progress": _Tests.no_progress,
    "null-new": lambda tests: tests.log.having(Flag.NULL_NEW),
    "live-above-break": _Tests.above_break,
    "alignment": _Tests.misaligned,
    "page-rounding": _Tests.unrounded,
    "last-block-free": _Tests.last_block_kept,
    "free-list": lambda tests: tests.log.having(Flag.BAD_LIST | Flag.COVERED_TWICE),
    "lost-memory": _Tests.lost,
    "too-slow": _Tests.too_slow,
    "lock-balance": lambda tests: tests.log.having(Flag.LOCKED),
}
"""For each check, the rows that may break it."""


def suspects(batch: Batch, log: Log, counted: frozenset[str]) -> dict[SuspectKey, int]:
    """For each key, the row that shows it soonest after the start of its case."""
    shape = batch.shape
    if not log.intact:
        last = int(shape.starts[log.cases]) - 1
        return {SuspectKey(STOPPED, -1): min(log.stops, default=last)}
    tests = _Tests(batch, log)
    needed = (check for check in FAST_TESTS if check in counted or check in _FINAL)
    found = [(check, rows) for check in needed if len(rows := FAST_TESTS[check](tests))]
    if not found:
        return {}
    horizon = shape.starts[1:] - 1
    horizon[log.cases :] = -1
    cause = np.full(len(batch.size), len(_FINAL), np.uint8)
    for check, rows in found:
        if check in _FINAL:
            cause[rows] = np.minimum(cause[rows], _FINAL.index(check))
            np.minimum.at(horizon, shape.case_of[rows], rows)
    shortest: dict[SuspectKey, tuple[int, int]] = {}
    for check, rows in found:
        if check not in counted and check != STOPPED:
            continue
        rows = rows[rows <= horizon[shape.case_of[rows]]]
        rows = rows[cause[rows] >= (*_FINAL, check).index(check)]
        rows = rows[np.argsort(rows - shape.starts[shape.case_of[rows]], kind="stable")]
        if check == STOPPED:
            details = np.array([log.stops[row] for row in rows.tolist()], np.int64)
        elif check == "no-progress":
            details = tests.fit_of_last_freed(rows).astype(np.int64)
            details += 4 * np.isin(batch.extra[rows], PLAIN_ALIGNMENTS)
        else:
            details = (tests.wanted[rows] > NEAR_WRAP).astype(np.int64)
            details += batch.products(rows) > WORD_MAX
            details += 4 * (tests.go & (log.cursor[rows] < tests.before[rows]))
        kinds = shape.packed[rows] & _KIND_AND_FORM
        for index in np.unique(details << REF_SHIFT | kinds, return_index=True)[1]:
            row = int(rows[index])
            key = SuspectKey(check, int(kinds[index]), int(details[index]))
            length = row - int(shape.starts[shape.case_of[row]])
            shortest[key] = min(shortest.get(key, (length, row)), (length, row))
    return {key: row for key, (_, row) in shortest.items()}


def costs(batch: Batch, log: Log) -> Indices:
    """The instructions of each row, less the bound's allowance for clearing or copying."""
    assert log.bound
    shape, sizes = batch.shape, batch.wanted().astype(np.intp)
    if log.header.contract in ARENAS:
        sizes[shape.frees] = log.held[shape.freed]
    else:
        sizes *= np.isin(shape.kind, [KINDS[op] for op in TOUCHING_ALL_BYTES])
    excess: Indices = np.maximum(log.instructions - log.bound.per_byte * sizes, 0)
    return excess


def calls_made(batch: Batch, log: Log) -> tuple[int, int, int]:
    """How many calls the driver made, how many of them gave a block, and how many failed to."""
    shape, made = batch.shape, batch.shape.is_call.copy()
    made[shape.starts[log.cases] :] = False
    made[log.having(Flag.SKIPPED)] = False
    for row in log.having(ENDS_CASE).tolist():
        made[row + 1 : shape.starts[shape.case_of[row] + 1]] = False
    needed = log.held if log.header.contract == "go" else log.block
    skipped = np.count_nonzero(made[shape.frees[_at(needed, shape.freed) == 0]])
    served = made & (log.block != 0)
    served[log.having(Flag.KEPT)] = False
    asking = shape.births.compress(_at(batch.wanted(), shape.births) > 0)
    failed = np.count_nonzero((made & ~served)[asking])
    return int(np.count_nonzero(made) - skipped), int(np.count_nonzero(served)), int(failed)
