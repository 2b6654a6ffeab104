"""Climbing toward the slowest call: of some variations on a case, the slowest are varied again."""

import random
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

from msgspec import Struct
from msgspec.structs import replace

from brklab._fast.batch import Batch, batches_of
from brklab._search.executor import Executor
from brklab._search.generate.mutation import mutate
from brklab._search.plan import SearchPlan
from brklab._search.shrink import tidy
from brklab._trace.case import Case
from brklab._trace.steps import Step
from brklab._words import PAGE

_Steps = tuple[Step, ...]
_ROUNDS, _KEPT, _VARIATIONS = 10, 3, 14
_LONGEST, _TAIL, _HOLES = 2400, 40, 6


def _holes(plan: SearchPlan) -> Iterator[_Steps]:
    """Lists are long when every other block is free. Then comes a block that fits no hole."""
    grain = PAGE if plan.is_arena else 8
    for growth, direction in product((0, 1), (1, -1)):
        blocks = [Step("alloc", grain * (1 + n * growth), f"b{n}") for n in range(2 * _HOLES + 1)]
        frees = [Step("free", block=block.name) for block in blocks[1::2][::direction]]
        yield (*blocks, *frees, Step("alloc", 64 * grain, "large"))


def _doubled(steps: _Steps) -> _Steps:
    """The same last call, on a heap with twice the blocks and holes.

    A second set of blocks is made first, and freed late, so that it fills none of the holes.
    """
    twins = [
        replace(step, name=step.name and f"{step.name}'", block=step.block and f"{step.block}'")
        for step in steps[:-1]
    ]
    made = [step for step in twins if step.op != "free"]
    return (*made, *steps[:-1], *(step for step in twins if step.op == "free"), steps[-1])


def _varied(chance: random.Random, steps: _Steps, plan: SearchPlan) -> _Steps:
    """One size changes everywhere; or else the last calls change."""
    if chance.random() < 0.3:
        old = chance.choice(steps).size
        new = chance.choice((old // 2, old * 2, old + 8, 1 << chance.randrange(14))) % (1 << 30)
        return tuple(
            replace(s, size=new) if s.op == "alloc" and s.size == old else s for s in steps
        )
    tail = mutate(chance, [steps[-_TAIL:]], reallocs=plan.has("realloc"))
    early = [step.name for step in steps if step.name]
    if early and chance.random() < 0.3:
        tail.append(Step("free", block=chance.choice(early)))
    return (*steps[:-_TAIL], *tail)


def _slowest_parts(executor: Executor, batch: Batch) -> Iterator[tuple[int, int, int]]:
    """For each case of the batch that last ran: its highest cost, less its length, and that row."""
    starts = batch.shape.starts.tolist()
    for start, stop in pairwise(starts):
        row = start + int(executor.costs[start:stop].argmax())
        yield int(executor.costs[row]), start - row, row


class Climb(Struct, frozen=True):
    """One climb, from `parents` in the corpus. The first has none, and starts from holes."""

    seed: int
    index: int
    parents: tuple[Case, ...] = ()

    def run(self, executor: Executor) -> None:
        plan, chance = executor.plan, random.Random(f"{self.seed} {self.index}")
        cases: Sequence[_Steps] = [case.steps for case in self.parents] or list(_holes(plan))
        conditions = chance.choice(self.parents).conditions if self.parents else plan.usual
        for _ in range(_ROUNDS):
            ranked: list[tuple[int, int, _Steps]] = []
            for batch in batches_of(cases):
                executor.fast(batch, conditions)
                if executor.is_exhausted() or len(executor.costs) != len(batch.size):
                    return
                best = sorted(_slowest_parts(executor, batch), reverse=True)[:_KEPT]
                ranked += [(cost, short, batch.steps(row)) for cost, short, row in best if cost]
            ranked.sort(key=lambda each: each[:2], reverse=True)
            if not (kept := [steps for _, _, steps in ranked[:_KEPT]]):
                return
            longer = [tidy(_doubled(steps)) for steps in kept if 2 * len(steps) <= _LONGEST]
            varied = [_varied(chance, chance.choice(kept), plan) for _ in range(_VARIATIONS)]
            cases = [*kept, *longer, *varied]
