"""The only Bitwuzla code: finding numbers that leave a path."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import bitwuzla
from bitwuzla import Kind, Option

from brklab._machine.interrupts import Interrupts
from brklab._symbolic.effort import Effort
from brklab._symbolic.path import Evaluator, Inputs, Unfinished, Witness
from brklab._symbolic.snapshot import Snapshot
from brklab._symbolic.terms import Term, Value, add, and_, eq, inside, mask, not_, ones, or_, shr

Node = Any
"""A term of the solver's own."""

_LOGIC = {"and": Kind.AND, "or": Kind.OR, "xor": Kind.XOR}
_TESTS = {"eq": Kind.EQUAL, "lt": Kind.BV_ULT}
_ARITHMETIC = {
    "and": Kind.BV_AND,
    "or": Kind.BV_OR,
    "xor": Kind.BV_XOR,
    "shl": Kind.BV_SHL,
    "shr": Kind.BV_SHR,
    "mul": Kind.BV_MUL,
    "div": Kind.BV_UDIV,
    "rem": Kind.BV_UREM,
}


def _width(value: Value) -> int:
    return max(ones(value).bit_length(), 1)


class _Translation:
    """Terms as the solver's nodes. A node has just the bits that its term can use."""

    def __init__(self) -> None:
        self.manager = bitwuzla.TermManager()
        self._vectors: dict[Term, Node] = {}
        self._truths: dict[Term, Node] = {}
        self.products = 0

    def node(self, kind: Kind, *operands: Node, indices: Sequence[int] = ()) -> Node:
        return self.manager.mk_term(kind, list(operands), list(indices))

    def truth(self, value: Value) -> Node:
        if isinstance(value, int):
            return self.manager.mk_true() if value else self.manager.mk_false()
        if value not in self._truths:
            self._truths[value] = self._new_truth(value)
        return self._truths[value]

    def _new_truth(self, term: Term) -> Node:
        if not self._is_logical(term):
            return self.node(Kind.EQUAL, self.vector(term, 1), self.vector(1, 1))
        if term.operator in _LOGIC:
            return self.node(_LOGIC[term.operator], *map(self.truth, term.operands))
        width = max(map(_width, term.operands))
        return self.node(_TESTS[term.operator], *(self.vector(v, width) for v in term.operands))

    @staticmethod
    def _is_logical(term: Term) -> bool:
        on_conditions = term.operator in _LOGIC and all(ones(v) <= 1 for v in term.operands)
        return on_conditions or term.operator in _TESTS

    def vector(self, value: Value, width: int) -> Node:
        if isinstance(value, int):
            return self.manager.mk_bv_value(self.manager.mk_bv_sort(width), value & mask(width))
        if value not in self._vectors:
            self._vectors[value] = self._fitted(self._new_vector(value), _width(value))
        return self._fitted(self._vectors[value], width)

    def _fitted(self, node: Node, width: int) -> Node:
        if (extra := width - node.sort().bv_size()) > 0:
            return self.node(Kind.BV_ZERO_EXTEND, node, indices=[extra])
        return self.node(Kind.BV_EXTRACT, node, indices=[width - 1, 0]) if extra else node

    def _new_vector(self, term: Term) -> Node:
        if term.operator in ("input", "stale"):
            free = self.manager.mk_const(self.manager.mk_bv_sort(term.bits))
            return self.node(Kind.BV_AND, free, self.vector(term.ones, term.bits))
        if self._is_logical(term):
            return self.node(Kind.ITE, self.truth(term), self.vector(1, 1), self.vector(0, 1))
        if term.operator == "sum":
            return self._sum(term)
        if term.operator == "population":
            [word] = term.operands
            bits = (and_(shr(word, bit), 1) for bit in range(_width(word)))
            return self.vector(reduce(add, bits), _width(term))
        self.products += term.operator in ("mul", "div", "rem")
        width = max(map(_width, (term, *term.operands)))
        return self.node(
            _ARITHMETIC[term.operator], *(self.vector(v, width) for v in term.operands)
        )

    def _sum(self, term: Term) -> Node:
        """The constant comes last, so that nearby addresses share the rest of their circuit."""
        width = _width(term)
        total = self.vector(0, width)
        for operand, factor in zip(term.operands, term.numbers[1:], strict=True):
            negated = -factor & mask(width)
            subtracts = negated.bit_count() < (factor & mask(width)).bit_count()
            times = self.vector(negated if subtracts else factor, width)
            product = self.node(Kind.BV_MUL, self.vector(operand, width), times)
            total = self.node(Kind.BV_SUB if subtracts else Kind.BV_ADD, total, product)
        return self.node(Kind.BV_ADD, total, self.vector(term.numbers[0], width))


