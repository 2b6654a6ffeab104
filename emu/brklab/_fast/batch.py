"""Batches: many cases as columns of numbers, one row for each operation."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from brklab._trace.forms import FORMS, is_new, release_of
from brklab._trace.ops import OPERATIONS
from brklab._trace.steps import Step, block_name
from brklab._words import PAGE, WORD_MAX

Words = NDArray[np.uint32]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
ROW_LIMIT, LONGEST_CASE = 1 << 15, 132 << 10
"""The most rows in a batch, unless it is one long case."""
NO_ROWS = np.empty(0, np.intp)


class Kind(IntEnum):
    """An operation as the driver numbers it, named as in scripts.

    Those up to REALLOC give a block. LOOK reads a block back without making a call.
    """

    ALLOC = 0
    RESERVE = 1
    RESERVE_AT = 2
    RESERVE_ALIGNED = 3
    CALLOC = 4
    MEMALIGN = 5
    STEAL = 6
    SPLIT = 7
    REALLOC = 8
    FREE = 9
    TRIM = 10
    REFUSE_BRK = 11
    LOOK = 12


KINDS = {op: Kind[op.upper()] for op in OPERATIONS if op.upper() in Kind.__members__}
CALL_KINDS = frozenset(Kind) - {Kind.STEAL, Kind.SPLIT, Kind.REFUSE_BRK, Kind.LOOK}
_OPS = {kind: op for op, kind in KINDS.items()}
FORM_NAMES = "", *FORMS
"""Forms as the driver numbers them."""
REALLOCARRAY = FORM_NAMES.index("reallocarray")
FORM_SHIFT, REF_SHIFT = 4, 12
_WITH_SIZE = frozenset(kind for kind in Kind if kind <= Kind.REALLOC)
_NAMED = _WITH_SIZE - {Kind.STEAL}
_WITH_BLOCK = (Kind.FREE, Kind.REALLOC, Kind.SPLIT)
_WITH_EXTRA = (Kind.CALLOC, Kind.MEMALIGN, Kind.RESERVE_AT, Kind.RESERVE_ALIGNED)


class BatchShape:
    """The shape of a batch: who allocates and frees when, but no sizes.

    Case c is rows `starts[c]` to `starts[c + 1]`. `ref` is the row that made the block which a
    row takes, and `form` indexes `FORM_NAMES`. What follows from the shape is worked out
    once, for any number of batches.
    """

    def __init__(
        self, kind: Words, ref: Indices, starts: Indices, form: Words | None = None
    ) -> None:
        self.kind, self.ref, self.starts = kind, ref, np.ascontiguousarray(starts, np.intp)
        self.form = np.zeros_like(kind) if form is None else form
        self.cases = len(starts) - 1
        self._calling: dict[tuple[Kind, int], Indices] = {}

    def rows_of(self, *kinds: Kind) -> Indices:
        return np.flatnonzero(np.logical_or.reduce([self.kind == kind.value for kind in kinds]))

    def rows_calling(self, kind: Kind, form: int) -> Indices:
        if (kind, form) not in self._calling:
            self._calling[kind, form] = np.flatnonzero(
                (self.kind == kind.value) & (self.form == form)
            )
        return self._calling[kind, form]

    @cached_property
    def packed(self) -> Words:
        """Kind, form and ref in one word, which saves the driver two loads."""
        refs = self.ref.astype(np.uint32) << np.uint32(REF_SHIFT)
        packed: Words = self.kind | self.form << np.uint32(FORM_SHIFT) | refs
        return np.ascontiguousarray(packed, np.uint32)

    @cached_property
    def case_of(self) -> Indices:
        return np.repeat(np.arange(self.cases), np.diff(self.starts))

    @cached_property
    def births(self) -> Indices:
        return np.flatnonzero(self.kind <= Kind.REALLOC.value)

    @cached_property
    def frees(self) -> Indices:
        return self.rows_of(Kind.FREE)

    @cached_property
    def freed(self) -> Indices:
        """For each free, the row that made its block."""
        return self.ref[self.frees]

    @cached_property
    def counts(self) -> Mask:
        """The rows that ask for a count of elements."""
        mask: Mask = (self.kind == Kind.CALLOC.value) | (self.form == REALLOCARRAY)
        return mask

    @cached_property
    def counted(self) -> Indices:
        return np.flatnonzero(self.counts)

    @cached_property
    def in_pages(self) -> Indices:
        return self.rows_of(*(kind for op, kind in KINDS.items() if OPERATIONS[op].in_pages))

    @cached_property
    def takes_extra(self) -> bool:
        return len(self.counted) > 0 or len(self.rows_of(*_WITH_EXTRA)) > 0


class Batch(NamedTuple):
    """`size` is calloc's element size, and `extra` is as in a `Step`.

    If it `refills`, each case begins and ends with a request that an empty heap must serve.
    """

    shape: BatchShape
    size: Words
    extra: Words
    refills: bool = False

    def legal(self) -> "Batch":
        """With sizes rounded for the operations that work in whole pages."""
        if not len(rows := self.shape.in_pages):
            return self
        size = self.size.copy()
        size[rows] = np.clip(-(-size[rows].astype(np.int64) // PAGE), 1, WORD_MAX // PAGE) * PAGE
        return self._replace(size=size)

    def wanted(self) -> Words:
        """The bytes that each row asks for, at most the largest word."""
        rows = self.shape.counted
        if not len(rows):
            return self.size
        wanted = self.size.copy()
        wanted[rows] = np.minimum(self.products(rows), WORD_MAX)
        return wanted

    def products(self, rows: Indices) -> NDArray[np.uint64]:
        """The bytes that these rows ask for, however many."""
        counts = np.where(self.shape.counts[rows], self.extra[rows], 1)
        return self.size[rows].astype(np.uint64) * counts.astype(np.uint64)

    def steps(self, last: int) -> tuple[Step, ...]:
        """The case that holds row `last`, as far as that row."""
        shape = self.shape
        rows = slice(int(shape.starts[shape.case_of[last]]), last + 1)
        parts = shape.kind, shape.ref, shape.form, shape.counts, self.size, self.extra
        columns = (column[rows].tolist() for column in parts)
        names: dict[int, str] = {}
        steps = []
        for row, (kind, ref, form, counts, size, extra) in enumerate(
            zip(*columns, strict=True), rows.start
        ):
            if kind in _NAMED:
                names[row] = block_name(len(names))
            if op := _OPS.get(kind):
                block = names[ref] if kind in _WITH_BLOCK else ""
                size = size if kind in _WITH_SIZE else 0
                extra = extra if kind in _WITH_EXTRA or counts else 0
                name = names.get(row, "")
                steps.append(Step(op, size, name, block, extra, form=FORM_NAMES[form]))
        return tuple(steps)

    def length(self, last: int) -> int:
        """How many `steps` that is."""
        kinds = self.shape.kind[self.shape.starts[self.shape.case_of[last]] : last + 1]
        return int(np.count_nonzero(kinds != Kind.LOOK.value))

    def tiled(self, times: int) -> "Batch":
        shape, rows = self.shape, len(self.size)
        shift = np.arange(times)[:, None] * rows
        starts = np.append((shape.starts[:-1] + shift).ravel(), rows * times)
        kind, form = np.tile(shape.kind, times), np.tile(shape.form, times)
        tiled = BatchShape(kind, (shape.ref + shift).ravel(), starts, form)
        return Batch(tiled, np.tile(self.size, times), np.tile(self.extra, times))

    def case(self, index: int) -> tuple[Step, ...]:
        return self.steps(int(self.shape.starts[index + 1]) - 1)


def batch_of(cases: Iterable[Sequence[Step]]) -> Batch:
    """Steps that the driver cannot make are left out, and so are frees of unknown blocks."""
    rows: list[tuple[int, int, int, int, int]] = []
    starts = [0]
    for steps in cases:
        live: dict[str, int] = {}
        for step in steps:
            kind, ref = KINDS.get(step.op), live.get(step.block)
            if kind is None or (kind in (Kind.FREE, Kind.SPLIT) and ref is None):
                continue
            form, maker = step.form, "" if ref is None else FORM_NAMES[rows[ref][2]]
            if kind == Kind.REALLOC and (ref is None or is_new(maker)):
                kind, form = Kind.ALLOC, ""
            elif OPERATIONS[step.op].takes_block:
                del live[step.block]
                form = release_of(maker, form) if kind == Kind.FREE else form
            if kind <= Kind.REALLOC:
                live[step.name or f"#{len(rows)}"] = len(rows)
            rows.append((kind, ref or 0, FORM_NAMES.index(form), step.size, step.extra))
        rows += [(Kind.LOOK, row, 0, 0, 0) for row in live.values()]
        if len(rows) > starts[-1]:
            starts.append(len(rows))
    kinds, refs, forms, sizes, extras = np.array(rows, np.uint32).reshape(-1, 5).T.copy()
    return Batch(BatchShape(kinds, refs.astype(np.intp), np.array(starts), forms), sizes, extras)


def batches_of(cases: Iterable[Sequence[Step]]) -> Iterable[Batch]:
    """As many batches as the cases need. Each step may need a second row, to look at its block."""
    group: list[Sequence[Step]] = []
    rows = 0
    for steps in cases:
        if rows + 2 * len(steps) > ROW_LIMIT and group:
            yield batch_of(group)
            group, rows = [], 0
        group.append(steps[: ROW_LIMIT // 2])
        rows += 2 * len(group[-1])
    if group:
        yield batch_of(group)
