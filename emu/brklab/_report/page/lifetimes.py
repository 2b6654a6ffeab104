"""Every block of a run, from the moment that it was made to the moment that it ended."""

from brklab._report.page.table import Table
from brklab._trace.blocks import Block, Blocks

_STILL_LIVE = -1


class DrawnBlock(Block, eq=False):
    """`ordinal` counts allocating calls, and `label` is the name unless it is the default."""

    moment: int = 0
    ordinal: int = 0
    label: int = 0
    row: int = 0


class Lifetimes(Blocks):
    """Live blocks that write down their comings and goings.

    A row is relative to the call that `made` the block, so most of it is zero. Only what is left
    of a block after a partial free has a `delay`, an `offset` or bytes `cut`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.table = Table("made", "delay", "age", "offset", "cut", "ordinal", "label")
        self.edges = Table("start", "end")
        self.now = 0

    def add(self, block: Block) -> None:
        assert isinstance(block, DrawnBlock)
        super().add(block)
        block.row = self.table.rows
        self.table.add(
            block.moment,
            self.now - block.moment,
            _STILL_LIVE,
            block.start - (block.made.result or 0),
            drawn_size(block.made.wanted) - block.size,
            block.ordinal,
            block.label,
        )
        self.edges.add(block.start, block.end)

    def remove(self, block: Block) -> None:
        assert isinstance(block, DrawnBlock)
        super().remove(block)
        self.table.set(block.row, "age", self.now - block.moment)


def drawn_size(wanted: int) -> int:
    """calloc's product can be far larger than the address space."""
    return min(wanted, 1 << 32)
