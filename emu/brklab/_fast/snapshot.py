"""The state of an allocator that is ready for its first call, and how to get back to it quickly."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from brklab._checks.traits import small_request
from brklab._fast.batch import Words
from brklab._image.go.debug import GoDebug
from brklab._machine.memory import Memory
from brklab._process.caller import Caller
from brklab._process.process import Process
from brklab._trace.case import Conditions
from brklab._words import PAGE, Area, Ranges, page_up

# A span up to this size is put back by one copy. Of a larger one only the non-zero pages are kept.
_COPY_LIMIT = 256 << 10
_STACK_BELOW = 16 * PAGE


class Bounds(NamedTuple):
    """What the host checks of a block, beyond the driver: that it keeps to one span of memory.

    The spans' `starts` and `ends` are sorted. `small` is as in `Traits`.
    """

    starts: Words
    ends: Words
    largest: tuple[int, int]
    small: int


def _bounds(process: Process) -> Bounds:
    source, segment = process.source, process.segment
    top = segment.highest if source.uses_break else segment.top
    heap = process.heap.pools or (Area(segment.start, top),)
    areas = sorted([Area(0, 0), *source.areas, *heap, Area(*process.layout.mappings)])
    starts, ends = np.array(
        [area[:2] for area in areas if area.size or not area.start], np.uint32
    ).T
    largest = max(*source.areas, *heap, Area(0, 0), key=lambda area: area.size)
    return Bounds(starts, ends, largest[:2], small_request(process.allocator))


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
        spans = process.writable_spans()
        self._each_case = [_Span(memory, start, end) for start, end in spans]
        stack = max(caller.stack_top - _STACK_BELOW, layout.stack_bottom), layout.stack_top
        others = Ranges.of_pages([stack, (scratch, scratch + PAGE)])
        self._each_batch = [_Span(memory, start, end) for start, end in others]
        self._each_batch += [_Span(memory, at, at + 4) for at in process.exclusives.rewritten]
        self.heap_end = page_up(self.top)

    def restore(self, memory: Memory) -> None:
        for span in self._each_batch + self._each_case:
            for action in span.actions(memory):
                action()

    def case_actions(self, memory: Memory) -> list[Callable[[], object]]:
        """What must be done between cases, with every look-up already made."""
        return [action for span in self._each_case for action in span.actions(memory)]


class _Span:
    def __init__(self, memory: Memory, start: int, end: int) -> None:
        self._start, self._end = start, end
        pieces = [(start, end)] if end - start <= _COPY_LIMIT else memory.used_pages(start, end)
        self._pieces = [(low, memory.read(low, high - low)) for low, high in pieces]

    def actions(self, memory: Memory) -> Iterator[Callable[[], object]]:
        if self._end - self._start > _COPY_LIMIT:
            yield partial(memory.zero, self._start, self._end)
        for address, data in self._pieces:
            yield partial(memory.view(address, len(data)).__setitem__, slice(None), data)
