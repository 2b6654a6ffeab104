"""Whether two allocators put blocks in the same places, which no safety check can tell."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from brklab._exact.replay import Replayer
from brklab._fast.batch import Batch, Words
from brklab._search.executor import Executor
from brklab._search.generate.orders import random_orders
from brklab._search.generate.sizes import SizeChooser, size_table
from brklab._search.plan import SearchPlan
from brklab._search.shrink import Shrinker
from brklab._trace.case import Case, Conditions
from brklab._trace.steps import Step
from brklab._words import KIB, PAGE

_SHAPES = ((256, 6, 6), (256, 24, 16), (128, 60, 32))
CASES = sum(cases for cases, _, _ in _SHAPES)


class Difference(Struct, frozen=True):
    """The last step's block, as an offset from the case's first one; None if it was refused."""

    steps: tuple[Step, ...]
    before: int | None
    after: int | None


def _on_a_page(plan: SearchPlan) -> Conditions:
    """Two builds end their bss at different places, which must not count as a difference."""
    guest = plan.guest
    return replace(plan.usual, offset=-guest.layout.start % PAGE * (len(plan.offsets) > 1))


def _common(before: SearchPlan, after: SearchPlan) -> SearchPlan:
    """Only the functions that both have. memalign goes by address, so it needs the same start."""
    allocator = before.guest.allocator
    shared = {
        op: function
        for op, function in allocator.functions.items()
        if after.has(op) and (op != "memalign" or len(before.offsets) > 1)
    }
    guest = replace(before.guest, allocator=replace(allocator, functions=shared))
    return replace(before, guest=guest, steals=False)


def _offsets(executor: Executor, batch: Batch) -> Words:
    blocks = executor.blocks(batch, _on_a_page(executor.plan))
    shape = batch.shape
    first = shape.births[np.searchsorted(shape.births, shape.starts[:-1])]
    return np.where(blocks > 0, blocks - blocks[first][shape.case_of] + 1, np.uint32(0))


def _suspect(before: SearchPlan, after: SearchPlan, seed: int) -> tuple[Step, ...]:
    executors, rng = (Executor(before), Executor(after)), np.random.default_rng(seed)
    table = size_table(rng, arena=before.is_arena, capacity=1 << 30)
    for dimensions in _SHAPES:
        shape = random_orders(rng, _common(before, after), *dimensions)
        batch = SizeChooser(rng, shape, arena=before.is_arena).choose(table[table > 0])
        batch = batch._replace(size=np.where(batch.size > 64 * KIB, np.uint32(1), batch.size))
        rows = np.flatnonzero(_offsets(executors[0], batch) != _offsets(executors[1], batch))
        if len(rows):
            return batch.steps(int(rows[np.argmin(rows - shape.starts[shape.case_of[rows]])]))
    return ()


def placement_difference(before: SearchPlan, after: SearchPlan, seed: int) -> Difference | None:
    """A short order after which the two differ, if any of `CASES` random ones shows one."""
    if not before.driver or not after.driver:
        return None
    sides = [(Replayer(s.guest, reach=s.reach), _on_a_page(s)) for s in (before, after)]

    def compare(steps: tuple[Step, ...]) -> Difference | None:
        offsets = []
        for replayer, conditions in sides:
            made = replayer.replay(Case(steps, conditions), watch=False).made
            first = next((result for _, result in made if result), 0)
            offsets.append([(step, result - first if result else None) for step, result in made])
        for (step, one), (_, other) in zip(*offsets, strict=False):
            if one != other:
                return Difference(steps[: steps.index(step) + 1], one, other)
        return None

    def attempt(case: Case) -> tuple[int | None, int]:
        difference = compare(case.steps)
        return len(difference.steps) if difference else None, 8 * len(case.steps)

    difference = compare(_suspect(before, after, seed))
    if difference is None:
        return None
    return compare(
        Shrinker(Case(difference.steps, before.usual), attempt, before.usual).shrink().steps
    )
