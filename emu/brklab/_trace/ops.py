"""The operations that a step can ask for, one row for each."""

from typing import Literal, get_args

from msgspec import Struct

Op = Literal["alloc", "reserve", "calloc", "memalign", "realloc", "free", "trim", "sbrk"]
"""The operations that call a function of the allocator."""
StepOp = Op | Literal["brk", "refuse_brk", "repeat", "steal"]
Operand = Literal["block", "size", "count", "alignment", "increment", "address", "times"]


class Operation(Struct, frozen=True):
    """One kind of step: its operands, in the order that scripts write them, and what it gives.

    A step keeps a count or an alignment as its `extra`, and any other number as its `size`.
    `zeroes` says that the block is promised to be zero. Scripts also accept the `aliases`.
    """

    operands: tuple[Operand, ...] = ()
    gives: Literal["block", "break"] | None = None
    zeroes: bool = False
    aliases: tuple[str, ...] = ()

    @property
    def takes_block(self) -> bool:
        return "block" in self.operands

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
            "address": hex(size),
        }
        return ", ".join(texts.get(operand) or format_size(size) for operand in self.operands)


OPERATIONS: dict[StepOp, Operation] = {
    "alloc": Operation(("size",), "block", aliases=("malloc", "sysalloc")),
    "reserve": Operation(("size",), "block", aliases=("sysreserve",)),
    "calloc": Operation(("count", "size"), "block", zeroes=True),
    "memalign": Operation(("alignment", "size"), "block", aliases=("aligned_alloc",)),
    "realloc": Operation(("block", "size"), "block"),
    "free": Operation(("block",), aliases=("sysfree",)),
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
