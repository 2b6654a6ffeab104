"""Sizes for random orders.

Each case draws on a small palette, so that sizes repeat, and some entries are sums of
others, so that a request fits a hole exactly.
"""

import numpy as np
from numpy.random import Generator

from brklab._fast.batch import Batch, BatchShape, Kind, Words
from brklab._words import PAGE, WORD_MAX

_PALETTE = 8
_WIDTHS = (1, 2, 3, 4, 8, 8, 8, 64)
_TABLE = 2048
_HEADERS = np.array([0, 0, 0, 4, 8, 8, 12, 16, 24, 32], np.uint32)
# Small alignments are those that a free block can serve.
_PAGES_ALIGNED_TO = (1, 2, 2, 2, 2, 4, 4, 4, 8, 16)
_HINTS = (0, 0, 0, 0, PAGE, -PAGE & WORD_MAX)
_TIGHT = 256 << 10


def size_table(rng: Generator, *, arena: bool, capacity: int) -> Words:
    """Sizes in the proportions that they should be drawn."""

    def between(low: int, high: int) -> np.ndarray:
        return rng.integers(low, high + 1, _TABLE)

    if arena:
        mix = [
            (0.35, between(1, 2) * PAGE),
            (0.40, between(1, PAGE)),
            (0.14, between(1, 3) * PAGE + between(-1, 1)),
            (0.08, between(1, 4 * PAGE)),
            (0.01, between(1, 17) * PAGE),
        ]
    else:
        mix = [
            (0.42, between(1, 64)),
            (0.25, between(1, 16) * 8),
            (0.22, between(1, 256)),
            (0.06, (1 << between(4, 10)) + between(-12, 4)),
            (0.02, between(1, 2 * PAGE)),
        ]
    enormous = np.choose(
        between(0, 1), [WORD_MAX - between(0, 2 * PAGE), (1 << 31) + between(-64, 64)]
    )
    mix += [(0.005, between(0, 0)), (0.005, enormous)]
    if capacity <= _TIGHT:
        mix.append((0.03, between(capacity // 8, capacity * 3 // 5)))
    shares = np.array([share for share, _ in mix])
    choice = rng.choice(len(mix), _TABLE, p=shares / shares.sum())
    return np.choose(choice, [sizes for _, sizes in mix]).astype(np.uint32)


class SizeChooser:
    """Gives the same orders new sizes, at the cost of one gather each time."""

    def __init__(self, rng: Generator, shape: BatchShape, *, arena: bool) -> None:
        self._rng, self._shape, self._arena = rng, shape, arena
        case, rows = shape.case_of, len(shape.kind)
        widths = rng.choice(_WIDTHS, shape.cases)[case]
        # The fitted sizes are at the palette's end, so narrow cases start anywhere in it.
        first = rng.integers(_PALETTE, size=shape.cases)[case]
        within = (first + rng.integers(1 << 16, size=rows) % widths) % np.maximum(widths, _PALETTE)
        self._picks = (case * _PALETTE + within) % (shape.cases * _PALETTE)
        self._extra = np.zeros(rows, np.uint32)
        self._extra[shape.counted] = rng.choice([1, 1, 2, 3], len(shape.counted))
        aligned = shape.rows_of(Kind.MEMALIGN)
        self._extra[aligned] = 1 << rng.choice([2, 3, 4, 4, 5, 5, 6, 6, 7, 8, 12], len(aligned))
        if len(aligned := shape.rows_of(Kind.RESERVE_ALIGNED)):
            self._extra[aligned] = rng.choice(_PAGES_ALIGNED_TO, len(aligned)) * PAGE
        if len(hinted := shape.rows_of(Kind.RESERVE_AT)):
            self._extra[hinted] = rng.choice(_HINTS, len(hinted))
        self._splits = shape.rows_of(Kind.SPLIT)
        self._steals = shape.rows_of(Kind.STEAL)

    def choose(self, table: Words) -> Batch:
        rng, cases = self._rng, self._shape.cases
        palette = table[rng.integers(len(table), size=(cases, _PALETTE))]
        header = 0 if self._arena else _HEADERS[rng.integers(len(_HEADERS), size=cases)]
        palette[:, -1] = palette[:, 0] + palette[:, 1] + header
        palette[:, -2] = palette[:, 0] * np.uint32(2) + header
        size = palette.ravel().take(self._picks, mode="wrap")  # the quickest mode
        if len(self._steals):
            size[self._steals] = size[self._steals] % 256 + 1
        if len(self._splits):
            # Most blocks have a page or two, and a split above a block's end does nothing.
            size[self._splits] //= 4
        return Batch(self._shape, size, self._extra).legal()
