"""Variations on the cases in the corpus, each of which once reached new code."""

import random
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from brklab._fast.batch import Batch, Indices, Kind, Words
from brklab._trace.ops import ALLOCATING, OPERATIONS
from brklab._trace.steps import Step

LENGTH_LIMIT = 160
_RESIZED_SHARE = 0.15


def _insertion(chance: random.Random, steps: list[Step], at: int, *, reallocs: bool) -> Step:
    """A call to make at index `at`, on a block or with a size that the case already has."""
    live = {step.name: step for step in steps[:at] if step.name}
    for step in steps[:at]:
        if OPERATIONS[step.op].takes_block:
            live.pop(step.block, None)
    size = chance.choice([step.size for step in steps if step.op in ALLOCATING] or [1])
    name, roll = f"n{chance.getrandbits(32)}", chance.random()
    if not live or roll < 0.45:
        return Step("alloc", size, name)
    block = chance.choice(list(live))
    return (
        Step("realloc", size, name, block) if reallocs and roll < 0.6 else Step("free", block=block)
    )


def on_other_blocks(steps: Sequence[Step]) -> list[Step]:
    """The same calls, with new names."""
    return [
        replace(step, name=step.name and f"{step.name}'", block=step.block and f"{step.block}'")
        for step in steps
    ]


def mutate(
    chance: random.Random, parents: Sequence[Sequence[Step]], *, reallocs: bool
) -> list[Step]:
    """The result may free blocks that no longer exist; a batch leaves such steps out."""
    steps = list(chance.choice(parents))
    if chance.random() < 0.2:
        steps += on_other_blocks(chance.choice(parents))
    for _ in range(chance.randint(0, 3)):
        at, roll = chance.randrange(len(steps)), chance.random()
        if roll < 0.3 and len(steps) > 1:
            del steps[at]
        elif roll < 0.6:
            steps.insert(chance.randrange(len(steps)), steps.pop(at))
        else:
            steps.insert(at, _insertion(chance, steps, at, reallocs=reallocs))
    # The parent ends where it reached new code, so what comes next matters most.
    for _ in range(chance.randint(1, 6)):
        steps.append(_insertion(chance, steps, len(steps), reallocs=reallocs))
    return steps[:LENGTH_LIMIT]


def resized(rng: Generator, batch: Batch, table: Words) -> Batch:
    """Some sizes are nudged, replaced, or made the sum of two near them."""
    size, kind = batch.size.copy(), batch.shape.kind
    births = batch.shape.births[kind[batch.shape.births] != Kind.STEAL]
    picked = np.flatnonzero(rng.random(len(births)) < _RESIZED_SHARE)
    count = len(picked)

    def neighbour() -> Words:
        rows: Indices = births.take(picked - rng.integers(1, 5, count), mode="clip")
        return size[rows]

    nudge = (rng.integers(-4, 5, count) << rng.integers(0, 4, count)).astype(np.uint32)
    options = [
        size[births[picked]] + nudge,
        rng.choice(table, count),
        neighbour() + neighbour() + nudge,
    ]
    size[births[picked]] = np.choose(rng.integers(len(options), size=count), options)
    return batch._replace(size=size).legal()
