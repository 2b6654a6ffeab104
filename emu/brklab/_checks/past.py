"""The blocks that a traced program has freed, as far back as bounded memory allows."""

from collections import deque
from collections.abc import Container
from itertools import chain, islice
from typing import NamedTuple

from brklab._trace.blocks import Block
from brklab._trace.events import Call

_RECENT, _ADDRESSES = 8192, 32768


class Freed(NamedTuple):
    block: Block
    call: Call


class PastBlocks:
    """The most recent frees, and the last one at each of many more addresses.

    Among those addresses are always the ones that it `never_forgets`.
    """

    def __init__(self) -> None:
        self._recent: deque[tuple[Block, Call]] = deque(maxlen=_RECENT)
        self._last_at: dict[int, tuple[Block, Call]] = {}
        self.never_forgets: Container[int] = ()
        self.has_forgotten = False

    def add(self, block: Block, call: Call) -> None:
        self._last_at[block.start] = pair = block, call
        self._recent.append(pair)
        if len(self._last_at) > _ADDRESSES:
            for start in list(islice(self._last_at, _ADDRESSES // 2)):
                if start not in self.never_forgets:
                    del self._last_at[start]
            self.has_forgotten = True

    def at(self, start: int) -> list[Freed]:
        """Those that began at this address, newest first."""
        pairs = [pair for pair in reversed(self._recent) if pair[0].start == start]
        last = [self._last_at[start]] if start in self._last_at else []
        return [Freed(*pair) for pair in pairs or last]

    def near(self, address: int, reach: int) -> list[Freed]:
        """Those that came within `reach` of an address, newest first."""
        pairs = {
            call.step: Freed(block, call)
            for block, call in chain(self._recent, self._last_at.values())
            if -reach <= address - block.start <= block.size + reach
        }
        return [pairs[step] for step in sorted(pairs, reverse=True)]
