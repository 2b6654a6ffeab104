"""Anonymous memory as mmap gives it: page-aligned regions, first fit, in one reserved area.

Pages outside every region are zero and inaccessible, so to map is only to change permissions.
"""

from collections.abc import Callable
from typing import NamedTuple

from brklab._machine.cpu import Machine
from brklab._machine.memory import NONE

REGION_LIMIT = 4096
_CHUNK = 1 << 16


class Region(NamedTuple):
    start: int
    end: int
    rights: int


class Mappings:
    """Regions lie from `start` to `end`, which is moved to set a limit.

    `changed` is told the start and size of what was mapped, or if its flag is set, unmapped.
    """

    def __init__(
        self, machine: Machine, start: int, changed: Callable[[int, int, bool], None]
    ) -> None:
        self._machine, self._memory, self._changed = machine, machine.memory, changed
        self.start = self.end = start
        self.regions: tuple[Region, ...] = ()

    def within(self, start: int, end: int) -> list[Region]:
        """The parts of regions that lie in a span."""
        return [
            Region(max(low, start), min(high, end), rights)
            for low, high, rights in self.regions
            if low < end and start < high
        ]

    def covers(self, start: int, end: int) -> bool:
        return sum(high - low for low, high, _ in self.within(start, end)) == end - start

    def is_free(self, start: int, end: int) -> bool:
        return self.start <= start and end <= self.end and not self.within(start, end)

    def find(self, size: int) -> int | None:
        address = self.start
        for region in self.regions:
            if address + size <= region.start:
                break
            address = region.end
        fits = address + size <= self.end and len(self.regions) < REGION_LIMIT
        return address if fits else None

    def map(self, start: int, end: int, rights: int) -> None:
        self.unmap(start, end)
        self._assign(start, end, rights)
        self._changed(start, end - start, False)

    def protect(self, start: int, end: int, rights: int) -> None:
        self._assign(start, end, rights)
        self._machine.flush_tlb()

    def unmap(self, start: int, end: int) -> None:
        for low, high, _ in self.within(start, end):
            self._memory.zero(low, high)
            self._assign(low, high, None)
            self._machine.flush_tlb()
            self._changed(low, high - low, True)

    def move(self, start: int, end: int, destination: int) -> None:
        """Pages that are still zero are not copied, so that they cost the host nothing."""
        memory, address = self._memory, start
        while (found := memory.first_nonzero(address, end)) is not None:
            address = min(found + _CHUNK, end)
            memory.write(destination + found - start, memory.read(found, address - found))
        self.unmap(start, end)

    def restore(self, regions: tuple[Region, ...]) -> None:
        """Have just these regions, all zero if anything had changed. Nobody is told."""
        if regions == self.regions:
            return
        for start, end, _ in self.regions:
            self._memory.zero(start, end)
            self._memory.protect(start, end, NONE)
        for region in regions:
            self._memory.protect(*region)
        self.regions = regions
        self._machine.flush_tlb()

    def _assign(self, start: int, end: int, rights: int | None) -> None:
        """Give a span these rights, or none at all, joining it to neighbours that have the same."""
        below, above = self.within(0, start), self.within(end, 1 << 32)
        self._memory.protect(start, end, rights or NONE)
        if rights is not None:
            if below and below[-1][1:] == (start, rights):
                start = below.pop().start
            if above and above[0][::2] == (end, rights):
                end = above.pop(0).end
            below.append(Region(start, end, rights))
        self.regions = (*below, *above)
