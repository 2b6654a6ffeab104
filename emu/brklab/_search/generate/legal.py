"""Bringing generated sizes within what an allocator's types and promises allow."""

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from brklab._allocator.call import Function, Role
from brklab._allocator.model import Allocator
from brklab._fast.batch import FORM_NAMES, KINDS, Batch
from brklab._trace.forms import FORMS, operation_of
from brklab._trace.ops import ALLOCATING, StepOp
from brklab._trace.steps import Step
from brklab._words import WORD_MAX

_Numbers = NDArray[np.int64]
_NUMBER_ROLES: tuple[Role, ...] = "size", "count", "alignment"


def _wrapped(values: _Numbers, low: int, high: int) -> _Numbers:
    """What lay near 2^32 comes to lie near the top of a narrower type."""
    values = np.maximum(values, low)
    return np.where(values > high, low + (values - low) % (high - low + 1), values)


class Legaliser:
    """For one allocator. Most take any number, and then this costs nothing."""

    def __init__(self, allocator: Allocator) -> None:
        self._allocator = allocator
        calls: list[tuple[StepOp, str]] = [(op, "") for op in allocator.functions]
        calls += [(FORMS[name].op, name) for name in allocator.forms]
        self._choosy = {
            (op, form): function
            for op, form in calls
            if op in ALLOCATING and (function := allocator.function(op, form))
            if self._is_choosy(function)
        }

    def _is_choosy(self, function: Function) -> bool:
        narrow = any(function.largest(role) < WORD_MAX for role in _NUMBER_ROLES)
        bounded = self._allocator.min_size or self._allocator.max_size
        return bool(narrow or bounded or function.needs_whole_multiples)

    def _numbers(
        self, op: StepOp, form: str, size: _Numbers, extra: _Numbers
    ) -> tuple[_Numbers, _Numbers]:
        function, operands = self._choosy[op, form], operation_of(op, form).operands
        most = self._allocator.max_size
        high = min(function.largest("size"), most or WORD_MAX)
        low = min(self._allocator.min_size, high)
        size = _wrapped(size, low, high)
        if "count" in operands:
            extra = _wrapped(extra, int(low > 0), function.largest("count"))
            extra = np.where(size > most // np.maximum(extra, 1), 1, extra) if most else extra
        elif "alignment" in operands:
            whole = function.needs_whole_multiples
            largest = min(function.largest("alignment"), high if whole else WORD_MAX)
            extra = np.clip(extra, 1, 1 << largest.bit_length() - 1)
            size = np.minimum(-(-size // extra), high // extra) * extra if whole else size
        return size, extra

    def batch(self, batch: Batch) -> Batch:
        if not self._choosy:
            return batch
        shape, size, extra = batch.shape, batch.size.copy(), batch.extra.copy()
        for op, form in self._choosy:
            if len(rows := shape.rows_calling(KINDS[op], FORM_NAMES.index(form))):
                numbers = (column[rows].astype(np.int64) for column in (size, extra))
                size[rows], extra[rows] = self._numbers(op, form, *numbers)
        return batch._replace(size=size, extra=extra)

    def step(self, step: Step) -> Step:
        if (step.op, step.form) not in self._choosy:
            return step
        size, extra = self._numbers(step.op, step.form, np.array(step.size), np.array(step.extra))
        return replace(step, size=int(size), extra=int(extra))

    def allows(self, step: Step) -> bool:
        return step.is_legal and self.step(step) == step
