"""The live blocks of one run, by address."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from brklab._trace.events import Call


class Block(Struct, eq=False):
    """A block that is not `placed` owns no bytes: it is empty, or a fault put it where it is."""

    name: str
    start: int
    size: int
    made: Call
    placed: bool = False

    @property
    def end(self) -> int:
        return self.start + self.size


class Blocks:
    """Placed blocks never overlap, so their order by start is also their order by end."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self.placed: list[Block] = []
        self._at: dict[int, list[Block]] = {}
        self.bytes = 0

    def __bool__(self) -> bool:
        return bool(self._at)

    def add(self, block: Block) -> None:
        self._at.setdefault(block.start, []).append(block)
        if block.placed:
            index = bisect_left(self._starts, block.start)
            self._starts.insert(index, block.start)
            self.placed.insert(index, block)
            self.bytes += block.size

    def remove(self, block: Block) -> None:
        sharers = self._at[block.start]
        sharers.remove(block)
        if not sharers:
            del self._at[block.start]
        if block.placed:
            index = bisect_left(self._starts, block.start)
            del self._starts[index], self.placed[index]
            self.bytes -= block.size

    def cut(self, block: Block, start: int, end: int) -> None:
        """Take a range out of a block. What lies on either side of it stays live."""
        self.remove(block)
        for low, high in (block.start, start), (end, block.end):
            if low < high:
                self.add(replace(block, start=low, size=high - low))

    def at(self, start: int, name: str = "") -> Block | None:
        """The block that starts here; `name` tells apart several that a fault put there."""
        sharers = self._at.get(start)
        if not sharers:
            return None
        return next((block for block in reversed(sharers) if block.name == name), sharers[-1])

    def touching(self, start: int, end: int) -> Iterator[Block]:
        """Placed blocks with a byte in the range, lowest first."""
        placed = self.placed
        index = max(bisect_right(self._starts, start) - 1, 0)
        while index < len(placed) and placed[index].start < end:
            if placed[index].end > start:
                yield placed[index]
            index += 1

    def around(self, address: int, count: int) -> list[Block]:
        """Up to `count` placed blocks on each side of an address."""
        index = bisect_left(self._starts, address)
        return self.placed[max(index - count, 0) : index + count]
