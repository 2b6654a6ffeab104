"""Every block of a run, from the moment that it was made to the moment that it ended."""

import numpy as np
from msgspec import Struct

from brklab._report.page.table import Numbers, Table
from brklab._report.page.texts import Texts
from brklab._trace.blocks import Block, Change, LiveBlocks
from brklab._trace.events import Call
from brklab._trace.ops import ALLOCATING, OPERATIONS
from brklab._trace.steps import block_name

_LARGEST_DRAWN = 1 << 32
"""calloc's product can be far larger than the address space."""
_ONLY_GIVING = frozenset(
    op for op in ALLOCATING if not (OPERATIONS[op].takes_block or OPERATIONS[op].in_pages)
)


class _Birth(Struct, gc=False):
    """The call that made a block. `ordinal` counts allocating calls; any `name` was chosen."""

    moment: int
    ordinal: int
    name: str
    size: int
    row: int


class Lifetimes:
    """A table with a row for each block. The `age` at which it ended is 0 if it never did.

    A row is relative to the call that `made` the block, so most of it is zero. Only what is left
    of a block after a partial free has a `delay`, an `offset` or bytes `cut`.

    Most blocks are routine: they are made, and then freed, and no other call uses their address
    in between. For speed, `LiveBlocks` hears of a block only when it turns out not to be.
    """

    def __init__(self, blocks: LiveBlocks, texts: Texts) -> None:
        self.table = Table("made", "delay", "age", "offset", "cut", "ordinal", "label")
        self._blocks, self._texts = blocks, texts
        self._births: dict[Block, _Birth] = {}
        self._routine: dict[int, _Birth] = {}

    def follow_routine(self, call: Call, now: int) -> bool:
        """Follow a call that was not interrupted, if it makes or frees a routine block."""
        start, blocks = call.result, self._blocks
        if call.op == "free":
            if start is None or not (birth := self._routine.pop(call.pointer, None)):
                return False
            self.table.set(birth.row, "age", now - birth.moment)
            return True
        size, ordinal = call.size * call.count, blocks.allocations
        if (
            not start
            or call.op not in _ONLY_GIVING
            or size > _LARGEST_DRAWN
            or start in self._routine
            or start in blocks.newest_at
            or blocks.frees_pages
        ):
            return False
        blocks.allocations += 1
        birth = self._routine[start] = _Birth(now, ordinal, call.name, size, self.table.rows)
        self.table.add(now, 0, 0, 0, 0, ordinal, self._label(birth) if call.name else 0)
        return True

    def apply(self, call: Call, now: int, *, interrupted: bool = False) -> Change:
        """Follow any call. One that is `interrupted` comes again when it ends."""
        for start in call.pointer, call.result or 0:
            if birth := self._routine.pop(start, None):
                # The table has all that is needed of the call that made it, so this one stands in.
                block = Block(birth.name or block_name(birth.ordinal), start, birth.size, call)
                self._blocks.add(block)
                self._births[block] = birth
        ordinal = self._blocks.allocations
        change = self._blocks.interrupt(call) if interrupted else self._blocks.apply(call)
        for block in change.ended:
            birth = self._births.pop(block)
            self.table.set(birth.row, "age", now - birth.moment)
            for part in change.left:
                if block.start <= part.start < block.end:
                    self._add(part, birth.moment, birth.ordinal, now)
        if change.new:
            self._add(change.new, now, ordinal, now)
        return change

    def edges(self, moments: Table) -> tuple[Numbers, Numbers]:
        """Where each block starts and ends."""
        made = self.table.column("made")
        starts = moments.column("result")[made] + self.table.column("offset")
        wanted = moments.column("size")[made].astype(float) * moments.column("count")[made]
        sizes = np.minimum(wanted, _LARGEST_DRAWN).astype(np.int64) - self.table.column("cut")
        return starts, starts + sizes

    def _add(self, block: Block, made: int, ordinal: int, now: int) -> None:
        birth = self._births[block] = _Birth(made, ordinal, block.name, block.size, self.table.rows)
        offset = block.start - (block.made.result or 0)
        cut = min(block.made.wanted, _LARGEST_DRAWN) - min(block.size, _LARGEST_DRAWN)
        self.table.add(made, now - made, 0, offset, cut, ordinal, self._label(birth))

    def _label(self, birth: _Birth) -> int:
        return 0 if birth.name == block_name(birth.ordinal) else self._texts.string(birth.name)
