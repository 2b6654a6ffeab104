"""Whether a program that has not ended is getting anywhere, and whether its heap is growing."""

from collections.abc import Iterator

from brklab._checks.judge import Judge
from brklab._image.libraries import own_frames
from brklab._image.places import frame
from brklab._text import count
from brklab._trace.blocks import Block
from brklab._trace.events import Site

_SITES_SHOWN, _PERIODS = 5, 4


class Progress:
    """Whether a program still makes allocator calls. `look` now and then, with what it has run."""

    def __init__(self, judge: Judge, budget: int) -> None:
        self._judge, self._budget = judge, budget
        self._calls = self._last_call = self._longest_pause = 0

    def look(self, instructions: int) -> None:
        if self._judge.calls > self._calls:
            pause = instructions - self._last_call if self._calls else 0
            self._longest_pause = max(self._longest_pause, pause)
            self._calls, self._last_call = self._judge.calls, instructions

    def goes_on(self) -> bool:
        """Once the budget is spent. A pause like the earlier ones is no end."""
        self.look(self._budget)
        pause = self._budget - self._last_call
        return self._calls > 0 and pause <= max(self._budget // 10, self._longest_pause)


def growth_notes(judge: Judge) -> Iterator[str]:
    """A site keeps growing if blocks from each period of the run are still live at its end.

    The periods end with the last allocation that succeeded, since a full heap grows no more.
    """
    sites: dict[Site, list[Block]] = {}
    for block in judge.heap.blocks:
        if block.made.stack:
            sites.setdefault(own_frames(block.made.stack)[0], []).append(block)
    last = judge.calls
    if judge.succeeded < judge.heap.blocks.allocations:
        last = max((block.made.step for block in judge.heap.blocks), default=last)
    growing = [
        (sum(block.size for block in blocks), len(blocks), frame(site))
        for site, blocks in sites.items()
        if len({_PERIODS * (block.made.step - 1) // last for block in blocks}) == _PERIODS
    ]
    for size, blocks, place in sorted(growing, reverse=True)[:_SITES_SHOWN]:
        yield f"live bytes keep growing at {place}: now {size:,}, in {count(blocks, 'block')}"
