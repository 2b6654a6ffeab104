"""One way through a call: the numbers that take it, and the conditions that keep others on it."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from brklab._symbolic.terms import Term, Value, eq, mask, not_

Witness = tuple[int, ...]
"""A value for each input."""
Reader = Callable[[int, int], int]
"""What memory held before the call, at an address and for a size."""

TOO_DEEP = "a calculation that is too long"
_DEPTH_LIMIT = 150
_OPERATIONS: dict[str, Callable[..., int]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda a, b: a << min(b, 1024),
    "shr": operator.rshift,
    "mul": operator.mul,
    "div": lambda a, b: a // b if b else 0,
    "rem": lambda a, b: a % b if b else 0,
    "eq": lambda a, b: int(a == b),
    "lt": lambda a, b: int(a < b),
    "population": int.bit_count,
}


class Inputs(NamedTuple):
    """The open numbers of a call. `first` is a witness that meets the `legal` conditions.

    A path gets a witness that is `preferred`, if it has one.
    """

    values: Sequence[Value]
    legal: Sequence[Value]
    first: Witness
    preferred: Value = 1


class Broken(Exception):
    """The path breaks this check, unless the exact engine finds that it is a legal way to die."""

    def __init__(self, check: str) -> None:
        self.check = check


class Unfinished(Exception):
    """The path cannot be followed further, for this reason."""


class Evaluator:
    """The values of terms under one witness. `stale` has those that it has read from memory."""

    def __init__(self, witness: Witness, read: Reader) -> None:
        self.witness, self._read = witness, read
        self._values: dict[Term, int] = {}
        self.stale: list[Term] = []

    def value(self, value: Value) -> int:
        if isinstance(value, int):
            return value
        if (known := self._values.get(value)) is None:
            if value.depth > _DEPTH_LIMIT:
                raise Unfinished(TOO_DEEP)
            known = self._values[value] = self._computed(value)
        return known

    def _computed(self, term: Term) -> int:
        if term.operator == "input":
            return self.witness[term.numbers[0]]
        operands = [self.value(each) for each in term.operands]
        if term.operator == "stale":
            self.stale.append(term)
            return self._read(operands[0], term.bits // 8)
        if term.operator == "sum":
            result = term.numbers[0] + sum(map(operator.mul, operands, term.numbers[1:]))
        else:
            result = _OPERATIONS[term.operator](*operands)
        return result & mask(term.bits) if term.bits else result


class Path(Evaluator):
    """It goes where its witness goes, and `decisions` holds what that took for granted.

    All numbers that meet the `given` conditions and the decisions go the same way.
    """

    def __init__(self, witness: Witness, read: Reader, given: Iterable[Term] = ()) -> None:
        super().__init__(witness, read)
        self.decisions: list[Term] = []
        self._known = set(given)

    def decide(self, condition: Value) -> bool:
        if isinstance(condition, int):
            return bool(condition)
        holds = bool(self.value(condition))
        fact = condition if holds else not_(condition)
        if isinstance(fact, Term) and fact not in self._known:
            self._known.add(fact)
            self.decisions.append(fact)
        return holds

    def pin(self, value: Value) -> int:
        """Go on with one value. Each other value will have a path of its own."""
        known = self.value(value)
        self.decide(eq(value, known))
        return known

    def demand(self, condition: Value, check: str) -> None:
        if not self.decide(condition):
            raise Broken(check)
