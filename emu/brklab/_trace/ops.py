"""The operations that a step can ask for, one row for each."""

from typing import Literal, get_args

from msgspec import Struct

from brklab._words import signed

Op = Literal[
    "alloc", "reserve", "calloc", "memalign", "realloc", "free", "trim", "sbrk",
    "reserve_at", "reserve_aligned",
]  # fmt: skip
"""The operations that call a function of the allocator."""
StepOp = Op | Literal["brk", "refuse_brk", "repeat", "steal", "split"]
Operand = Literal[
    "block", "size", "count", "alignment", "hint", "offset", "increment", "address", "times"
]


class Operation(Struct, frozen=True):
    """One kind of step: its operands, in the order that scripts write them, and what it gives.

    A step keeps a count, an alignment or a hint as its `extra`, and any other number as its `size`.
    `zeroes` says that the block is promised to be zero. Scripts also accept the `aliases`. If it
    works `in_pages`, its size is one or more whole pages. An allocator that lacks it may be asked
    for the `plainer` one.
    """

    operands: tuple[Operand, ...] = ()
    gives: Literal["block", "part", "break"] | None = None
    zeroes: bool = False
    aliases: tuple[str, ...] = ()
    in_pages: bool = False
    plainer: Op | None = None

    @property
    def takes_block(self) -> bool:
        """Whether it may end the block that it is given."""
        return "block" in self.operands and self.gives != "part"

    @property
    def names_block(self) -> bool:
        return self.gives in ("block", "part")

    @property
    def roles(self) -> tuple[str, ...]:
        """The operands as adapters name them."""
        return tuple({"block": "pointer", "increment": "size"}.get(o, o) for o in self.operands)

    def written(self, block: str, size: int, extra: int) -> str:
        """The operands as a script has them."""
        texts = {
            "block": block,
            "count": format_size(extra),
            "alignment": format_size(extra),
            "hint": f"cursor{signed(extra):+}" if extra else "cursor",
            "address": hex(size),
        }
        return ", ".join(texts.get(operand) or format_size(size) for operand in self.operands)


OPERATIONS: dict[StepOp, Operation] = {
    "alloc": Operation(("size",), "block", aliases=("malloc", "sysalloc")),
    "reserve": Operation(("size",), "block", aliases=("sysreserve",), plainer="alloc"),
    "reserve_at": Operation(("hint", "size"), "block", plainer="reserve"),
    "reserve_aligned": Operation(
        ("size", "alignment"),
        "block",
        aliases=("sysreservealigned",),
        in_pages=True,
        plainer="reserve",
    ),
    "calloc": Operation(("count", "size"), "block", zeroes=True),
    "memalign": Operation(("alignment", "size"), "block"),
    "realloc": Operation(("block", "size"), "block"),
    "free": Operation(("block",), aliases=("sysfree",)),
    "split": Operation(("block", "offset"), "part", in_pages=True),
    "trim": Operation(),
    "sbrk": Operation(("increment",), "break"),
    "brk": Operation(("address",), aliases=("brk_",)),
    "refuse_brk": Operation(),
    "steal": Operation(("size",)),
    "repeat": Operation(("times",)),
}
CALLS: tuple[Op, ...] = get_args(Op)
ALLOCATING = frozenset(op for op, operation in OPERATIONS.items() if operation.gives == "block")


def format_size(size: int) -> str:
    return str(size) if abs(size) < 1 << 30 else hex(size)
