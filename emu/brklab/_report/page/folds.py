"""The address axis: its range, and the stretches that are folded to keep the rest readable.

A landmark is an address at which something starts or ends. A stretch between two neighbouring
landmarks is the same all the way up, so folding it hides nothing but its size.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from brklab._report.page.table import Numbers
from brklab._report.page.timeline import Timeline
from brklab._words import MIB

_MOST_FOLDS = 16
_DWARFS = 4
_TYPICAL_BLOCKS_IN_FOLD = 16
_NEVER_HUGE, _ALWAYS_HUGE = 32 * 1024, 16 * MIB


class Axis(Struct, frozen=True):
    low: int
    high: int
    folds: tuple[tuple[int, int], ...]


def address_axis(runs: Sequence[Timeline]) -> Axis:
    """Fold the longest stretches, as many as each dwarf all the shorter ones put together."""
    marks = np.sort(np.concatenate([column for run in runs for column in _landmarks(run)]))
    gaps = np.diff(marks)
    smallest = _smallest_fold(runs)
    longest = np.argsort(-gaps, kind="stable")[:_MOST_FOLDS].tolist()
    rest, count = int(marks[-1] - marks[0]), 0
    for rank, index in enumerate(longest, 1):
        rest -= int(gaps[index])
        if rest and gaps[index] >= max(smallest, _DWARFS * rest):
            count = rank
    folds = tuple((int(marks[i]), int(marks[i + 1])) for i in sorted(longest[:count]))
    return Axis(int(marks[0]), int(marks[-1]), folds)


def own_fold_edges(axis: Axis, run: Timeline) -> list[int]:
    """Two runs share their folds, but an edge means something only in the run that it came from."""
    marks = _landmarks(run)
    return [edge for fold in axis.folds for edge in fold if any(edge in each for each in marks)]


def _smallest_fold(runs: Sequence[Timeline]) -> int:
    """Typical blocks are the picture, and are never folded; without blocks, nor are brk's steps."""
    edges = [run.block_edges for run in runs]
    sizes = np.concatenate([ends - starts for starts, ends in edges])
    if not sizes.size:
        return _ALWAYS_HUGE
    typical = int(np.quantile(sizes, 0.5, method="lower"))
    return min(max(_TYPICAL_BLOCKS_IN_FOLD * typical, _NEVER_HUGE), _ALWAYS_HUGE)


def _landmarks(run: Timeline) -> list[Numbers]:
    first_cursor = run.origin.column("cursor")
    return [
        run.origin.column("start"),
        run.origin.column("top"),
        first_cursor[first_cursor != 0],
        *run.block_edges,
        run.breaks.column("value"),
        run.cursors.column("value"),
    ]
