"""A session whose caller reads and writes its blocks, as a program would.

A block is filled as usual until its bytes mean something to the caller: it was promised zeros, was
written to, or came by realloc from such a block. From then on, its pages are held to a copy.
"""

from collections.abc import Iterable, Iterator

from brklab._checks.judge import Judge
from brklab._exact.fills import Fills
from brklab._exact.session import Session
from brklab._machine.memory import Memory
from brklab._trace.blocks import Block
from brklab._trace.case import Conditions
from brklab._trace.events import Emit
from brklab._words import PAGE, page_down


class Contents(Fills):
    """`zeroing` says that every new block is promised to be zero, and not only calloc's."""

    def __init__(self, memory: Memory, *, zeroing: bool) -> None:
        super().__init__(memory)
        self._zeroing = zeroing
        self._copies: dict[Block, dict[int, bytearray]] = {}
        self._last_forgotten: dict[int, bytearray] = {}

    def _copy(self, block: Block, spans: Iterable[tuple[int, int]]) -> dict[int, bytearray]:
        """The block's copy by offset, after adding the pages of `spans` that it lacked."""
        copy = self._copies.setdefault(block, {})
        for offset, length in spans:
            for page in range(page_down(offset), min(offset + length, block.size), PAGE):
                if page not in copy:
                    size = min(PAGE, block.size - page)
                    copy[page] = bytearray(self._memory.read(block.start + page, size))
        return copy

    def _pieces(self, block: Block, limit: int) -> Iterator[tuple[int, bytes]]:
        if block not in self._copies:
            yield from super()._pieces(block, limit)
        for offset, page in self._copies.get(block, {}).items():
            if offset < limit:
                yield offset, bytes(page[: limit - offset])

    def fill(self, block: Block) -> None:
        """The session forgets a reallocated block just before it fills the new one."""
        made = block.made
        inherited = self._last_forgotten if made.op == "realloc" and made.pointer else {}
        if block in self.filled or block in self._copies:
            super().fill(block)
        elif self._zeroing or made.op == "calloc" or inherited:
            self._copy(block, [*self._spans(block), *((page, PAGE) for page in inherited)])
        else:
            super().fill(block)

    def forget(self, block: Block) -> None:
        super().forget(block)
        self._last_forgotten = self._copies.pop(block, {})

    def write(self, block: Block, offset: int, data: bytes) -> None:
        end = offset + len(data)
        copy = self._copy(block, [*self.filled.get(block, ()), (offset, len(data))])
        for page in range(page_down(offset), end, PAGE):
            low, high = max(page, offset), min(page + PAGE, end)
            copy[page][low - page : high - page] = data[low - offset : high - offset]
        self._memory.write(block.start + offset, data)

    def soil(self, block: Block) -> None:
        """Fill a block that is about to be freed, so that it shows if it is reused uncleared."""
        if self._copies.pop(block, None) is not None:
            super().fill(block)


class OpenSession(Session):
    def begin(
        self, conditions: Conditions, counted: frozenset[str], sink: Emit | None = None
    ) -> Judge:
        judge = super().begin(conditions, counted, sink)
        self._fills = self.contents = Contents(self.process.memory, zeroing=judge.heap.is_arena)
        return judge
