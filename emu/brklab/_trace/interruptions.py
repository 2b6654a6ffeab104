"""Steps that interrupt a call: where they do it, how that is written, and the orders without it.

Such steps follow the call that they interrupt. A case has at most one run of them.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from brklab._errors import BrklabError
from brklab._trace.events import Site, Stack
from brklab._trace.ops import CALLS
from brklab._trace.steps import ANYWHERE, Step

SECOND_CALLS_LIMIT = 16


class Parts(NamedTuple):
    """A case's steps around its interruption. `second` interrupts `first`."""

    before: tuple[Step, ...]
    first: Step
    second: tuple[Step, ...]
    after: tuple[Step, ...]

    @property
    def place(self) -> str:
        return self.second[0].interrupts

    def at(self, place: str) -> tuple[Step, ...]:
        """All the steps, with the interruption at another place."""
        second = (replace(step, interrupts=place) for step in self.second)
        return *self.before, self.first, *second, *self.after

    def serial_orders(self) -> Iterator[tuple[Step, ...]]:
        """With the first call made whole: before the second caller's, between them, or after."""
        second = tuple(replace(step, interrupts="") for step in self.second)
        for cut in range(len(second) + 1):
            yield *self.before, *second[:cut], self.first, *second[cut:], *self.after


def parts_of(steps: Sequence[Step]) -> Parts | None:
    """None if no step interrupts. Raises for an interruption that cannot be made."""
    marked = [index for index, step in enumerate(steps) if step.interrupts]
    if not marked:
        return None
    start, end = marked[0], marked[-1] + 1
    if end - start != len(marked):
        raise BrklabError("a script may interrupt only one call")
    if len(marked) > SECOND_CALLS_LIMIT:
        raise BrklabError(f"a call may be interrupted by at most {SECOND_CALLS_LIMIT} others")
    if not start or any(
        step.op not in CALLS or step.op == "sbrk" for step in steps[start - 1 : end]
    ):
        raise BrklabError("only an allocator's calls can interrupt, or be interrupted")
    if next((step.size for step in steps[end:] if step.op == "repeat"), 0):
        raise BrklabError("an interruption cannot be repeated; put repeat(0) after it")
    first = steps[start - 1]
    theirs = {first.name, first.block} - {""}
    if name := next((n for s in steps[start:end] for n in (s.name, s.block) if n in theirs), ""):
        raise BrklabError(f"block {name} belongs to the call that is interrupted")
    return Parts(tuple(steps[: start - 1]), first, tuple(steps[start:end]), tuple(steps[end:]))


def moved(steps: Sequence[Step], place: str = ANYWHERE) -> tuple[Step, ...]:
    """With any interruption at another place."""
    parts = parts_of(steps)
    return parts.at(place) if parts else tuple(steps)


def _word(text: str) -> str:
    """A file's folders, and whatever a script could not hold, are left out."""
    return re.sub(r"[^\w.:+-]", "_", re.split(r"[/\\]", text)[-1])[-100:]


def place_of(site: Site) -> str:
    """`heap.c:41`; without lines `malloc+0x1c`; without symbols the address."""
    if site.line:
        return _word(f"{site.file}:{site.line}")
    return _word(f"{site.function}+{site.offset:#x}") if site.function else hex(site.pc)


def is_at(place: str, sites: Stack) -> bool:
    """Whether a script's place names the instruction that has these sites."""
    names = [ANYWHERE, place_of(replace(sites[-1], line=0)), hex(sites[0].pc)]
    names += [name for site in sites for name in (place_of(site), _word(site.function))]
    return _word(place).lower() in map(str.lower, names)
