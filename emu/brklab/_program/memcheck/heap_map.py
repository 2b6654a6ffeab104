"""Which memory is the heap's. Only there can a program's access be a misuse of it."""

from brklab._allocator.call import POOLS, Role
from brklab._allocator.source import LinkerRegion, StaticArrays
from brklab._checks.heap import HeapState
from brklab._process.process import Process
from brklab._program.c_tracer import CTracer
from brklab._program.memcheck.shadow import STRETCH, Shadow
from brklab._trace.events import Brk, Event, Grant
from brklab._words import WORD_MAX, Area, Ranges, page_up

_LONGEST_HEADER, _ROUNDING = 16, 64
_NOWHERE = Area(0, 0)


class HeapMap:
    """The heap has `owned` its declared arrays and pools, what its calls took from the kernel, and
    wherever else it put a block. The `shadow` caches which bytes are live or are not the heap's.

    `padding` has the bytes that were added to each live block. `smallest` is the size of the
    smallest pool, array or break that it has. If it `shares_memory`, the C library's malloc is not
    traced, and may take memory inside its calls.
    """

    def __init__(self, process: Process, tracer: CTracer, state: HeapState) -> None:
        self._hooks, self._state, source = tracer.hooks, state, process.source
        self._memory = process.memory
        self.shadow, self.owned, self._watched = Shadow(), Ranges(), Ranges()
        self.padding: dict[int, int] = {}
        self.smallest, self._last_stretch = state.header.capacity, _NOWHERE
        self._maps_pages = not process.heap.always_there
        malloc = process.image.function("_malloc_r", "malloc")
        traced = {entry.function.address for entry in tracer.entries}
        self.shares_memory = malloc is not None and malloc.address not in traced
        self._watch(process.layout.start, process.heap.span[1])
        self._watch(*process.layout.mappings)
        for array in source.areas if isinstance(source, StaticArrays) else ():
            self._add_pool(array.start, array.end)
        if isinstance(source, LinkerRegion) and not self.shares_memory:
            self._add_pool(source.start, source.end)
        process.listeners.append(self._follow_growth)

    def _watch(self, start: int, end: int) -> None:
        for low, high in Ranges.of([(start, end)]) - self._watched:
            self._hooks.watch(low, high)
        self._watched.add(start, end)

    def _own(self, start: int, end: int) -> None:
        self.owned.add(start, end)
        self.shadow.forget(start, end)

    def _disown(self, start: int, end: int) -> None:
        self.owned.remove(start, end)
        self._last_stretch = _NOWHERE

    def _add_pool(self, start: int, end: int) -> None:
        if start < end <= WORD_MAX:
            self._watch(start, end)
            self._own(start, end)
            self.smallest = min(self.smallest, end - start)

    def add_pools(self, values: dict[Role, int]) -> None:
        """Those that an init call is given."""
        for pool, size, end in POOLS:
            if start := values.get(pool):
                self._add_pool(start, values.get(end, start + values.get(size, 0)))

    def _follow_growth(self, event: Event) -> None:
        if type(event) is Brk:
            (start, end), grows = sorted((event.old, event.new)), event.new > event.old
        elif type(event) is Grant and event.source == "mmap":
            start, end, grows = event.start, event.start + event.size, not event.revoked
        else:
            return
        if grows and event.step and not self.shares_memory:
            self._own(start, page_up(end) if self._maps_pages else end)
        elif grows:
            self._disown(start, end)

    def give_back(self, start: int, end: int) -> None:
        """A block is about to reach the allocator, which may pass it on to the C library."""
        if self.shares_memory and not self._is_in_variable(start):
            self._disown(start, end)

    def _is_in_variable(self, address: int) -> bool:
        area = self._state.area_holding(address, address + 1)
        return bool(area and area.name)

    def block_began(self, start: int, size: int, padding: int) -> None:
        """Before the judge hears of it."""
        self.padding[start], known = padding, self._last_stretch
        if not known[0] <= start < known[1] - size - padding:
            self._own_block(start, min(start + max(size + padding, 1), WORD_MAX))
        self.shadow.allow(start, size)

    def _own_block(self, start: int, end: int) -> None:
        """Of memory that nobody declared, only a block and its header count."""
        if start not in self.owned or self.owned.stretch_at(start).end < end:
            area = self._state.area_holding(start, start + 1)
            if area and area.name:
                self.smallest = min(self.smallest, area.size)
                self._watch(area.start, area.end)
                self._own(self._header_of(start, end - start, area), min(end, area.end))
            else:
                self._watch(start, end)
                self._own(start, end)
        self._last_stretch = self.owned.stretch_at(start) if start in self.owned else _NOWHERE

    def _header_of(self, start: int, size: int, area: Area) -> int:
        """Where it starts, if the block follows another or its size stands below it.

        Otherwise the bytes below may be other fields of a structure that holds the pool.
        """
        below = self.owned.stretch_at(start - 1).start
        if start - 1 not in self.owned and area.start < below >= start - _ROUNDING:
            return below
        words = range(max(start - _LONGEST_HEADER, area.start + (start - area.start) % 4), start, 4)
        return next((at for at in words if 0 <= self._memory.word(at) - size <= _ROUNDING), start)

    def first_bad(self, address: int, end: int) -> int | None:
        """The first byte of a range that is the heap's and is in no live block.

        On the way, the shadow learns of the others.
        """
        while address < end and (address := self.shadow.first_unknown(address, end)) >= 0:
            if block := next(self._state.blocks.touching(address, address + 1), None):
                start, stop = block.start, block.end
            elif address in self.owned:
                return address
            else:
                start, stop, _ = self.owned.stretch_at(address)
            start = max(start, address - address % STRETCH)
            self.shadow.allow(start, stop - start)
            address = stop
        return None
