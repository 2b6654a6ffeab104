"""A goal's calls with their numbers left open, and the steps that a witness makes of them."""

from msgspec.structs import replace

from brklab._allocator.call import Function, Role
from brklab._exact.binding import Bound
from brklab._exact.session import Session
from brklab._search.proofs.goals import Goal
from brklab._symbolic.calls import OpenCall
from brklab._symbolic.path import Evaluator, Inputs, Witness
from brklab._symbolic.terms import (
    Table,
    Value,
    add,
    and_,
    eq,
    le,
    mul,
    new_input,
    not_,
    product_wraps,
    shl,
    sub,
)
from brklab._trace.case import Case
from brklab._trace.ops import ALLOCATING, OPERATIONS
from brklab._trace.steps import Step
from brklab._words import PAGE, WORD_MAX, signed

_LEAST_ALIGNMENT, _SMALL = 4, 2 * PAGE


class OpenNumbers:
    """The `inputs` allow just the calls that a search may make.

    One of them is whether to `refuse` the next growth of the break.
    """

    def __init__(self, goal: Goal, session: Session, bound: Bound) -> None:
        self._goal, self._allocator, self._table = goal, session.guest.allocator, Table()
        self._values: list[Value] = []
        self._legal: list[Value] = []
        self._first: Witness = ()
        step, function = goal.call, bound.function
        self._size = self._open_size(step, function) if "size" in step.operation.roles else 0
        self._extra = self._open_extra(step, function)
        self._offset = self._input(WORD_MAX, 0)
        can_refuse = session.guest.source.uses_break and step.op in (*ALLOCATING, "sbrk")
        self.refuse = self._input(int(can_refuse), 0)
        # The exact engine watches all of a small call, and replays it quickly.
        count = self._extra if "count" in step.operation.operands else 1
        is_small = and_(le(self._size, _SMALL), le(count, 1))
        self.inputs = Inputs(self._values, self._legal, self._first, is_small)
        self.calls = [self._call(step, bound)]
        if goal.next and (later := session.bind(replace(goal.next, size=step.size))):
            self.calls.append(self._call(goal.next, later))

    def _input(self, may_be_set: int, first: int) -> Value:
        self._values.append(value := new_input(self._table, len(self._values), may_be_set))
        self._first += (first,)
        return value

    def _require(self, *conditions: Value) -> None:
        self._legal += conditions

    def _open_size(self, step: Step, function: Function) -> Value:
        if step.op == "sbrk":
            return self._input(WORD_MAX, step.size)
        if "size" not in function.arguments:
            return max(step.size, self._allocator.block_size)
        grain, most = PAGE if OPERATIONS[step.op].in_pages else 1, self._allocator.max_size
        size = self._input(function.largest("size") & -grain, step.size)
        self._require(
            le(max(self._allocator.min_size, grain - 1), size), le(size, most or WORD_MAX)
        )
        return size

    def _open_extra(self, step: Step, function: Function) -> Value:
        operands = step.operation.operands
        if "hint" in operands:
            return self._input(WORD_MAX & -PAGE, step.extra)
        if "count" in operands:
            return self._open_count(step, function)
        return self._open_alignment(step, function) if "alignment" in operands else 0

    def _open_count(self, step: Step, function: Function) -> Value:
        count, most = self._input(function.largest("count"), step.extra), self._allocator.max_size
        if self._allocator.min_size:
            self._require(le(1, count))
        if most:
            self._require(not_(product_wraps(self._size, count)), le(mul(self._size, count), most))
        return count

    def _open_alignment(self, step: Step, function: Function) -> Value:
        alignment = shl(1, self._input(31, step.extra.bit_length() - 1))
        least = min(PAGE if OPERATIONS[step.op].in_pages else _LEAST_ALIGNMENT, step.extra)
        self._require(le(least, alignment), le(alignment, function.largest("alignment")))
        if function.needs_whole_multiples:
            most = min(function.largest("size"), self._allocator.max_size or WORD_MAX)
            self._require(eq(and_(self._size, sub(alignment, 1)), 0), le(alignment, most))
        return alignment

    def _call(self, step: Step, bound: Bound) -> OpenCall:
        operands, call = step.operation.operands, bound.call
        is_query = step is self._goal.next and step.op == "sbrk"
        size = 0 if is_query else self._size if "size" in step.operation.roles else call.size
        values: dict[Role, Value] = {**bound.values, "size": size}
        if "count" in operands:
            values["count"] = self._extra
        elif "alignment" in operands:
            values["alignment"] = self._extra
        elif "hint" in operands:
            values["hint"] = add(values["hint"], self._extra)
        alignment = self._extra if "alignment" in operands else call.alignment
        return OpenCall(call.op, bound.function, values, alignment, self._offset)

    def case(self, witness: Witness) -> Case:
        goal, known = self._goal, Evaluator(witness, lambda *_: 0).value
        size = signed(known(self._size)) if goal.call.op == "sbrk" else known(self._size)
        steps = [Step("refuse_brk")] * known(self.refuse)
        steps.append(replace(goal.call, size=size, extra=known(self._extra)))
        if goal.next:
            steps.append(goal.next if goal.next.op == "sbrk" else replace(goal.next, size=size))
        return replace(goal.start, steps=(*goal.start.steps, *steps))
