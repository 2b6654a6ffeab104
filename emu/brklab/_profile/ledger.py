"""What each allocator call does to a heap profile.

A block is counted at the size that was asked for, and belongs to the call that made it. A realloc
frees one block and makes another. A call that fails, or frees a stranger, changes nothing.
"""

from collections.abc import Iterator
from typing import NamedTuple

from brklab._profile.counts import Counts
from brklab._trace.blocks import Block, Blocks
from brklab._trace.events import ALLOCATING, Call, Header, Stack
from brklab._words import page_up

_FRONTS = frozenset({"malloc", "calloc", "realloc", "free", "memalign"})
"""Where these are callers, as in newlib, they only pass the request on."""


class Change(NamedTuple):
    """`call` adds `counts` to the record of the block that `made` gave."""

    call: Call
    made: Call
    counts: Counts

    @property
    def allocates(self) -> bool:
        return bool(self.counts.alloc_objects)


def stack_of(call: Call) -> Stack:
    """Where a call is charged: to its callers, or to itself if brklab made it."""
    stack = call.stack
    while len(stack) > 1 and stack[0].function in _FRONTS:
        stack = stack[1:]
    return stack or (call.entry,)


class Ledger:
    def __init__(self, header: Header) -> None:
        self.frees_parts = header.contract == "go"
        self._blocks = Blocks()
        self._bytes_left: dict[int, int] = {}

    def changes(self, call: Call) -> Iterator[Change]:
        if call.result is None:
            return
        resized = call.op == "realloc" and (call.result or not call.size)
        if call.pointer and (call.op == "free" or resized):
            yield from self._free(call)
        if call.op in ALLOCATING and call.result:
            start, size = call.result, call.wanted
            apart = self.frees_parts and not any(self._blocks.touching(start, start + size))
            self._blocks.add(Block("", start, size, call, placed=apart and size > 0))
            yield Change(call, call, Counts(1, size, 1, size))

    def _free(self, call: Call) -> Iterator[Change]:
        block = self._blocks.at(call.pointer)
        if block and not block.placed:
            self._blocks.remove(block)
            yield Change(call, block.made, Counts(-1, -block.size))
        else:
            yield from self._free_pages(call, call.pointer, call.pointer + page_up(call.size))

    def _free_pages(self, call: Call, start: int, end: int) -> Iterator[Change]:
        """Go may free any pages of its blocks. A block is in use while any of it is left."""
        for block in list(self._blocks.touching(start, end)):
            self._blocks.cut(block, start, end)
            made, freed = block.made, min(block.end, end) - max(block.start, start)
            if left := self._bytes_left.pop(made.step, made.wanted) - freed:
                self._bytes_left[made.step] = left
            yield Change(call, made, Counts(0 if left else -1, -freed))