class Solver:
    """For one call. It `gave_up` if some question was too hard.

    A stale value may be anything, until an answer depends on one that is not so.
    """

    def __init__(self, inputs: Inputs, snapshot: Snapshot, effort: Effort) -> None:
        self._inputs, self._snapshot, self._effort = inputs, snapshot, effort
        self._nodes, self._options = _Translation(), bitwuzla.Options()
        self._options.set(Option.PRODUCE_MODELS, True)
        self._options.set(Option.PREPROCESS, False)
        self._lemmas: list[Node] = []
        self.gave_up = False

    def exits(
        self, given: Sequence[Term], decisions: Sequence[Term]
    ) -> Iterator[tuple[Term, Witness]]:
        """Each decision that can be the first to go the other way, with numbers for which it is.

        It is several times faster to ask about them one by one, of a solver that is new to each
        path, than to ask about all at once or to keep the solver.
        """
        if not decisions:
            return
        self._effort.left -= Effort.OF_SOLVER + Effort.OF_PRODUCT * min(self._nodes.products, 4)
        self._solver = bitwuzla.Bitwuzla(self._nodes.manager, self._options)
        self._solver.configure_terminator(self._effort.must_stop)
        self._solver.assert_formula(*self._lemmas, *map(self._nodes.truth, given))
        for index, decision in enumerate(decisions):
            turn, asserted = not_(decision), (*given, *decisions[:index])
            if found := self._satisfied(asserted, turn):
                yield decision, self._preferred(found, asserted, turn).witness
            self._solver.assert_formula(self._nodes.truth(decision))

    def _preferred(self, found: Evaluator, asserted: Sequence[Term], turn: Value) -> Evaluator:
        """No path is lost if this question is too hard."""
        if found.value(self._inputs.preferred):
            return found
        gave_up = self.gave_up
        better = self._satisfied(asserted, and_(turn, self._inputs.preferred))
        self.gave_up = gave_up
        return better or found

    def _satisfied(self, asserted: Sequence[Term], condition: Value) -> Evaluator | None:
        while self._is_possible(self._nodes.truth(condition)):
            exact = Evaluator(tuple(map(self._answer, self._inputs.values)), self._snapshot.read)
            if all(map(exact.value, (*asserted, condition))):
                return exact
            self._learn(exact)
        return None

    def _is_possible(self, condition: Node) -> bool:
        self._effort.begin_part()
        self._effort.spend(Effort.OF_QUESTION)
        # Bitwuzla would swallow a KeyboardInterrupt that was raised in its callback.
        with Interrupts(self._effort.give_up):
            answer = self._solver.check_sat(condition)
        self.gave_up |= answer == bitwuzla.Result.UNKNOWN
        return bool(answer == bitwuzla.Result.SAT)

    def _answer(self, value: Value) -> int:
        return int(self._solver.get_value(self._nodes.vector(value, _width(value))).value(10))

    def _learn(self, exact: Evaluator) -> None:
        """Tell the solver what memory holds where its last answer guessed wrong."""
        nodes = self._nodes
        wrong = [term for term in exact.stale if self._answer(term) != exact.value(term)]
        if not wrong:
            raise Unfinished("a bug in brklab's prover: its solver disagrees about a value")
        for term in wrong:
            address, size = term.operands[0], term.bits // 8
            at = exact.value(address)
            run, is_data = self._snapshot.run_at(at, size)
            is_in_run = eq(address, at) if is_data or size > 1 else inside(address, size, *run)
            self._lemmas.append(nodes.truth(or_(not_(is_in_run), eq(term, exact.value(term)))))
            self._solver.assert_formula(self._lemmas[-1])
