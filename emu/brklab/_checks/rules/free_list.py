"""`free-list`: the list of free blocks in Go's arena.

Each free block starts with two words: the address of the next one, and its own size.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from brklab._trace.blocks import LiveBlocks
from brklab._words import PAGE


class FreeBlock(NamedTuple):
    """`size` is None where there is no memory to hold it."""

    start: int
    size: int | None

    @property
    def end(self) -> int:
        return self.start + (self.size or 0)

    def __str__(self) -> str:
        return f"the free block {self.start:#x}-{self.end:#x}"


def read_free_list(head: int, peek: Callable[[int], int | None]) -> list[FreeBlock]:
    """It stops after a block that is out of order or off a page, so even a cycle ends."""
    blocks: list[FreeBlock] = []
    while head:
        blocks.append(FreeBlock(head, peek(head + 4)))
        if head % PAGE or (len(blocks) > 1 and head <= blocks[-2].start):
            break
        head = peek(head) or 0
    return blocks


def free_list_fault(
    blocks: Sequence[FreeBlock], start: int, cursor: int, live: LiveBlocks
) -> tuple[str, int] | None:
    """What is wrong with the first bad block of an arena from `start` to `cursor`, and where."""
    previous = None
    for block in blocks:
        if message := _fault(block, previous, start, cursor, live):
            return message, block.start
        previous = block
    return None


def _fault(
    block: FreeBlock, previous: FreeBlock | None, start: int, cursor: int, live: LiveBlocks
) -> str:
    if block.size is None:
        return f"the free list leads to {block.start:#x}, where there is no memory"
    if previous and block.start <= previous.start:
        return f"the free list is out of order: {previous} is followed by {block.start:#x}"
    if previous and block.start < previous.end:
        return f"{previous} overlaps the next, at {block.start:#x}"
    if previous and block.start == previous.end:
        return f"{previous} was not merged with the next, which starts where it ends"
    if block.start % PAGE or block.size % PAGE or not block.size:
        return f"{block} is not a whole number of pages"
    if (used := live.first_in(block.start, block.end)) is not None:
        return f"{block} takes in {used:#x}, which is still in use"
    if block.start < start or block.end > cursor:
        return f"{block} is outside the arena, {start:#x}-{cursor:#x}"
    return ""
