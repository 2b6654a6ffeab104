"""However a term is simplified, it has the value of the plain calculation, for the solver too."""

from types import SimpleNamespace

from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from brklab._symbolic import terms
from brklab._symbolic.effort import Effort
from brklab._symbolic.path import Evaluator, Inputs
from brklab._symbolic.solver import Solver
from brklab._words import WORD_MAX, signed

BITS = (WORD_MAX, WORD_MAX, 0xFFF8, 31)
PAIRS = {
    "add": (terms.add, lambda a, b: a + b),
    "sub": (terms.sub, lambda a, b: a - b),
    "mul": (terms.mul, lambda a, b: a * b),
    "div": (terms.div, lambda a, b: a // b),
    "rem": (terms.rem, lambda a, b: a % b),
    "and": (terms.and_, lambda a, b: a & b),
    "or": (terms.or_, lambda a, b: a | b),
    "xor": (terms.xor, lambda a, b: a ^ b),
    "shl": (terms.shl, lambda a, b: a << min(b, 32)),
    "shr": (terms.shr, lambda a, b: a >> b),
    "eq": (terms.eq, lambda a, b: a == b),
    "lt": (terms.lt, lambda a, b: a < b),
    "le": (terms.le, lambda a, b: a <= b),
    "signed_lt": (terms.signed_lt, lambda a, b: signed(a) < signed(b)),
    "wraps": (terms.product_wraps, lambda a, b: a * b > WORD_MAX),
    "byte_sum": (lambda a, b: terms.add(a, b, 8), lambda a, b: a + b & 255),
    "carry": (lambda a, b: terms.shr(terms.add(a, b, 64), 32), lambda a, b: a + b >> 32),
    "low": (lambda a, b: terms.and_(terms.mul(a, b, 64), WORD_MAX), lambda a, b: a * b),
    "extend": (
        lambda a, _: terms.sign_extended(terms.and_(a, 255), 8, 32),
        lambda a, _: (a & 127) - (a & 128),
    ),
    "population": (lambda a, _: terms.population(a), lambda a, _: a.bit_count()),
    "larger": (lambda a, b: terms.choose(terms.lt(a, b), b, a), max),
    "inside": (lambda a, b: terms.inside(a, 4, 8, b), lambda a, b: 8 <= a <= b - 4),
    "fits": (lambda a, b: terms.inside(8, a, 1, b), lambda a, b: 8 + a <= b),
}
EDGES = [0, 1, 2, 3, 4, 7, 8, 255, 4095, 1 << 31, *(-n & WORD_MAX for n in (1, 2, 4, 8, 4096))]
words = st.sampled_from(EDGES) | st.integers(0, WORD_MAX)
leaves = words | st.sampled_from("wxyz") | st.sampled_from("wx")
trees = st.recursive(
    leaves, lambda inner: st.tuples(st.sampled_from(list(PAIRS)), inner, inner), max_leaves=7
)
witnesses = st.tuples(*[words] * len(BITS)).map(lambda w: tuple(map(int.__and__, w, BITS)))


def both(tree, inputs, witness):
    """The term, and the plain value. Every part of it is checked on the way."""
    if not isinstance(tree, tuple):
        index = "wxyz".index(tree) if isinstance(tree, str) else None
        return (tree, tree) if index is None else (inputs[index], witness[index])
    name, (a, plain_a), (b, plain_b) = tree[0], *(both(t, inputs, witness) for t in tree[1:])
    assume(plain_b or name not in ("div", "rem"))
    term, plain = PAIRS[name][0](a, b), PAIRS[name][1](plain_a, plain_b) & WORD_MAX
    assert Evaluator(witness, None).value(term) == plain
    assert not plain & ~terms.ones(term)
    return term, plain


def new_inputs():
    table = {}
    return [terms.new_input(table, index, bits) for index, bits in enumerate(BITS)]


@settings(max_examples=1500)
@given(trees, witnesses)
@example(("lt", ("div", WORD_MAX, "w"), "x"), (65536, 65536, 0, 0))
@example(("lt", "x", ("div", WORD_MAX, "w")), (65536, 65535, 0, 0))
@example(("eq", ("sub", "x", ("div", WORD_MAX, "w")), 0), (65536, 65535, 0, 0))
@example(("and", ("or", ("add", "y", 8), 1), WORD_MAX - 3), (0, 0, 0xFFF8, 0))
@example(("rem", "w", ("shl", 1, "z")), (WORD_MAX, 0, 0, 31))
def test_simplifying_keeps_the_value(tree, witness):
    both(tree, new_inputs(), witness)


@settings(max_examples=200)
@given(trees, witnesses)
def test_the_solver_gives_a_term_no_other_value(tree, witness):
    inputs = new_inputs()
    term, plain = both(tree, inputs, witness)
    assume(isinstance(agrees := terms.eq(term, plain), terms.Term))
    solver = Solver(Inputs(inputs, [], witness), SimpleNamespace(read=None), Effort(1e6))
    pinned = [terms.eq(*pair) for pair in zip(inputs, witness, strict=True)]
    assert not list(solver.exits(pinned, [agrees]))
    assert [found for _, found in solver.exits(pinned, [terms.not_(agrees)])] == [witness]


def test_the_distance_between_two_parts_of_a_block_is_known():
    size = terms.rounded_up(new_inputs()[0], 8)
    header = terms.and_(terms.or_(terms.add(size, 8), 1), WORD_MAX - 3)
    assert terms.sub(terms.add(0x1000, header), terms.add(size, 0x1004)) == 4
