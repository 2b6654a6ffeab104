"""What each allocator call does to a heap profile.

A block is counted at the size that was asked for, and belongs to the call that made it. A realloc
frees one block and makes another. A call that fails, or frees a stranger, changes nothing.
"""

from collections.abc import Iterator
from typing import NamedTuple

from brklab._profile.counts import Counts
from brklab._trace.blocks import LiveBlocks
from brklab._trace.events import Call, Header, Stack

_FRONTS = frozenset({"malloc", "calloc", "realloc", "free", "memalign"})
"""Where these are callers, as in newlib, they only pass the request on."""


class Entry(NamedTuple):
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
        self._blocks = LiveBlocks(frees_pages=self.frees_parts)
        self._bytes_left: dict[int, int] = {}

    def changes(self, call: Call) -> Iterator[Entry]:
        """A block of which only some pages are freed is in use while any of it is left."""
        if call.result is None:
            return
        change = self._blocks.apply(call)
        for block in change.ended:
            made = block.made
            kept = (part.size for part in change.left if block.start <= part.start < block.end)
            freed = block.size - sum(kept)
            if left := self._bytes_left.pop(made.step, made.wanted) - freed:
                self._bytes_left[made.step] = left
            yield Entry(call, made, Counts(0 if left else -1, -freed))
        if new := change.new:
            yield Entry(call, call, Counts(1, new.size, 1, new.size))
