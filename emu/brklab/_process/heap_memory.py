"""The heap's side of a process: the break, the mappings, and the pages behind them."""

from brklab._allocator.source import GivenPool, LinkerRegion, OwnSbrk
from brklab._errors import BrklabError
from brklab._kernel.mappings import Mappings, Region
from brklab._kernel.segment import SIZE_CAP, Segment
from brklab._loader.guest import Guest
from brklab._machine.cpu import Machine
from brklab._machine.memory import NONE, READ_WRITE
from brklab._trace.case import DIRT, Conditions
from brklab._words import PAGE, Area, page_down, page_up

START_UP_ROOM = 16 << 20
"""What a Linux program may take before `main`, from the break and again by mmap."""
_DIRT_LIMIT = 256 << 10


def heap_span(guest: Guest, reach: int | None) -> tuple[int, int]:
    """The addresses that the heap may come to use, under any limit up to `reach`."""
    layout = guest.layout
    growth = SIZE_CAP if reach is None else min(guest.source.extent(reach) + 2 * PAGE, SIZE_CAP)
    growth += START_UP_ROOM * (guest.image.system == "linux")
    return layout.base, page_up(min(layout.start + growth, layout.ceiling))


class HeapMemory:
    """The break and the mappings of one process, under the `conditions` that it was opened with.

    If the memory is `always_there`, as a board's RAM is, moving the break maps no pages.
    """

    def __init__(
        self, guest: Guest, machine: Machine, span: tuple[int, int], mappings: Mappings
    ) -> None:
        self._layout, self._source, self._machine = guest.layout, guest.source, machine
        self.span, self.mappings = span, mappings
        self.always_there = isinstance(guest.source, OwnSbrk)
        self.mapped_end, self._dirty_end = page_up(guest.layout.start), 0
        start, end = span if self.always_there else (guest.layout.base, guest.layout.start)
        machine.memory.protect(start, end, READ_WRITE)

    def open(self, conditions: Conditions) -> None:
        """Start the break afresh."""
        layout, source = self._layout, self._source
        start = source.first_address(layout.start, conditions.offset)
        if conditions.offset and start > (last := min(layout.ceiling, layout.base + SIZE_CAP)):
            raise BrklabError(
                f"offset {conditions.offset:,} starts the break past the end of its segment; "
                f"at most {last - layout.start:,} fits"
            )
        limit = source.default_limit if conditions.limit is None else conditions.limit
        self.conditions, self.pools = conditions, self._pools(start, conditions)
        self._dirty_end = 0
        self.segment = Segment(
            data_base=layout.data_base,
            base=layout.base,
            start=start,
            top=max(start, layout.top),
            ceiling=layout.ceiling,
            limit=self.pools[-1].end - start if self.pools else limit,
            shared=conditions.segment == "shared",
            resize=self.map_up_to,
        )
        self.map_up_to(page_up(start))
        self._limit_mappings()
        if self.pools:
            self.segment.sbrk(self.segment.highest - start)

    def soil(self) -> None:
        """After `open`, fill the memory that nobody would have cleared on a board."""
        source, segment = self._source, self.segment
        if not source.board_ram:
            return
        if isinstance(source, LinkerRegion):
            self._fill(source.start, min(source.start + _DIRT_LIMIT, source.end))
        elif self.pools:
            for pool in self.pools:
                self._fill(pool.start, min(pool.start + _DIRT_LIMIT, pool.end))
        else:
            self._dirty_end = min(segment.start + _DIRT_LIMIT, segment.highest)
            there = self.span[1] if self.always_there else self.mapped_end
            self._fill(segment.start, min(there, self._dirty_end))

    def _fill(self, start: int, end: int) -> None:
        if start < end:
            self._machine.memory.write(start, bytes([DIRT]) * (end - start))

    def refuse_growth(self) -> None:
        """Until the next `open`, the guest must make do with the memory that it has."""
        self.segment.refuse_all, self.mappings.end = True, self.mappings.start

    def _pools(self, start: int, conditions: Conditions) -> tuple[Area, ...]:
        source, limit = self._source, conditions.limit
        most = source.regions if isinstance(source, GivenPool) else 1
        if not 1 <= conditions.regions <= most:
            raise BrklabError(
                f"regions {conditions.regions}: this allocator takes from 1 to {most}; "
                "an adapter's `regions` key sets the most"
            )
        if not isinstance(source, GivenPool):
            return ()
        return source.pools(start, source.limit if limit is None else limit, conditions.regions)

    def resume(self, top: int, regions: tuple[Region, ...]) -> None:
        """After `open`, take the memory that start-up took. It does not count against limits."""
        segment = self.segment
        segment.cap += top - segment.top
        segment.top = top
        self.map_up_to(page_up(top))
        self.mappings.restore(regions)
        self._limit_mappings()

    def _limit_mappings(self) -> None:
        """A guest may map as much again as its break may grow by."""
        mappings, limit, area_end = self.mappings, self.conditions.limit, self._layout.mappings[1]
        used = mappings.regions[-1].end if mappings.regions else mappings.start
        mappings.end = area_end if limit is None else min(used + page_down(limit), area_end)

    def map_up_to(self, end: int) -> None:
        """Give the guest the heap's pages up to `end`, and release the rest."""
        if self.always_there:
            return
        memory, old, self.mapped_end = self._machine.memory, self.mapped_end, end
        if end > old:
            memory.protect(old, end, READ_WRITE)
            if old < self._dirty_end:
                self._fill(old, min(end, self._dirty_end))
        elif end < old:
            memory.protect(end, old, NONE)
            memory.zero(end, old)
            self._machine.flush_tlb()

    def in_use(self) -> list[tuple[int, int]]:
        """The start and end of the break's memory, and of each mapping."""
        heap = self._layout.base, self.segment.top if self.always_there else self.mapped_end
        return [heap, *((region.start, region.end) for region in self.mappings.regions)]

    def capacity(self) -> int:
        segment, mappings = self.segment, self.mappings
        room = sum(pool.size for pool in self.pools) or segment.highest - segment.start
        return self._source.capacity(room, mappings.end - mappings.start)
