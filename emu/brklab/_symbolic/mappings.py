"""Linux's anonymous mappings along one path, as `_kernel/mappings.py` has them for known sizes."""

from collections.abc import Iterator
from typing import NamedTuple

from brklab._symbolic.contents import Contents
from brklab._symbolic.path import Path
from brklab._symbolic.snapshot import Snapshot
from brklab._symbolic.terms import Value, eq, inside, le, lt, sub


class Span(NamedTuple):
    start: Value
    end: Value
    rights: int = 0


def covers(path: Path, spans: list[Span], address: Value, size: Value) -> bool:
    """Whether some bytes lie in spans that follow one another. `spans` are in order."""
    for start, end, _ in spans:
        if path.decide(le(start, address)) and path.decide(lt(address, end)):
            if path.decide(le(size, left := sub(end, address))):
                return True
            address, size = end, sub(size, left)
    return False


class Mappings:
    def __init__(self, snapshot: Snapshot, path: Path, contents: Contents) -> None:
        self._path, self._contents, self.area = path, contents, snapshot.mappings
        self.regions = [Span(*each) for each in snapshot.process.heap.mappings.regions]

    def allowing(self, right: int) -> list[Span]:
        return [region for region in self.regions if region.rights & right]

    def within(self, start: Value, end: Value) -> Iterator[Span]:
        """The parts of regions that lie in a span."""
        decide = self._path.decide
        for low, high, rights in self.regions:
            if decide(lt(low, end)) and decide(lt(start, high)):
                low = start if decide(lt(low, start)) else low
                yield Span(low, end if decide(lt(end, high)) else high, rights)

    def find(self, size: Value) -> Value | None:
        address: Value = self.area[0]
        for region in self.regions:
            if self._path.decide(le(size, sub(region.start, address))):
                break
            address = region.end
        return address if self._path.decide(inside(address, size, *self.area)) else None

    def assign(self, start: Value, end: Value, rights: int | None) -> None:
        """Give a span these rights, or unmap it."""
        for low, high, _ in self.within(start, end) if rights is None else ():
            self._contents.add("fill", low, sub(high, low), 0, self.area)
        is_empty = rights is None or self._path.decide(eq(start, end))
        middle = [] if is_empty else [Span(start, end, rights or 0)]
        self.regions = [*self.within(0, start), *middle, *self.within(end, 1 << 32)]
