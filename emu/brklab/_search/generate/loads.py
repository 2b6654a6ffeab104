"""Loads that reach what short cases do not: full heaps, crowds, long lives, and emptied heaps."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from brklab._checks.rules.progress import CYCLES
from brklab._checks.traits import SMALL
from brklab._fast.batch import ROW_LIMIT, Batch, BatchShape, Kind, batch_of, batches_of
from brklab._process.trial import Trial
from brklab._search.generate.sweep import steps_of, usable
from brklab._search.plan import SearchPlan
from brklab._trace.case import Conditions
from brklab._trace.forms import release_of
from brklab._trace.steps import Step, block_name, live_after
from brklab._words import KIB

_SMALLEST_BLOCK, _LIVE_LIMIT, _CYCLE_LIMIT = 4, 520, ROW_LIMIT // 4
CROWD, LONG_LIFE = 4200, 65_600
"""Live blocks enough to pass 12 bits, and rounds enough to pass 16."""
_FEW_ROUNDS, _CLOSED_CALLS = 5, 60
_CYCLES = (
    "a = alloc(X); free(a)",
    "a = alloc(X); b = alloc(Y); free(a); free(b)",
    "a = alloc(X); b = alloc(Y); free(b); free(a)",
    "a = alloc(X); b = alloc(X); c = realloc(a, Y); free(b); free(c)",
    "a = memalign(64, Y); free(a)",
)
_EMPTIED = (
    "a = alloc(X); b = alloc(Y); c = alloc(X); free(a); free(c); free(b)",
    "a = alloc(X); b = alloc(Y); c = alloc(X); free(b); free(a); free(c)",
    "a = alloc(X); b = alloc(Y); c = alloc(X); d = alloc(Y); free(a); free(b); free(c); free(d)",
    "a = alloc(X); b = alloc(X); c = alloc(Y); free(a); free(c); d = alloc(Y); free(d); free(b)",
    "a = alloc(X); b = realloc(a, 0x7fffff00); c = calloc(2, Y); free(b); free(c)",
)


def _allocs(sizes: Iterable[int]) -> tuple[Step, ...]:
    return tuple(Step("alloc", size, block_name(index)) for index, size in enumerate(sizes))


def _frees(allocs: Sequence[Step]) -> tuple[Step, ...]:
    return tuple(Step("free", block=step.name) for step in allocs)


def exhaustion(plan: SearchPlan, capacity: int) -> Iterable[Batch]:
    """Blocks of one size until the heap is full, and enough cycles to fill one that leaks."""
    cases: list[tuple[Step, ...]] = []
    for size in sorted({_SMALLEST_BLOCK, SMALL, capacity // 256, capacity // 16} - {0}):
        enough = capacity // size + 2
        cases.append(fill := _allocs([size] * min(enough, _LIVE_LIMIT)))
        if plan.has("free"):
            cases[-1] += _frees(fill) + fill
            cases.append((fill[0], *_frees(fill[:1])) * min(enough, _CYCLE_LIMIT))
    return batches_of(cases)


def refills(plan: SearchPlan, conditions: Conditions) -> Iterator[tuple[Step, ...]]:
    """For the exact engine: a heap that is filled to its last byte, emptied, and filled again."""
    trial = Trial(plan.guest, conditions)
    largest = trial.largest_first_block(conditions.limit)
    whole = steps_of("whole = alloc(X); free(whole)", X=largest) * plan.has("free")
    for text in _EMPTIED if whole else ():
        yield from (whole + steps for steps in usable(plan, [steps_of(text, X=24, Y=100)]))
    for first in largest, largest // 5:
        fill = _allocs(trial.sizes_that_fill(first, conditions.limit))
        upward, mixed = _frees(fill), _frees(fill[::2] + fill[1::2])
        yield whole + fill + (upward + fill + mixed) * plan.has("free")


def crowd(blocks: int, *, frees: bool) -> Batch:
    """Many live blocks. The newest is freed first, since that makes the plainest case."""
    fill = _allocs([1] * blocks)
    order = fill[::-2] * frees
    again = (step for old in order for step in (*_frees([old]), old))
    return batch_of([(*fill, *again, *_frees(order), *order)])


def long_lives() -> Iterator[Batch]:
    """One or two small blocks come and go, alone or beside one that stays. Then a few more do."""
    for held, width in (1, 1), (0, 2), (1, 2):
        rounds = ([Kind.ALLOC] * width + [Kind.FREE] * width) * (LONG_LIFE // width)
        tail = [Kind.ALLOC] * (width + 1) + [Kind.FREE, Kind.ALLOC]
        kind = np.array([Kind.ALLOC] * held + rounds + tail, np.uint32)
        ref = np.maximum(np.arange(len(kind)) - width, 0)
        size = np.full(len(kind), 8, np.uint32)
        yield Batch(BatchShape(kind, ref, np.array([0, len(kind)])), size, np.zeros_like(size))


def cycles(plan: SearchPlan) -> list[tuple[Step, ...]]:
    """Balanced loads, which must not grow a break for ever, and after which nothing is lost."""
    if plan.is_arena:
        return []
    rounds = CYCLES + 4 + plan.held_back.blocks if plan.guest.source.uses_break else _FEW_ROUNDS
    loads = [(text, x, y, rounds) for text in _CYCLES for x, y in ((24, 100), (4 * KIB, 8 * KIB))]
    # A heap that splits and never merges may need ever more for these, so they are kept short.
    pairs = (200, 24), (1000, 300), (8, 1500)
    loads += [(text, *pair, _FEW_ROUNDS) for text in _CYCLES[1:] + _EMPTIED for pair in pairs]
    alone = rounds if rounds < 4 * CYCLES else _FEW_ROUNDS
    loads += [(_CYCLES[0], 3 << bit, 0, alone) for bit in range(1, 16)]
    cases = (steps_of(f"{text}; repeat({times})", X=x, Y=y) for text, x, y, times in loads)
    return usable(plan, cases)


def balanced(plan: SearchPlan, steps: Sequence[Step]) -> tuple[Step, ...]:
    """The steps, then a free of all that they leave; and again, so that a small loss adds up."""
    live = live_after(steps)
    if not plan.has("free"):
        return tuple(steps)
    frees = [
        Step("free", block=name, form=release_of(made.form, "")) for name, made in live.items()
    ]
    times = min(_CLOSED_CALLS // (len(steps) + len(frees)), _FEW_ROUNDS)
    return (*steps, *frees, *[Step("repeat", times)] * bool(times))


def between_large_blocks(batch: Batch, size: int) -> Batch:
    """Each case first takes and frees one block of this size, and at its end asks for it again."""
    shape, starts = batch.shape, batch.shape.starts
    at = np.stack((starts[:-1], starts[:-1], starts[1:]), axis=1).ravel()
    new_starts = starts + 3 * np.arange(len(starts))

    def framed(column: np.ndarray, values: np.ndarray | Sequence[int]) -> np.ndarray:
        return np.insert(column, at, np.resize(values, len(at)))

    kind = framed(shape.kind, [Kind.ALLOC, Kind.FREE, Kind.ALLOC])
    ref = framed(shape.ref + 3 * shape.case_of + 2, new_starts[:-1].repeat(3))
    longer = BatchShape(kind, ref, new_starts, framed(shape.form, [0]))
    return Batch(longer, framed(batch.size, [size]), framed(batch.extra, [0]), refills=True)
