"""Random orders of calls, made a column at a time.

Block k of a case is born at time k, and each style is a way to choose when it dies. Sorting births
and deaths by time gives the order.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from brklab._fast.batch import FORM_NAMES, KINDS, BatchShape, Indices, Kind, Words
from brklab._search.plan import SearchPlan
from brklab._trace.forms import ENDINGS, is_new, release_of
from brklab._trace.ops import StepOp

Times = NDArray[np.float64]
_STYLES = ("random", "random", "fifo", "lifo", "rounds", "holes")
_GIVER_SHARES: dict[StepOp, float] = {
    "reserve": 0.03,
    "calloc": 0.05,
    "memalign": 0.05,
    "reserve_at": 0.04,
    "reserve_aligned": 0.06,
    "split": 0.1,
}
_REALLOC_SHARE, _OTHER_FORMS_SHARE = 0.2, 0.4
_IS_NEW = np.array([is_new(name) for name in FORM_NAMES])
_RELEASES = np.array(
    [[FORM_NAMES.index(release_of(name, ending)) for ending in ENDINGS] for name in FORM_NAMES]
)
_DISTURBED_SHARE, _DISTURBANCE_RATE = 0.25, 0.1


def _deaths(rng: Generator, case: Indices, born: Indices, crowd: int) -> Times:
    """`crowd` is about the most blocks that are live at once."""
    cases = int(case[-1]) + 1
    style = rng.choice(np.arange(len(_STYLES)), cases)[case]
    group = np.ceil(crowd ** rng.uniform(0.2, 1, cases)).astype(np.intp)[case]
    place = born % group
    group_end = born - place + group - 1
    chance = rng.random(len(born))
    choices = {
        "random": born + np.floor(rng.exponential(group / 2)) + chance,
        "fifo": born + group // 2 + 0.5,
        "lifo": group_end + 1 - (place + 1) / (group + 1),
        "rounds": group_end + chance,
        # Every other block outlives its group, which leaves holes for the next one to search.
        "holes": group_end + chance + born % 2 * (group // 2 + 1),
    }
    return np.choose(style, [choices[name] for name in _STYLES])


def _givers(rng: Generator, plan: SearchPlan, count: int) -> Words:
    shares = {KINDS[op]: share for op, share in _GIVER_SHARES.items() if plan.can_give(op)}
    kinds = [Kind.ALLOC, *shares]
    return rng.choice(
        np.array(kinds, np.uint32), count, p=[1 - sum(shares.values()), *shares.values()]
    )


def _disturbances(plan: SearchPlan) -> list[Kind]:
    can_refuse = plan.guest.source.can_refuse
    wanted = {Kind.REFUSE_BRK: can_refuse, Kind.TRIM: plan.has("trim"), Kind.STEAL: plan.steals}
    return [kind for kind, is_wanted in wanted.items() if is_wanted]


def _with_forms(rng: Generator, plan: SearchPlan, shape: BatchShape) -> BatchShape:
    """Some cases also call the other entry points. Each block goes back by the matching one."""
    kind, form = shape.kind.copy(), np.zeros_like(shape.kind)
    mixed = (rng.random(shape.cases) < _OTHER_FORMS_SHARE)[shape.case_of]
    for op in "alloc", "memalign", "realloc":
        choices = [FORM_NAMES.index(name) for name in plan.forms_of(op)] + [0] * plan.has(op)
        rows = np.flatnonzero((kind == KINDS[op]) & (mixed | (not plan.has(op))))
        form[rows] = rng.choice(choices or [0], len(rows))
    resized = shape.ref[shape.rows_of(Kind.REALLOC)]
    resized = resized[_IS_NEW[form[resized]]]
    kind[resized], form[resized] = Kind.ALLOC, 0
    endings = rng.integers(len(ENDINGS), size=len(shape.frees))
    form[shape.frees] = _RELEASES[form[shape.freed], endings]
    return BatchShape(kind, shape.ref, shape.starts, form)


def random_orders(
    rng: Generator, plan: SearchPlan, cases: int, blocks: int, crowd: int
) -> BatchShape:
    """Cases that each make between half and one and a half times `blocks` blocks."""
    counts = rng.permutation(np.linspace(blocks * 1.5, max(blocks / 2, 1), cases).astype(np.intp))
    case = np.repeat(np.arange(cases), counts)
    total = len(case)
    own = np.arange(total)
    born = own - np.repeat(np.cumsum(counts) - counts, counts)
    deaths = _deaths(rng, case, born, crowd) + 1e-6
    ending = Kind.FREE if plan.has("free") else Kind.LOOK
    givers = _givers(rng, plan, total)
    givers[(givers == Kind.SPLIT) & (born == 0)] = Kind.ALLOC
    # A split divides the block before it, and comes before that one can die.
    births = born - (givers == Kind.SPLIT) * (1 - 1e-7)
    events = [(own, births, givers), (own, deaths, np.full(total, ending))]
    if disturbances := _disturbances(plan):
        disturbed = (rng.random(cases) < _DISTURBED_SHARE)[case]
        before = np.flatnonzero(disturbed & (rng.random(total) < _DISTURBANCE_RATE))
        events.append(
            (before, born[before] - 1e-3, rng.choice(np.array(disturbances), len(before)))
        )
    block, time, kind = (np.concatenate(column) for column in zip(*events, strict=True))
    order = np.argsort(case[block] * (time.max() + 2) + time, kind="stable")
    block, kind = block[order], kind[order].astype(np.uint32)
    taken = block - (kind == Kind.SPLIT)
    if plan.has("realloc") and ending == Kind.FREE:
        # A free and the allocation right after it may become one realloc.
        joined = (kind[:-1] == Kind.FREE) & (kind[1:] == Kind.ALLOC)
        joined &= (case[block[:-1]] == case[block[1:]]) & (rng.random(len(joined)) < _REALLOC_SHARE)
        rows = np.flatnonzero(joined)
        kind[rows + 1], taken[rows + 1] = Kind.REALLOC, block[rows]
        block, kind, taken = (np.delete(column, rows) for column in (block, kind, taken))
    row_of = np.zeros(total, np.intp)
    giving = np.flatnonzero((kind <= Kind.REALLOC) & (kind != Kind.STEAL))
    row_of[block[giving]] = giving
    shape = BatchShape(kind, row_of[taken], np.searchsorted(case[block], np.arange(cases + 1)))
    return _with_forms(rng, plan, shape) if plan.guest.allocator.forms else shape
