"""The frees that are put off, and which of them is to be made next."""

from collections import OrderedDict, deque

from msgspec import Struct

from brklab._program.entries import Entry, Words
from brklab._trace.blocks import Block

_MOST_BLOCKS, _MOST_FROM_ONE_STACK = 8192, 128
OVERHEAD = 16
"""What the allocator is taken to spend on each block."""


class Held(Struct, gc=False):
    """The call to make, and the memory that it will give back. `origin` is its allocating stack."""

    entry: Entry
    words: Words
    start: int
    size: int
    origin: int


class Quarantine:
    """A busy loop mostly pushes out its own blocks, so that a rare one stays for long.

    That also keeps a heap's free list short. `bytes` includes the allocator's overhead.
    """

    def __init__(self) -> None:
        self.blocks = OrderedDict[int, Held]()
        self._queues: dict[int, deque[Held]] = {}
        self.bytes = 0

    def can_take(self, block: Block) -> bool:
        """Empty blocks may share an address, and a faulty heap may give out a held one."""
        return block.placed and block.start not in self.blocks

    def add(self, held: Held, room: int) -> Held | None:
        """Gives the block that should now go, if any. It aims to fill half of the `room`."""
        if (queue := self._queues.get(held.origin)) is None:
            queue = self._queues[held.origin] = deque()
        queue.append(held)
        self.blocks[held.start] = held
        self.bytes += held.size + OVERHEAD
        if len(queue) > _MOST_FROM_ONE_STACK:
            return queue[0]
        if len(self.blocks) == 1 or (2 * self.bytes <= room and len(self.blocks) <= _MOST_BLOCKS):
            return None
        return queue[0] if 2 * len(queue) > len(self.blocks) else self.oldest()

    def oldest(self) -> Held:
        return next(iter(self.blocks.values()))

    def remove(self, held: Held) -> None:
        """It must be the oldest from its stack."""
        queue = self._queues[held.origin]
        queue.popleft()
        if not queue:
            del self._queues[held.origin]
        del self.blocks[held.start]
        self.bytes -= held.size + OVERHEAD

    def clear(self) -> None:
        while self.blocks:
            self.remove(self.oldest())
