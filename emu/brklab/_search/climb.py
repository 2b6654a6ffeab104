"""Climbing toward the slowest call: of some variations on a case, the slowest are varied again."""

import random
from collections.abc import Iterable, Iterator
from itertools import pairwise, product
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from brklab._fast.batch import batches_of
from brklab._search.executor import Executor
from brklab._search.generate.mutation import mutate, on_other_blocks
from brklab._search.plan import SearchPlan
from brklab._search.shrink import tidy
from brklab._trace.case import Case, Conditions
from brklab._trace.steps import Step
from brklab._words import PAGE

_Steps = tuple[Step, ...]
_ROUNDS, _KEPT, _VARIATIONS = 10, 3, 14
_LONGEST, _TAIL = 1000, 40
_FEWEST_HOLES, _MOST_HOLES = 32, 4096


def _with_holes(plan: SearchPlan, holes: int) -> Iterator[_Steps]:
    """Lists are long when every other block is free. Then comes a block that fits no hole."""
    grain = PAGE if plan.is_arena else 8
    for kinds, direction in product((1, 4), (1, -1)):
        blocks = [Step("alloc", grain << n // 2 % kinds, f"b{n}") for n in range(2 * holes + 1)]
        frees = [Step("free", block=block.name) for block in blocks[1::2][::direction]]
        yield (*blocks, *frees, Step("alloc", 64 * grain, "large"))


def _doubled(steps: _Steps) -> _Steps:
    """The same last call, on a heap with twice the blocks and holes.

    A second set of blocks is made first, and freed late, so that it fills none of the holes.
    """
    twins = on_other_blocks(steps[:-1])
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


class _Ranked(NamedTuple):
    """Steps up to a case's slowest call, which has this `cost`."""

    cost: int
    steps: _Steps


def _slowest_of(executor: Executor, cases: Iterable[_Steps], heap: Conditions) -> list[_Ranked]:
    """The few slowest cases, and of equals the shortest. There are none once time is up."""
    ranked: list[_Ranked] = []
    for batch in batches_of(cases):
        executor.fast(batch, heap)
        if executor.is_exhausted() or len(costs := executor.costs) != len(batch.size):
            return []
        spans = pairwise(batch.shape.starts.tolist())
        rows = [start + int(costs[start:stop].argmax()) for start, stop in spans]
        best = sorted(rows, key=lambda row: -costs[row])[:_KEPT]
        ranked += [_Ranked(int(costs[row]), batch.steps(row)) for row in best if costs[row]]
    return sorted(ranked, key=lambda each: (-each.cost, len(each.steps)))[:_KEPT]


def _slowest_with_holes(executor: Executor) -> list[_Steps]:
    """Holes double while they slow a call down. Many are made only to reach the bound."""
    plan, holes, before = executor.plan, _FEWEST_HOLES, 0
    bound, kept = plan.guest.bound, list[_Steps]()
    while ranked := _slowest_of(executor, _with_holes(plan, holes), plan.usual):
        cost, is_short = ranked[0].cost, 3 * holes < _LONGEST
        kept = [each.steps for each in ranked] if is_short else kept
        has_enough = holes >= _MOST_HOLES or (bound and cost > bound.most and not is_short)
        if has_enough or cost - before < holes // 2:
            break
        holes, before = 2 * holes, cost
    return kept


class Climb(Struct, frozen=True):
    """One climb, from `parents` in the corpus. Without any, it starts from a heap of holes."""

    seed: int
    index: int
    parents: tuple[Case, ...] = ()

    def run(self, executor: Executor) -> None:
        plan, chance = executor.plan, random.Random(f"{self.seed} {self.index}")
        cases = [case.steps for case in self.parents] or _slowest_with_holes(executor)
        conditions = chance.choice(self.parents).conditions if self.parents else plan.usual
        for _ in range(_ROUNDS):
            if not (kept := [each.steps for each in _slowest_of(executor, cases, conditions)]):
                return
            longer = [tidy(_doubled(steps)) for steps in kept if 2 * len(steps) <= _LONGEST]
            varied = [_varied(chance, chance.choice(kept), plan) for _ in range(_VARIATIONS)]
            cases = [*kept, *longer, *varied]
