"""The bytes that brklab writes into blocks, as a program would, and reads back."""

import hashlib
from collections.abc import Iterator

from brklab._machine.memory import Memory
from brklab._trace.blocks import Block
from brklab._words import PAGE, page_up

WHOLE_LIMIT = 64 << 10
_SAMPLES, _SAMPLE = 16, 64
# Filling makes the host commit pages. Past this many bytes of them, few blocks are filled.
_BUDGET, _PAST_BUDGET_EVERY = 48 << 20, 64
_PERIOD = 251
# No byte is zero, no word points into a stack or a heap, and a copy to the wrong offset shows.
_PATTERN = bytes(
    0xA1 + byte % 24 for byte in hashlib.shake_128(b"fill").digest(WHOLE_LIMIT + _PERIOD)
)


def _committed(block: Block, spans: tuple[tuple[int, int], ...]) -> int:
    """A span that starts a page pays for all of it."""
    return sum(size if (block.start + offset) % PAGE else page_up(size) for offset, size in spans)


class Fills:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self.filled: dict[Block, tuple[tuple[int, int], ...]] = {}
        self._bytes = 0

    def _spans(self, block: Block) -> tuple[tuple[int, int], ...]:
        """Offsets and lengths: all of a small block, or the ends and a few pages of a large one."""
        size = block.size
        if self._bytes > _BUDGET:
            return () if block.made.step % _PAST_BUDGET_EVERY else ((0, min(size, PAGE)),)
        if size <= WHOLE_LIMIT:
            return ((0, size),)
        pages = size // PAGE - 2
        inner = {(1 + pages * index // _SAMPLES) * PAGE for index in range(_SAMPLES)}
        return (0, PAGE), *((offset, _SAMPLE) for offset in sorted(inner)), (size - PAGE, PAGE)

    def _pieces(self, block: Block, limit: int) -> Iterator[tuple[int, bytes]]:
        for offset, length in self.filled.get(block, ()):
            if offset < limit:
                first = (block.made.step * 37 + offset) % _PERIOD
                yield offset, _PATTERN[first : first + min(length, limit - offset)]

    def fill(self, block: Block) -> None:
        if block not in self.filled:
            self.filled[block] = self._spans(block)
            self._bytes += _committed(block, self.filled[block])
        for offset, piece in self._pieces(block, block.size):
            self._memory.write(block.start + offset, piece)

    def forget(self, block: Block) -> None:
        self._bytes -= _committed(block, self.filled.pop(block, ()))

    def first_change(self, block: Block, start: int, limit: int) -> int | None:
        """Where the block's first `limit` bytes, now expected at `start`, differ from its fill."""
        for offset, piece in self._pieces(block, limit):
            found = self._memory.read(start + offset, len(piece))
            if found != piece:
                pairs = enumerate(zip(found, piece, strict=True))
                return start + offset + next(index for index, (a, b) in pairs if a != b)
        return None
