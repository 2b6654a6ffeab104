"""The state of an allocator that is ready for its first call, and how to get back to it quickly."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from brklab._checks.traits import small_request
from brklab._image.go.debug import GoDebug
from brklab._machine.memory import Memory
from brklab._process.caller import Caller
from brklab._process.process import Process
from brklab._trace.case import Conditions
from brklab._words import PAGE, Area, Ranges, page_up

# A span up to this size is put back by one copy. Of a larger one only the non-zero pages are kept.
_COPY_LIMIT = 256 << 10
_STACK_BELOW = 16 * PAGE
Piece = tuple[int, int, bytes | None]
"""An address, a size, and the bytes that belong there, or None for zeros."""


class Bounds(NamedTuple):
    """What the host checks of a block, beyond the driver: that it keeps to one span of memory.

    The `spans` are sorted. `small` is as in `Traits`.
    """

    spans: list[tuple[int, int]]
    largest: tuple[int, int]
    small: int


def _bounds(process: Process) -> Bounds:
    source, segment = process.source, process.segment
    top = segment.highest if source.uses_break else segment.top
    heap = process.heap.pools or (Area(segment.start, top),)
    areas = sorted([Area(0, 0), *source.areas, *heap, Area(*process.layout.mappings)])
    spans = [area[:2] for area in areas if area.size or not area.start]
    largest = max(*source.areas, *heap, Area(0, 0), key=lambda area: area.size)
    return Bounds(spans, largest[:2], small_request(process.allocator))


class Snapshot:
    """An allocator's state after its init calls.

    It is taken with a `Caller`, so that start-up and those calls run within their budgets.
    """

    def __init__(self, caller: Caller, conditions: Conditions) -> None:
        self.start_up = caller.start(conditions)
        process = caller.process
        self.conditions, self.fixed, self.stack_top = conditions, caller.fixed, caller.stack_top
        # Only Linux's start-up leaves C anything in registers: the thread's segment.
        self.registers = process.machine.save() if process.image.system == "linux" else None
        debug = process.allocator.go and process.image.debug
        self.goroutine = debug.goroutine(process.machine) if isinstance(debug, GoDebug) else 0
        self.kernel = caller.traps.save()
        self.header, self.top = process.header(driven=True), process.segment.top
        self.bounds = _bounds(process)
        memory, layout, scratch = process.memory, process.layout, process.machine.scratch
        self.each_case = list(_pieces(memory, process.writable_spans()))
        stack = max(caller.stack_top - _STACK_BELOW, layout.stack_bottom), layout.stack_top
        others = Ranges.of_pages([stack, (scratch, scratch + PAGE)])
        words = ((at, at + 4) for at in process.exclusives.rewritten)
        self._each_batch = list(_pieces(memory, (*others, *words)))
        self.heap_end = page_up(self.top)

    def restore(self, memory: Memory) -> None:
        for address, size, data in self._each_batch + self.each_case:
            if data is None:
                memory.zero(address, address + size)
            else:
                memory.write(address, data)


def _pieces(memory: Memory, spans: Iterable[tuple[int, int]]) -> Iterator[Piece]:
    for start, end in spans:
        if is_large := end - start > _COPY_LIMIT:
            yield start, end - start, None
        for low, high in memory.used_pages(start, end) if is_large else [(start, end)]:
            yield low, high - low, memory.read(low, high - low)
