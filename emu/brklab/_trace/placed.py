"""Blocks in address order."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import chain, islice
from typing import Generic, Protocol, TypeVar

_LONGEST_ROW = 1024


class _Extent(Protocol):
    start: int
    size: int


Item = TypeVar("Item", bound=_Extent)


class Placed(Generic[Item]):
    """Blocks that never overlap, so their order by start is also their order by end.

    They are kept in short rows, because a change to one long list would move all of it. Only a
    lone row is ever empty. A block belongs to the last row whose floor is not above it.
    """

    def __init__(self) -> None:
        self._floors = [0]
        self._rows: list[tuple[list[int], list[Item]]] = [([], [])]
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Item]:
        rows = self._rows
        return chain.from_iterable(row[1] for row in rows) if rows[1:] else iter(rows[0][1])

    def add(self, block: Item) -> bool:
        """Whether it was added, which it is unless it would overlap another."""
        start, rows = block.start, self._rows
        row = bisect_right(self._floors, start) - 1
        starts, blocks = rows[row]
        index = bisect_left(starts, start)
        if index or row:
            below = blocks[index - 1] if index else rows[row - 1][1][-1]
            if below.start + below.size > start:
                return False
        if index < len(starts):
            if starts[index] < start + block.size:
                return False
        elif row + 1 < len(rows) and rows[row + 1][0][0] < start + block.size:
            return False
        starts.insert(index, start)
        blocks.insert(index, block)
        self._count += 1
        if len(starts) > _LONGEST_ROW:
            half = _LONGEST_ROW // 2
            self._floors.insert(row + 1, starts[half])
            rows.insert(row + 1, (starts[half:], blocks[half:]))
            del starts[half:], blocks[half:]
        return True

    def remove(self, block: Item) -> None:
        row = bisect_right(self._floors, block.start) - 1
        starts, blocks = self._rows[row]
        index = bisect_left(starts, block.start)
        del starts[index], blocks[index]
        self._count -= 1
        if not starts and self._count:
            del self._rows[row], self._floors[row or 1]

    def _position(self, address: int) -> tuple[int, int]:
        row = bisect_right(self._floors, address, 1) - 1
        return row, bisect_left(self._rows[row][0], address)

    def starting_from(self, address: int) -> Iterator[Item]:
        """Lowest first."""
        first, index = self._position(address)
        for _, blocks in islice(self._rows, first, None):
            yield from map(blocks.__getitem__, range(index, len(blocks)))
            index = 0

    def starting_below(self, address: int, count: int) -> list[Item]:
        """The nearest `count`, lowest first."""
        row, index = self._position(address)
        found = self._rows[row][1][index - count if index > count else 0 : index]
        while row and len(found) < count:
            row -= 1
            found[:0] = self._rows[row][1][len(found) - count :]
        return found

    def around(self, address: int, count: int) -> list[Item]:
        """Up to `count` on each side, lowest first."""
        row, index = self._position(address)
        blocks = self._rows[row][1]
        if index >= count and (index + count <= len(blocks) or row + 1 == len(self._rows)):
            return blocks[index - count : index + count]
        return [*self.starting_below(address, count), *islice(self.starting_from(address), count)]
