"""Picking suspects out of a batch's log, by the flags that the driver and `scan.c` have set."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from brklab._checks.catalog import CHECKS
from brklab._checks.traits import PLAIN_ALIGNMENTS, TOUCHING_ALL_BYTES
from brklab._fast.batch import KINDS, NO_ROWS, REF_SHIFT, Batch, Indices, Kind
from brklab._fast.driver import Flag
from brklab._fast.engine import Log
from brklab._trace.events import ARENAS
from brklab._words import WORD_MAX

STOPPED = "stopped"
"""Stands for `lock-balance` and each check that `stops_guest`. The exact engine knows which."""
_BY_CAUSE = sorted((check for check in CHECKS.values() if check.final), key=lambda c: c.final)
_FINAL = (*(check.name for check in _BY_CAUSE), STOPPED)
NEAR_WRAP = 0xFFFF0000
_KIND_AND_FORM = (1 << REF_SHIFT) - 1


class SuspectKey(NamedTuple):
    """What tells suspects apart: those with one key are likely the same fault.

    `kind` includes the form. `detail` is where a guest stopped, or else 1 for a size near 2^32 and
    2 for a product past it. For Go, 4 is added if the cursor fell. For `no-progress`, it says how
    well the block that was freed last would serve, with 4 added for a usual alignment.
    """

    check: str
    kind: int
    detail: int = 0


_Test = Callable[[Batch, Log], Indices]


def _flagged(flag: Flag) -> _Test:
    return lambda _batch, log: log.having(flag)


def _lost(batch: Batch, log: Log) -> Indices:
    """For a heap: a case ends by asking in vain for the size that it began with."""
    if not batch.refills:
        return log.having(Flag.UNCOVERED)
    first, last = batch.shape.starts[:-1], batch.shape.starts[1:] - 1
    return last.compress((log.block[first] != 0) & (log.block[last] == 0))


def _too_slow(batch: Batch, log: Log) -> Indices:
    return np.flatnonzero(costs(batch, log) > log.bound.most) if log.bound else NO_ROWS


def _fit_of_last_freed(batch: Batch, log: Log, rows: Indices) -> Indices:
    """3 on a fresh heap, 2 if the row before freed the same size, 1 if more, and else 0."""
    shape = batch.shape
    freed = log.held(shape.ref[rows - 1]) * (shape.kind[rows - 1] == Kind.FREE.value)
    fit = np.sign(freed.astype(np.intp) - batch.wanted()[rows])
    return np.where(rows == shape.starts[shape.case_of[rows]], 3, (2 - fit) % 3)


FAST_TESTS: dict[str, _Test] = {
    "size-wrap": _flagged(Flag.WRAPPED),
    "out-of-bounds": _flagged(Flag.OUT_OF_BOUNDS),
    STOPPED: _flagged(Flag.STOPPED),
    "corruption": _flagged(Flag.CHANGED),
    "not-zeroed": _flagged(Flag.DIRTY),
    "refused-shrink": _flagged(Flag.FAILED_BY_SHRINK),
    "overlap": _flagged(Flag.OVERLAPS),
    "no-progress": _flagged(Flag.NO_PROGRESS),
    "null-new": _flagged(Flag.NULL_NEW),
    "live-above-break": _flagged(Flag.ABOVE_BREAK),
    "alignment": _flagged(Flag.MISALIGNED),
    "page-rounding": _flagged(Flag.UNROUNDED),
    "last-block-free": _flagged(Flag.LAST_BLOCK_KEPT),
    "free-list": _flagged(Flag.BAD_LIST | Flag.COVERED_TWICE),
    "lost-memory": _lost,
    "too-slow": _too_slow,
    "lock-balance": _flagged(Flag.LOCKED),
}
"""For each check, the rows that may break it."""


def suspects(batch: Batch, log: Log, counted: frozenset[str]) -> dict[SuspectKey, int]:
    """For each key, the row that shows it soonest after the start of its case."""
    shape = batch.shape
    if not log.intact:
        last = int(shape.starts[log.cases]) - 1
        return {SuspectKey(STOPPED, -1): min(log.stops, default=last)}
    needed = (check for check in FAST_TESTS if check in counted or check in _FINAL)
    found = [(check, rows) for check in needed if len(rows := FAST_TESTS[check](batch, log))]
    if not found:
        return {}
    horizon = shape.starts[1:] - 1
    horizon[log.cases :] = -1
    cause = np.full(len(batch.size), len(_FINAL), np.uint8)
    for check, rows in found:
        if check in _FINAL:
            cause[rows] = np.minimum(cause[rows], _FINAL.index(check))
            np.minimum.at(horizon, shape.case_of[rows], rows)
    shortest: dict[SuspectKey, tuple[int, int]] = {}
    for check, rows in found:
        if check not in counted and check != STOPPED:
            continue
        rows = rows[rows <= horizon[shape.case_of[rows]]]
        rows = rows[cause[rows] >= (*_FINAL, check).index(check)]
        rows = rows[np.argsort(rows - shape.starts[shape.case_of[rows]], kind="stable")]
        if check == STOPPED:
            details = np.array([log.stops[row] for row in rows.tolist()], np.int64)
        elif check == "no-progress":
            details = _fit_of_last_freed(batch, log, rows).astype(np.int64)
            details += 4 * np.isin(batch.extra[rows], PLAIN_ALIGNMENTS)
        else:
            details = (batch.wanted()[rows] > NEAR_WRAP).astype(np.int64)
            details += batch.products(rows) > WORD_MAX
            details += 4 * (log.header.contract == "go") * (log.flags[rows] & Flag.LOWERED != 0)
        kinds = shape.packed[rows] & _KIND_AND_FORM
        for index in np.unique(details << REF_SHIFT | kinds, return_index=True)[1]:
            row = int(rows[index])
            key = SuspectKey(check, int(kinds[index]), int(details[index]))
            length = row - int(shape.starts[shape.case_of[row]])
            shortest[key] = min(shortest.get(key, (length, row)), (length, row))
    return {key: row for key, (_, row) in shortest.items()}


def costs(batch: Batch, log: Log) -> Indices:
    """The instructions of each row, less the bound's allowance for clearing or copying."""
    assert log.bound
    shape, sizes = batch.shape, batch.wanted().astype(np.intp)
    if log.header.contract in ARENAS:
        sizes[shape.frees] = log.held(shape.freed)
    else:
        sizes *= np.isin(shape.kind, [KINDS[op] for op in TOUCHING_ALL_BYTES])
    excess: Indices = np.maximum(log.instructions - log.bound.per_byte * sizes, 0)
    return excess
