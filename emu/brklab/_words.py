"""32-bit words, pages, and sets of addresses."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

PAGE = 4096
KIB, MIB = 1 << 10, 1 << 20
WORD_MAX = 0xFFFFFFFF


def page_up(value: int) -> int:
    return -(-value // PAGE) * PAGE


def page_down(value: int) -> int:
    return value - value % PAGE


def signed(word: int) -> int:
    return (word & WORD_MAX) - (word & 0x80000000) * 2


class Area(NamedTuple):
    """One piece of memory, such as a variable or a pool."""

    start: int
    end: int
    name: str = ""

    @property
    def size(self) -> int:
        return self.end - self.start


class Ranges:
    """A set of addresses. Its edges are sorted, and start and end ranges in turn."""

    def __init__(self) -> None:
        self._edges: list[int] = []

    @classmethod
    def of(cls, spans: Iterable[tuple[int, int]]) -> "Ranges":
        ranges = cls()
        for start, end in spans:
            ranges.add(start, end)
        return ranges

    @classmethod
    def of_pages(cls, spans: Iterable[tuple[int, int]]) -> "Ranges":
        """The whole pages that cover `spans`."""
        return cls.of((page_down(start), page_up(end)) for start, end in spans if start < end)

    def __bool__(self) -> bool:
        return bool(self._edges)

    def __contains__(self, address: int) -> bool:
        return bisect_right(self._edges, address) % 2 == 1

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self._edges[::2], self._edges[1::2], strict=True)

    def stretch_at(self, address: int) -> Area:
        """The range that holds an address, or the gap that does."""
        edges, index = self._edges, bisect_right(self._edges, address)
        return Area(
            edges[index - 1] if index else 0, edges[index] if index < len(edges) else 1 << 32
        )

    def _set(self, start: int, end: int, *, inside: bool) -> None:
        if start < end:
            low, high = bisect_left(self._edges, start), bisect_right(self._edges, end)
            self._edges[low:high] = [start] * (low % 2 != inside) + [end] * (high % 2 != inside)

    def add(self, start: int, end: int) -> None:
        self._set(start, end, inside=True)

    def remove(self, start: int, end: int) -> None:
        self._set(start, end, inside=False)

    def __sub__(self, other: "Ranges") -> "Ranges":
        rest = Ranges()
        rest._edges = self._edges.copy()
        for start, end in other:
            rest.remove(start, end)
        return rest
