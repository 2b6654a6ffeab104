"""Going back and forth between states of a process, at the cost of only the pages it uses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from brklab._kernel.mappings import Region
from brklab._process.process import Process

Pages = frozenset[tuple[int, bytes]]
"""Those that differ from the pages at the start, each with its address."""


class Shared(NamedTuple):
    """All that a later call could depend on: memory, and the kernel's side of the heap."""

    pages: Pages
    top: int
    mapped_end: int
    refuse_next: bool
    regions: tuple[Region, ...]


class Checkpoints:
    """They hold memory, but no registers, and are valid only inside `kept`."""

    def __init__(self, process: Process) -> None:
        self._process, self._journal = process, dict[int, tuple[memoryview, bytes]]()
        # The lower half has no frames, but may have a second thread's variables.
        bottom, top = process.layout.stack_bottom, process.layout.stack_top
        self._stack = range((bottom + top) // 2, top)

    @contextmanager
    def kept(self) -> Iterator[None]:
        self._process.machine.use_journal(self._journal)
        try:
            yield
        finally:
            self._process.machine.use_journal(None)

    def _changed(self, *, of_stack: bool) -> Pages:
        return frozenset(
            (page, now)
            for page, (view, first) in self._journal.items()
            if (page in self._stack) is of_stack and (now := view.tobytes()) != first
        )

    def stack(self) -> Pages:
        return self._changed(of_stack=True)

    def shared(self) -> Shared:
        heap, segment = self._process.heap, self._process.segment
        kernel = segment.top, heap.mapped_end, segment.refuse_next, heap.mappings.regions
        return Shared(self._changed(of_stack=False), *kernel)

    def restore(self, shared: Shared, stack: Pages = frozenset()) -> None:
        process, pages = self._process, dict(shared.pages | stack)
        process.segment.top, process.segment.refuse_next = shared.top, shared.refuse_next
        process.heap.map_up_to(shared.mapped_end)
        process.heap.mappings.restore(shared.regions)
        process.in_own_sbrk = False
        for page, (view, first) in self._journal.items():
            view[:] = pages.get(page, first)
