"""Every block of a run, from the moment that it was made to the moment that it ended."""

from typing import NamedTuple

from brklab._report.page.table import Table
from brklab._report.page.texts import Texts
from brklab._trace.blocks import Block, Change, LiveBlocks
from brklab._trace.events import Call
from brklab._trace.steps import block_name

_STILL_LIVE = -1


class _Birth(NamedTuple):
    """The call that made a block. `ordinal` counts allocating calls; `label` is a chosen name."""

    moment: int
    ordinal: int
    label: int


class Lifetimes:
    """A table with a row for each block.

    A row is relative to the call that `made` the block, so most of it is zero. Only what is left
    of a block after a partial free has a `delay`, an `offset` or bytes `cut`.
    """

    def __init__(self, blocks: LiveBlocks, texts: Texts) -> None:
        self.table = Table("made", "delay", "age", "offset", "cut", "ordinal", "label")
        self.edges = Table("start", "end")
        self._blocks, self._texts = blocks, texts
        self._rows: dict[Block, tuple[int, _Birth]] = {}

    def apply(self, call: Call, now: int, *, interrupted: bool = False) -> Change:
        """A call that is `interrupted` comes again when it ends."""
        ordinal = self._blocks.allocations
        change = self._blocks.interrupt(call) if interrupted else self._blocks.apply(call)
        for block in change.ended:
            row, birth = self._rows.pop(block)
            self.table.set(row, "age", now - birth.moment)
            for part in change.left:
                if block.start <= part.start < block.end:
                    self._add(part, birth, now)
        if new := change.new:
            label = 0 if new.name == block_name(ordinal) else self._texts.string(new.name)
            self._add(new, _Birth(now, ordinal, label), now)
        return change

    def _add(self, block: Block, birth: _Birth, now: int) -> None:
        self._rows[block], size = (self.table.rows, birth), _drawn_size(block.size)
        self.table.add(
            birth.moment,
            now - birth.moment,
            _STILL_LIVE,
            block.start - (block.made.result or 0),
            _drawn_size(block.made.wanted) - size,
            birth.ordinal,
            birth.label,
        )
        self.edges.add(block.start, block.start + size)


def _drawn_size(wanted: int) -> int:
    """calloc's product can be far larger than the address space."""
    return min(wanted, 1 << 32)
