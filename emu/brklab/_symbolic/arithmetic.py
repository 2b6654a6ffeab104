"""What p-code's operations compute. Each takes the bits of its first input and of its result."""

from collections.abc import Callable
from functools import reduce

from brklab._symbolic.path import Path
from brklab._symbolic.terms import (
    Value,
    add,
    and_,
    div,
    eq,
    le,
    lt,
    mask,
    mul,
    not_,
    or_,
    population,
    rem,
    shl,
    shr,
    sign_extended,
    signed_lt,
    sub,
    xor,
)


def leading_zeros(a: Value, bits: int = 32) -> Value:
    if isinstance(a, int):
        return bits - a.bit_length()
    return reduce(add, (lt(a, 1 << bit) for bit in range(bits)))


def _signed_shift(a: Value, b: Value, bits: int) -> Value:
    fill = sub(0, shr(a, bits - 1), bits)
    return xor(shr(xor(a, fill), b), fill)


def _signed_carry(a: Value, b: Value, bits: int) -> Value:
    total = add(a, b, bits)
    return shr(and_(xor(a, total), xor(b, total)), bits - 1)


def _signed_borrow(a: Value, b: Value, bits: int) -> Value:
    return shr(and_(xor(a, b), xor(a, sub(a, b, bits))), bits - 1)


def divide(path: Path, a: Value, b: Value, bits: int, *, signed: bool) -> tuple[Value, Value]:
    """The quotient and the remainder. A zero divisor has a path of its own, and acts as on ARM."""
    if path.decide(eq(b, 0)):
        return 0, a
    a_is_negative, b_is_negative = (signed and path.decide(shr(v, bits - 1)) for v in (a, b))

    def negated(value: Value, if_so: bool) -> Value:
        return sub(0, value, bits) if if_so else value

    a, b = negated(a, a_is_negative), negated(b, b_is_negative)
    return negated(div(a, b), a_is_negative != b_is_negative), negated(rem(a, b), a_is_negative)


UNARY: dict[str, Callable[[Value, int, int], Value]] = {
    "COPY": lambda a, *_: a,
    "INT_ZEXT": lambda a, *_: a,
    "INT_SEXT": sign_extended,
    "INT_NEGATE": lambda a, bits, _: sub(mask(bits), a, bits),
    "INT_2COMP": lambda a, bits, _: sub(0, a, bits),
    "BOOL_NEGATE": lambda a, *_: eq(a, 0),
    "LZCOUNT": lambda a, bits, _: leading_zeros(a, bits),
    "POPCOUNT": lambda a, *_: population(a),
}
BINARY: dict[str, Callable[[Value, Value, int, int], Value]] = {
    "INT_ADD": lambda a, b, bits, _: add(a, b, bits),
    "INT_SUB": lambda a, b, bits, _: sub(a, b, bits),
    "INT_MULT": lambda a, b, bits, _: mul(a, b, bits),
    "INT_LEFT": lambda a, b, bits, _: shl(a, b, bits),
    "INT_RIGHT": lambda a, b, *_: shr(a, b),
    "INT_SRIGHT": lambda a, b, bits, _: _signed_shift(a, b, bits),
    "INT_EQUAL": lambda a, b, *_: eq(a, b),
    "INT_NOTEQUAL": lambda a, b, *_: not_(eq(a, b)),
    "INT_LESS": lambda a, b, *_: lt(a, b),
    "INT_LESSEQUAL": lambda a, b, *_: le(a, b),
    "INT_SLESS": lambda a, b, bits, _: signed_lt(a, b, bits),
    "INT_SLESSEQUAL": lambda a, b, bits, _: not_(signed_lt(b, a, bits)),
    "INT_CARRY": lambda a, b, bits, _: lt(sub(mask(bits), b, bits), a),
    "INT_SCARRY": lambda a, b, bits, _: _signed_carry(a, b, bits),
    "INT_SBORROW": lambda a, b, bits, _: _signed_borrow(a, b, bits),
    "SUBPIECE": lambda a, b, _, bits: and_(shr(a, mul(b, 8)), mask(bits)),
    "PIECE": lambda a, b, high, bits: or_(shl(a, bits - high, bits), b),
    **dict.fromkeys(("INT_AND", "BOOL_AND"), lambda a, b, *_: and_(a, b)),
    **dict.fromkeys(("INT_OR", "BOOL_OR"), lambda a, b, *_: or_(a, b)),
    **dict.fromkeys(("INT_XOR", "BOOL_XOR"), lambda a, b, *_: xor(a, b)),
}
DIVISIONS = {
    "INT_DIV": (False, 0),
    "INT_REM": (False, 1),
    "INT_SDIV": (True, 0),
    "INT_SREM": (True, 1),
}
"""Whether each is signed, and which result of `divide` it gives."""
