"""Other forms of an operation: the further entry points of C, and C++'s operators.

A form only chooses the function to call. The rules go by the operation that it belongs to.
"""

from collections.abc import Iterator
from itertools import product

from brklab._trace.ops import OPERATIONS, Op, Operand, Operation, StepOp

ENDINGS = "", "_sized", "_nothrow"
"""The ways in which C++ may delete any one block."""


class Form(Operation, frozen=True, kw_only=True):
    """A C++ operator has a mangled `symbol`, and `arguments` as an adapter would write them.

    If it `throws`, it must never return NULL. An allocator that lacks it may be asked for its
    `fallback`, which is another form or, if empty, the operation's own function.
    """

    op: Op
    symbol: str = ""
    arguments: tuple[str, ...] = ()
    throws: bool = False
    fallback: str | None = None


def _operators() -> Iterator[tuple[str, Form]]:
    for array, aligned, ending in product(("", "_array"), ("", "_aligned"), ENDINGS):
        sized, nothrow = ending == "_sized", ending == "_nothrow"
        tags = "St11align_val_t" * bool(aligned) + "RKSt9nothrow_t" * nothrow
        more = ("alignment",) * bool(aligned) + ("scratch",) * nothrow
        # C++ passes a delete that is not replaced on to a plainer one, but keeps its alignment.
        fallback = f"delete{array * bool(ending)}{aligned}" if array or ending else None
        yield (
            f"delete{array}{aligned}{ending}",
            Form(
                ("block",),
                op="free",
                symbol=f"_Zd{'a' if array else 'l'}Pv{'j' * sized}{tags}",
                arguments=("pointer", *["size"] * sized, *more),
                fallback=fallback,
            ),
        )
        operands: tuple[Operand, ...] = ("size", "alignment") if aligned else ("size",)
        if not sized:
            yield (
                f"new{array}{aligned}{ending}",
                Form(
                    operands,
                    "block",
                    op="memalign" if aligned else "alloc",
                    symbol=f"_Zn{'a' if array else 'w'}j{tags}",
                    arguments=("size", *more),
                    throws=not nothrow,
                    fallback="",
                ),
            )


FORMS: dict[str, Form] = {
    "aligned_alloc": Form(("alignment", "size"), "block", op="memalign", fallback=""),
    "posix_memalign": Form(("alignment", "size"), "block", op="memalign", fallback=""),
    "reallocarray": Form(("block", "count", "size"), "block", op="realloc"),
    **dict(_operators()),
}
OPERATORS = {form.symbol: name for name, form in FORMS.items() if form.symbol}
"""The name of each C++ form, by its symbol."""


def operation_of(op: StepOp, form: str) -> Operation:
    return FORMS.get(form) or OPERATIONS[op]


def is_new(form: str) -> bool:
    return form.startswith("new")


def throws(form: str) -> bool:
    return form in FORMS and FORMS[form].throws


def release_of(maker: str, wish: str = "") -> str:
    """The form that may free a block which the form `maker` gave, with the ending of `wish`."""
    if not is_new(maker):
        return ""
    ending = max((each for each in ENDINGS if wish.endswith(each)), key=len)
    return f"delete{maker.removeprefix('new').removesuffix('_nothrow')}{ending}"
