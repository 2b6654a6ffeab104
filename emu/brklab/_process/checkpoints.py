"""Going back and forth between states of one process, at the cost of only the pages that it uses."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from brklab._kernel.mappings import Region
from brklab._process.process import Process


class Checkpoint(NamedTuple):
    """The `pages` that differ from those at the start, and the kernel's side of the heap."""

    pages: dict[int, bytes]
    top: int
    mapped_end: int
    refuse_next: bool
    regions: tuple[Region, ...]


class Checkpoints:
    """They hold memory, but no registers, and are valid only inside `kept`."""

    def __init__(self, process: Process) -> None:
        self._process, self._journal = process, dict[int, tuple[memoryview, bytes]]()
        self._stack = range(process.layout.stack_bottom, process.layout.stack_top)

    @contextmanager
    def kept(self) -> Iterator[None]:
        self._process.memory.journal = self._journal
        self._process.machine.flush_tlb()  # a page is copied when the CPU first looks it up
        try:
            yield
        finally:
            self._process.memory.journal = None

    def take(self) -> Checkpoint:
        heap, segment = self._process.heap, self._process.segment
        pages = {
            page: now
            for page, (view, first) in self._journal.items()
            if (now := view.tobytes()) != first
        }
        regions = heap.mappings.regions
        return Checkpoint(pages, segment.top, heap.mapped_end, segment.refuse_next, regions)

    def shared_state(self) -> Hashable:
        """All that later calls could depend on, which leaves out the stacks."""
        pages, *kernel = self.take()
        return frozenset(each for each in pages.items() if each[0] not in self._stack), *kernel

    def restore(self, checkpoint: Checkpoint) -> None:
        process, pages = self._process, checkpoint.pages
        process.segment.top, process.segment.refuse_next = checkpoint.top, checkpoint.refuse_next
        process.heap.map_up_to(checkpoint.mapped_end)
        process.heap.mappings.restore(checkpoint.regions)
        process.in_own_sbrk = False
        for page, (view, first) in self._journal.items():
            view[:] = pages.get(page, first)
