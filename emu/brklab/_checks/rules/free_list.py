"""`free-list`: the list of free blocks in Go's arena.

Each free block starts with two words: the address of the next one, and its own size.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from brklab._checks.findings import Word
from brklab._trace.blocks import LiveBlocks
from brklab._trace.events import FreeBlock
from brklab._words import PAGE

UNMERGED = "was not merged with the next, which starts where it ends"


class ListFault(NamedTuple):
    """What is wrong at `address`. One of the `words` was given a wrong value."""

    message: str
    address: int
    words: tuple[Word, ...]


def link_after(previous: FreeBlock | None) -> Word:
    return previous.start if previous else "free_list"


def size_of(block: FreeBlock) -> int:
    """The address of the word that holds its size."""
    return block.start + 4


def read_free_list(head: int, peek: Callable[[int], int | None]) -> tuple[FreeBlock, ...]:
    """It stops after a block that is out of order or off a page, so even a cycle ends."""
    blocks: list[FreeBlock] = []
    while head:
        blocks.append(FreeBlock(head, peek(head + 4)))
        if head % PAGE or (len(blocks) > 1 and head <= blocks[-2].start):
            break
        head = peek(head) or 0
    return tuple(blocks)


def free_list_fault(
    blocks: Sequence[FreeBlock], start: int, cursor: int, live: LiveBlocks
) -> ListFault | None:
    """What is wrong with the first bad block of an arena from `start` to `cursor`."""
    for previous, block in zip((None, *blocks), blocks, strict=False):
        if fault := _link_fault(block, previous) or _block_fault(
            block, previous, range(start, cursor), live
        ):
            return fault
    return None


def _link_fault(block: FreeBlock, previous: FreeBlock | None) -> ListFault | None:
    start, words = block.start, [link_after(previous)]
    if block.size is None:
        message = f"the free list leads to {start:#x}, where there is no memory"
    elif previous is None or start > previous.end:
        return None
    elif start <= previous.start:
        message = f"the free list is out of order: the block {previous} is followed by {start:#x}"
    elif start < previous.end:
        message = f"the free block {previous} overlaps the next, at {start:#x}"
        words.append(size_of(previous))
    else:
        message = f"the free block {previous} {UNMERGED}"
    return ListFault(message, start, tuple(words))


def _block_fault(
    block: FreeBlock, previous: FreeBlock | None, arena: range, live: LiveBlocks
) -> ListFault | None:
    start, words = block.start, [link_after(previous)]
    # A size of 0 is a cleared header: the block has left the list, and the link to it is stale.
    if block.size and not start % PAGE:
        words = [size_of(block)] if block.size % PAGE else [*words, size_of(block)]
    if start % PAGE or not block.size or block.size % PAGE:
        problem = "is not a whole number of pages"
    elif (used := live.first_in(start, block.end)) is not None:
        problem = f"takes in {used:#x}, which is still in use"
    elif start < arena.start or block.end > arena.stop:
        problem = f"is outside the arena, {arena.start:#x}-{arena.stop:#x}"
        words.append("cursor")
    else:
        return None
    return ListFault(f"the free block {block} {problem}", start, tuple(words))
