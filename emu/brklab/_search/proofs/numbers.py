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
    or_,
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

    def _open_size(self, step: Step, function: Function) -> Value:
        if step.op == "sbrk":
            return self._input(WORD_MAX, step.size)
        if "size" not in function.arguments:
            return max(step.size, self._allocator.block_size)
        grain, most = PAGE if OPERATIONS[step.op].in_pages else 1, self._allocator.max_size
        size = self._input(function.largest("size") & -grain, step.size)
        self._legal += [
            le(max(self._allocator.min_size, grain - 1), size),
            le(size, most or WORD_MAX),
        ]
        return size

    def _open_extra(self, step: Step, function: Function) -> Value:
        operands, size, allocator = step.operation.operands, self._size, self._allocator
        if "hint" in operands:
            return self._input(WORD_MAX & -PAGE, step.extra)
        if "count" in operands:
            count = self._input(function.largest("count"), step.extra)
            fits = and_(
                not_(product_wraps(size, count)), le(mul(size, count), allocator.max_size or 0)
            )
            self._legal += [
                le(int(allocator.min_size > 0), count),
                or_(fits, int(not allocator.max_size)),
            ]
            return count
        if "alignment" not in operands:
            return 0
        alignment = shl(1, self._input(31, step.extra.bit_length() - 1))
        least = min(PAGE if OPERATIONS[step.op].in_pages else _LEAST_ALIGNMENT, step.extra)
        self._legal += [le(least, alignment), le(alignment, function.largest("alignment"))]
        if function.needs_whole_multiples:
            self._legal.append(eq(and_(size, sub(alignment, 1)), 0))
            self._legal.append(
                le(alignment, min(function.largest("size"), allocator.max_size or WORD_MAX))
            )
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
        return OpenCall(
            call.op, bound.function, values, size, values["count"], alignment, self._offset
        )

    def case(self, witness: Witness) -> Case:
        goal, known = self._goal, Evaluator(witness, lambda *_: 0).value
        size = signed(known(self._size)) if goal.call.op == "sbrk" else known(self._size)
        steps = [Step("refuse_brk")] * known(self.refuse)
        steps.append(replace(goal.call, size=size, extra=known(self._extra)))
        if goal.next:
            steps.append(goal.next if goal.next.op == "sbrk" else replace(goal.next, size=size))
        return replace(goal.start, steps=(*goal.start.steps, *steps))
