"""A process as it stands before the call, which every path starts from and none changes."""

from bisect import bisect_right
from functools import cache

import numpy as np
from numpy.typing import NDArray

from brklab._allocator.source import LinuxBreak, ModelSbrk
from brklab._checks.heap import HeapState
from brklab._machine.memory import READ, WRITE, BadAddress
from brklab._process.caller import Caller
from brklab._process.guards import guard_zones
from brklab._trace.blocks import Block
from brklab._trace.case import FILL_BYTES
from brklab._words import MIB, PAGE, Ranges, page_up

Bounds = tuple[int, int]
ANYWHERE: Bounds = 0, 1 << 32
_WINDOW = 32 * MIB


class Snapshot:
    """`heap` is the judge's view, and `old` the block that the call is given.

    Memory is `fixed` if no call can take it away. The rest lies in the span of the `moving` break,
    or in the area for `mappings`.
    """

    def __init__(
        self, caller: Caller, heap: HeapState, counted: frozenset[str], old: Block | None
    ) -> None:
        self.caller, self.heap, self.counted, self.old = caller, heap, counted, old
        self.process = process = caller.process
        self.moving = (0, 0) if process.heap.always_there else process.heap.span
        self.mappings = process.heap.mappings.start, process.heap.mappings.end
        self.fixed = {right: self._fixed(right) for right in (READ, WRITE)}
        watches = "stray-write" in counted
        self.guards = guard_zones(process, process.heap.conditions) if watches else []
        self.guards_break = watches and isinstance(process.source, ModelSbrk | LinuxBreak)
        self._gaps = {right: self._clear_spans(right) for right in (READ, WRITE)}
        self._edges = cache(self._find_edges)

    def _fixed(self, right: int) -> Ranges:
        memory, found = self.process.memory, Ranges()
        reserved = Ranges.of_pages((each.start, each.end) for each in memory.reservations)
        for start, end in reserved - Ranges.of_pages([self.moving, self.process.layout.mappings]):
            allowed = (
                np.frombuffer(memory.permissions, np.uint8)[start // PAGE : end // PAGE] & right
            )
            edges = np.flatnonzero(np.diff(allowed, prepend=0, append=0)) * PAGE + start
            for low, high in edges.reshape(-1, 2).tolist():
                found.add(low, high)
        return found

    def extent(self, block: Block) -> int:
        """The bytes that are its owner's."""
        return block.size if self.heap.is_arena else block.room

    def _clear_spans(self, right: int) -> list[Bounds]:
        avoided = Ranges()
        for block in self.heap.blocks.placed:
            if block is not self.old:
                avoided.add(block.start, block.start + self.extent(block))
        for start, end, _ in self.guards if right == WRITE else ():
            avoided.add(start, end)
        parts = self.fixed[right], Ranges.of_pages([self.moving]), Ranges.of_pages([self.mappings])
        return sorted(span for part in parts for span in part - avoided)

    def gap_at(self, address: int, size: int, right: int) -> Bounds | None:
        """The span around an access in which it harms nothing, if the memory is there."""
        gaps = self._gaps[right]
        index = bisect_right(gaps, (address, 1 << 32)) - 1
        return gaps[index] if index >= 0 and address + size <= gaps[index][1] else None

    def read(self, address: int, size: int) -> int:
        try:
            return int.from_bytes(self.process.memory.read(address, size), "little")
        except BadAddress:
            return 0

    def run_at(self, address: int, size: int) -> tuple[Bounds, bool]:
        """The span of equal values around one, for addresses that are multiples of `size`.

        Also says whether these are a program's old data. They differ, but all count as one run.
        """
        try:
            start, end, _, _ = self.process.memory.holding(address, size)
        except BadAddress:
            return (address, address + size), False
        heap = self.process.heap
        for unused in (self.moving[1] and heap.mapped_end, self.moving[1]), self._unmapped():
            if unused[0] <= address < unused[1]:
                return unused, False
            start = max(start, unused[1]) if unused[1] <= address else start
            end = min(end, unused[0]) if address < unused[0] else end
        window = address - address % _WINDOW
        edges = self._edges(max(start, window), min(end, window + _WINDOW), size)
        above = int(np.searchsorted(edges, address, "right"))
        is_data = all(byte in FILL_BYTES for byte in self.process.memory.read(address, size))
        return (int(edges[above - 1]), int(edges[above])), is_data

    def _unmapped(self) -> Bounds:
        regions, (start, end) = self.process.heap.mappings.regions, self.mappings
        return regions[-1].end if regions else start, page_up(end)

    def _find_edges(self, start: int, end: int, size: int) -> NDArray[np.int64]:
        content = np.frombuffer(self.process.memory.view(start, end - start), np.uint8)
        values = content.view(f"<u{size}")
        changes = np.flatnonzero(values[1:] != values[:-1]) + 1

        def is_data(indices: NDArray[np.intp]) -> NDArray[np.bool_]:
            return np.asarray(np.isin(content.reshape(-1, size)[indices], FILL_BYTES).all(axis=1))

        changes = changes[~(is_data(changes) & is_data(changes - 1))]
        return np.concatenate(([start], start + changes * size, [end]))
