"""Whether two allocators put blocks in the same places, which no safety check can tell."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from brklab._engine.fast.batch import Batch, Words
from brklab._engine.replay import replay_steps
from brklab._engine.session import Session
from brklab._search.orders import random_orders
from brklab._search.rig import Rig
from brklab._search.shrink import Shrinker
from brklab._search.sizes import Painter, size_table
from brklab._search.space import KIB, Case, Space
from brklab._trace.events import PAGE
from brklab._trace.settings import Settings
from brklab._trace.steps import Step

_SHAPES = ((256, 6, 6), (256, 24, 16), (128, 60, 32))
CASES = sum(cases for cases, _, _ in _SHAPES)


class Difference(Struct, frozen=True):
    """The last step's block, as an offset from the case's first one; None if it was refused."""

    steps: tuple[Step, ...]
    before: int | None
    after: int | None


def _on_a_page(space: Space) -> Settings:
    """Two builds end their bss at different places, which must not count as a difference."""
    subject = space.subject
    return replace(space.usual, offset=-subject.layout.start % PAGE * (len(space.offsets) > 1))


def _common(before: Space, after: Space) -> Space:
    """Only the functions that both have. memalign goes by address, so it needs the same start."""
    allocator = before.subject.allocator
    shared = {
        op: function
        for op, function in allocator.functions.items()
        if after.has(op) and (op != "memalign" or len(before.offsets) > 1)
    }
    subject = replace(before.subject, allocator=replace(allocator, functions=shared))
    return replace(before, subject=subject, steals=False)


def _offsets(rig: Rig, batch: Batch) -> Words:
    blocks = rig.blocks(batch, _on_a_page(rig.space))
    orders = batch.orders
    first = orders.births[np.searchsorted(orders.births, orders.starts[:-1])]
    return np.where(blocks > 0, blocks - blocks[first][orders.case_of] + 1, np.uint32(0))


def _suspect(before: Space, after: Space, seed: int) -> tuple[Step, ...]:
    rigs, rng = (Rig(before), Rig(after)), np.random.default_rng(seed)
    table = size_table(rng, arena=before.is_arena, capacity=1 << 30)
    for shape in _SHAPES:
        orders = random_orders(rng, _common(before, after), *shape)
        batch = Painter(rng, orders, arena=before.is_arena).paint(table[table > 0])
        batch = batch._replace(size=np.where(batch.size > 64 * KIB, np.uint32(1), batch.size))
        rows = np.flatnonzero(_offsets(rigs[0], batch) != _offsets(rigs[1], batch))
        if len(rows):
            return batch.steps(int(rows[np.argmin(rows - orders.starts[orders.case_of[rows]])]))
    return ()


def placement_difference(before: Space, after: Space, seed: int) -> Difference | None:
    """A short order after which the two differ, if any of `CASES` random ones shows one."""
    if not before.driver or not after.driver:
        return None
    sides = [(Session(s.subject, s.reach, watch=False), _on_a_page(s)) for s in (before, after)]

    def compare(steps: tuple[Step, ...]) -> Difference | None:
        offsets = []
        for session, settings in sides:
            made = replay_steps(session, steps, settings, frozenset()).made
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
