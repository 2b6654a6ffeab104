"""Values that depend on a call's open numbers.

A value is an `int` once it is known, and a `Term` otherwise. Either stands for a natural number, so
to widen one takes nothing, and a condition is 0 or 1. An operation that can wrap is told its
`bits`. Each function simplifies as it builds, which keeps most questions from the solver.
Python's `value == 0` is true only of a known 0; `eq` builds the condition.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Literal, TypeVar

Operator = Literal[
    "input", "stale", "sum", "and", "or", "xor", "shl", "shr", "mul", "div", "rem", "eq", "lt",
    "population",
]  # fmt: skip


class Term:
    """Equal terms of one `table` are the same object. No bit outside `ones` is ever set.

    An input's number is its index. A stale value has an address as its operand, and is what memory
    held there before the call. A sum's `numbers` are its constant, and a factor for each operand.
    """

    __slots__ = "bits", "depth", "numbers", "ones", "operands", "operator", "serial", "table"

    operator: Operator
    operands: "tuple[Value, ...]"
    numbers: tuple[int, ...]
    bits: int
    ones: int
    depth: int
    serial: int
    table: "Table"


Value = int | Term
Table = dict[tuple[object, ...], Term]
Item = TypeVar("Item")


def mask(bits: int) -> int:
    return (1 << bits) - 1


def ones(value: Value) -> int:
    """The bits that may be set, which also make its largest value."""
    return value if isinstance(value, int) else value.ones


def _low_zeros(bits: int) -> int:
    """A mask of the zeros below the lowest bit that is set."""
    return (bits & -bits) - 1


def _term(
    operator: Operator,
    operands: tuple[Value, ...],
    bits: int,
    may_be_set: int,
    numbers: tuple[int, ...] = (),
    table: Table | None = None,
) -> Value:
    if not may_be_set:
        return 0
    terms = [each for each in operands if isinstance(each, Term)]
    table = terms[0].table if table is None else table
    if (term := table.get(key := (operator, operands, bits, numbers))) is None:
        term = table[key] = Term()
        term.operator, term.operands, term.numbers = operator, operands, numbers
        term.bits, term.ones, term.serial, term.table = bits, may_be_set, len(table), table
        term.depth = 1 + max((each.depth for each in terms), default=0)
    return term


def new_input(table: Table, index: int, may_be_set: int) -> Value:
    return _term("input", (), may_be_set.bit_length(), may_be_set, (index,), table)


def stale(address: Term, size: int) -> Value:
    return _term("stale", (address,), 8 * size, mask(8 * size))


def _ordered(a: Value, b: Value) -> tuple[Value, Value]:
    """For an operation that commutes. A known operand comes last."""
    return (b, a) if isinstance(a, int) or (isinstance(b, Term) and b.serial < a.serial) else (a, b)


def _parts(value: Value, operator: Operator) -> tuple[Value, ...]:
    """Its operands, if it is such an operation."""
    return value.operands if isinstance(value, Term) and value.operator == operator else ()


def _sum(addends: Iterable[tuple[Value, int]], bits: int) -> Value:
    """Sums are kept flat, so that the distance between two addresses is often a known number."""
    constant, factors, limit = 0, dict[Term, int](), mask(bits)
    for value, factor in addends:
        if isinstance(value, int):
            constant += value * factor
        elif value.operator == "sum" and value.bits >= bits:
            constant += value.numbers[0] * factor
            for inner, inner_factor in zip(value.operands, value.numbers[1:], strict=True):
                assert isinstance(inner, Term)
                factors[inner] = factors.get(inner, 0) + inner_factor * factor
        else:
            factors[value] = factors.get(value, 0) + factor
    constant &= limit
    terms = sorted((each for each in factors if factors[each] & limit), key=lambda t: t.serial)
    if not terms:
        return constant
    numbers = constant, *(factors[each] & limit for each in terms)
    if numbers == (0, 1) and terms[0].ones <= limit:
        return terms[0]
    products = [constant, *(each.ones * (factors[each] & limit) for each in terms)]
    may_be_set = mask(sum(products).bit_length()) & ~_low_zeros(reduce(int.__or__, products))
    return _term("sum", tuple(terms), bits, may_be_set & limit, numbers)


def add(a: Value, b: Value, bits: int = 32) -> Value:
    if isinstance(a, int) and isinstance(b, int):
        return a + b & mask(bits)
    return _sum(((a, 1), (b, 1)), bits)


def sub(a: Value, b: Value, bits: int = 32) -> Value:
    if isinstance(a, int) and isinstance(b, int):
        return a - b & mask(bits)
    return _sum(((a, 1), (b, -1)), bits)


def mul(a: Value, b: Value, bits: int = 32) -> Value:
    a, b = _ordered(a, b)
    if isinstance(b, int):
        return _sum(((a, b),), bits)
    for factor, other in (a, b), (b, a):
        if (exponent := _exponent(factor)) is not None:
            return shl(other, exponent, bits)
    largest = ones(a) * b.ones
    return _term("mul", (a, b), bits, mask(min(bits, largest.bit_length())) & ~_low_zeros(largest))


def _exponent(value: Value) -> Value | None:
    """Its logarithm, if it is sure to be a power of two."""
    if isinstance(value, int):
        return value.bit_length() - 1 if value.bit_count() == 1 else None
    is_power = value.operator == "shl" and value.operands[0] == 1
    return value.operands[1] if is_power and ones(value.operands[1]) < value.bits else None


def div(a: Value, b: Value) -> Value:
    """Whoever divides must have ruled out a zero `b`, here and in `rem`."""
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    if (exponent := _exponent(b)) is not None:
        return shr(a, exponent)
    largest = ones(a) // b if isinstance(b, int) else ones(a)
    return _term("div", (a, b), 0, mask(largest.bit_length()))


def rem(a: Value, b: Value) -> Value:
    if isinstance(a, int) and isinstance(b, int):
        return a % b
    if _exponent(b) is not None:
        return and_(a, sub(b, 1, max(ones(b).bit_length(), 32)))
    return _term("rem", (a, b), 0, mask(min(ones(a), ones(b)).bit_length()))


def shl(a: Value, b: Value, bits: int = 32) -> Value:
    if isinstance(b, int):
        return mul(a, 1 << b, bits) if b < bits else 0
    return _term("shl", (a, b), bits, mask(bits) & ~_low_zeros(ones(a)))


def shr(a: Value, b: Value) -> Value:
    if isinstance(b, Term):
        return _term("shr", (a, b), 0, mask(ones(a).bit_length()))
    if isinstance(a, int):
        return a >> b
    return _term("shr", (a, b), 0, a.ones >> b) if b else a


def _masked(a: Term, wanted: int) -> Value:
    """Headers keep flags in the low bits of a size, and these rules take them off again."""
    if wanted == mask(32) and a.bits > 32 and a.operator in ("sum", "mul"):
        return mul(a.operands[0], a.operands[1]) if a.operator == "mul" else _sum(((a, 1),), 32)
    if (kept := wanted & a.ones) == a.ones:
        return a
    if a.operator == "and" and isinstance(earlier := a.operands[1], int):
        return and_(a.operands[0], earlier & kept)
    if a.operator == "or" and not all(ones(each) & kept for each in a.operands):
        return or_(*(and_(each, kept) for each in a.operands))
    if a.operator == "sum":
        constant = a.numbers[0]
        known = _low_zeros(ones(sub(a, constant, a.bits)))
        if not kept & ~known:
            return constant & kept
        if not a.ones & ~kept & ~known:
            return sub(a, constant & known & ~kept, a.bits)
    return _term("and", (a, kept), 0, kept)


def and_(a: Value, b: Value) -> Value:
    if isinstance(a, int):
        return a & b if isinstance(b, int) else _masked(b, a)
    if isinstance(b, int):
        return _masked(a, b)
    return a if a is b else _term("and", _ordered(a, b), 0, a.ones & b.ones)


def or_(a: Value, b: Value) -> Value:
    if isinstance(a, int) and isinstance(b, int):
        return a | b
    a, b = _ordered(a, b)
    if a is b or b == 0:
        return a
    if isinstance(b, int) and not ones(a) & ~b:
        return b
    if isinstance(b, int) and b <= _low_zeros(ones(a)) and ones(a) <= mask(32):
        return add(a, b)
    return _term("or", (a, b), 0, ones(a) | ones(b))


def xor(a: Value, b: Value) -> Value:
    if isinstance(a, int) and isinstance(b, int):
        return a ^ b
    a, b = _ordered(a, b)
    if isinstance(b, int) and (parts := _parts(a, "xor")) and isinstance(parts[1], int):
        return xor(parts[0], parts[1] ^ b)
    return 0 if a is b else a if b == 0 else _term("xor", (a, b), 0, ones(a) | ones(b))


def population(a: Value) -> Value:
    """How many bits are set."""
    if isinstance(a, int):
        return a.bit_count()
    return _term("population", (a,), 0, mask(a.ones.bit_count().bit_length()))


def not_(condition: Value) -> Value:
    return xor(condition, 1)


def joined(join: Callable[[Item, Item], Item], items: Sequence[Item]) -> Item:
    """Like `reduce`, but by halves, which keeps a term shallow."""
    half = len(items) // 2
    return join(joined(join, items[:half]), joined(join, items[half:])) if half else items[0]


def all_of(*conditions: Value) -> Value:
    return joined(and_, (1, *conditions))


def any_of(*conditions: Value) -> Value:
    return joined(or_, (0, *conditions))


def choose(condition: Value, if_so: Value, if_not: Value) -> Value:
    bits = (ones(if_so) | ones(if_not)).bit_length()
    return xor(if_not, and_(sub(0, condition, bits), xor(if_so, if_not)))


def product_wraps(a: Value, b: Value) -> Value:
    """Of two words."""
    return not_(eq(shr(mul(a, b, 64), 32), 0))


def _is_bound(value: Value) -> bool:
    """Whether it is a known number divided by an open word."""
    parts = _parts(value, "div")
    return bool(parts) and isinstance(parts[0], int) and ones(parts[1]) <= mask(32)


def eq(a: Value, b: Value) -> Value:
    if isinstance(a, int) and isinstance(b, int):
        return int(a == b)
    a, b = _ordered(a, b)
    if isinstance(b, int) and b & ~ones(a):
        return 0
    if ones(a) == 1 and ones(b) <= 1:
        return xor(a, not_(b))
    bits = max((ones(a) | ones(b)).bit_length(), 32)
    difference = sub(a, b, bits)
    if isinstance(difference, int):
        return int(not difference)
    if difference.operator == "sum" and difference.bits == bits:
        constant = difference.numbers[0]
        rest = sub(difference, constant, bits)
        if constant & _low_zeros(ones(rest)):
            return 0
        if difference.numbers[1:] == (1,) and rest is not a:
            return eq(rest, -constant & mask(bits))
        is_pair = not constant and sorted(difference.numbers[1:]) == [1, mask(bits)]
        if is_pair and all(ones(each) <= mask(bits) for each in difference.operands):
            a, b = _ordered(*difference.operands)
    if _is_bound(a) or _is_bound(b):
        return and_(le(a, b), le(b, a))
    return _term("eq", (a, b), 0, 1)


def lt(a: Value, b: Value) -> Value:
    if isinstance(a, int) and isinstance(b, int):
        return int(a < b)
    if isinstance(b, int) and ones(a) < b:
        return 1
    if a is b or (a if isinstance(a, int) else 0) >= ones(b):
        return 0
    # Solvers cannot see that `a > MAX / b` guards a product, unless it is put as one.
    if _is_bound(a) and ones(b) <= mask(32):
        limit, divisor = _parts(a, "div")
        return lt(limit, mul(b, divisor, 64))
    if _is_bound(b) and ones(a) <= mask(32):
        limit, divisor = _parts(b, "div")
        return le(add(mul(a, divisor, 64), divisor, 64), limit)
    return _term("lt", (a, b), 0, 1)


def le(a: Value, b: Value) -> Value:
    return not_(lt(b, a))


def signed_lt(a: Value, b: Value, bits: int = 32) -> Value:
    sign = 1 << bits - 1
    return shr(a, bits - 1) if b == 0 else lt(xor(a, sign), xor(b, sign))


def sign_extended(a: Value, from_bits: int, to_bits: int) -> Value:
    sign = 1 << from_bits - 1
    return a if ones(a) < sign else sub(xor(a, sign), sign, to_bits)


def rounded_up(a: Value, power: int) -> Value:
    return and_(add(a, power - 1), mask(32) & -power)


def inside(address: Value, size: Value, start: Value, end: Value) -> Value:
    """Whether these bytes lie wholly within a span."""
    if isinstance(size, int) and isinstance(end, int):
        return and_(le(start, address), le(address, end - size)) if size <= end else 0
    if isinstance(size, int) and isinstance(start, int) and isinstance(address, int):
        return and_(int(start <= address), le(address + size, end))
    return all_of(le(start, address), le(address, end), le(size, sub(end, address)))


def meets(address: Value, size: Value, other: Value, other_size: Value) -> Value:
    """Whether two runs of bytes share one. Neither may be empty."""
    return or_(lt(sub(address, other), other_size), lt(sub(other, address), size))
