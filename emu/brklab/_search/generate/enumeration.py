"""Every order of allocations and frees of a given length, by number.

With k blocks live, the next call is one of the sizes or one of the k frees. Counting the ways to
finish from each point lets any range of orders be built directly, by any worker.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from brklab._fast.batch import ROW_LIMIT, Batch, BatchShape, Kind


@cache
def count_orders(sizes: int, calls: int, live: int = 0) -> int:
    """Orders of exactly `calls` calls."""
    if not calls:
        return 1
    frees = live * count_orders(sizes, calls - 1, live - 1) if live else 0
    return sizes * count_orders(sizes, calls - 1, live + 1) + frees


def _batch(sizes: Sequence[int], depth: int, numbers: range) -> Batch:
    rank = np.arange(numbers.start, numbers.stop, numbers.step, dtype=np.int64)
    cases = np.arange(len(rank))
    kind = np.full((len(rank), 2 * depth), Kind.LOOK, np.uint32)
    ref = np.tile(np.arange(2 * depth) % depth, (len(rank), 1))
    size = np.zeros_like(kind)
    live = np.zeros((len(rank), depth), np.bool_)
    for call in range(depth):
        ways = np.array([count_orders(len(sizes), depth - call - 1, k) for k in range(call + 2)])
        count = live.sum(axis=1)
        allocations = len(sizes) * ways[count + 1]
        frees = rank >= allocations
        choice, rank = np.divmod(
            rank - allocations * frees, ways[np.where(frees, count - 1, count + 1)]
        )
        freed = np.argmax(live.cumsum(axis=1) > choice[:, None], axis=1)
        kind[:, call], ref[:, call] = np.where(frees, Kind.FREE, Kind.ALLOC), freed
        size[:, call] = np.take(sizes, np.where(frees, 0, choice))
        live[cases, np.where(frees, freed, call)] = ~frees
    # Blocks that are still live at the end are read back.
    used = np.concatenate((np.ones_like(live), live), axis=1)
    starts = np.concatenate(([0], np.cumsum(used.sum(axis=1))))
    shape = BatchShape(kind[used], (ref + starts[:-1, None])[used], starts)
    return Batch(shape, size[used], np.zeros(len(shape.kind), np.uint32))


def enumerate_orders(
    sizes: Sequence[int], depth: int, numbers: range | None = None
) -> Iterator[Batch]:
    if numbers is None:
        numbers = range(count_orders(len(sizes), depth))
    step = ROW_LIMIT // (2 * depth)
    for first in range(0, len(numbers), step):
        yield _batch(sizes, depth, numbers[first : first + step])
