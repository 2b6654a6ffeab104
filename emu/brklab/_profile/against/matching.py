"""Finding which of a run's allocations each record of a profile stands for.

Profilers differ in what they keep of a stack. One drops its own wrappers, another adds frames from
inside itself, a third keeps one address, or only names. So ways of matching are tried from the
sharpest to the bluntest, and the first that finds calls for every record is used. Records and true
stacks with the same key form a group, whose sums are compared.
"""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import dropwhile, takewhile
from typing import NamedTuple

from brklab._profile.model import Frame
from brklab._profile.recorder import machine_frames
from brklab._trace.events import Stack

Key = tuple[Hashable, ...]
_DEPTH = 16
_USERS_OWN = "_Z", "__wrap_"
"""C++ names, and the linker's --wrap."""
_SLIPS = (0, 1, 2)
"""A profiler may have left a return address as it was, and left the Thumb bit in it."""


class Code:
    """What the stacks of a trace say about the program's code."""

    def __init__(self, stacks: Iterable[Stack]) -> None:
        self._names_at: dict[int, set[str]] = {}
        starts: dict[int, str] = {}
        for stack in stacks:
            for sites in machine_frames(stack):
                self._names_at[sites[0].pc] = {site.function for site in sites}
                starts[sites[-1].pc - sites[-1].offset] = sites[-1].function
        self._starts = sorted(starts.items())
        self._names = set[str]().union(*self._names_at.values()) - {""}

    def address(self, frame: Frame) -> int | None:
        """The frame's pc, unless its names show that it is from another build."""
        for pc in (frame.address - slip for slip in _SLIPS):
            if pc in self._names_at:
                name = self.name(frame)
                return pc if name is None or name in self._names_at[pc] else None
        return None

    def name(self, frame: Frame) -> str | None:
        """The outermost of the frame's functions that the trace knows."""
        names = (line.function for line in reversed(frame.lines))
        return next((name for name in names if name in self._names), None)

    def guess(self, frame: Frame) -> str | None:
        """Without a name, the nearest function that starts at or below the frame."""
        index = bisect_right(self._starts, frame.address + 1, key=lambda entry: entry[0])
        return self.name(frame) or (self._starts[index - 1][1] if index else None)


class _Way(NamedTuple):
    token: Callable[[Frame], Hashable]
    tokens: Callable[[Stack], Key]
    depth: int


class Matching(NamedTuple):
    """`records` has a key for each record. A stack that no record stands for is not in `stacks`.

    `sure` is False if the keys rest on guesses. A `rank` of 0 is the sharpest way.
    """

    records: list[Key]
    stacks: dict[Stack, Key]
    rank: int
    sure: bool = True


def _addresses(stack: Stack) -> Key:
    return tuple(sites[0].pc for sites in machine_frames(stack))


def _functions(stack: Stack) -> Key:
    return tuple(sites[-1].function for sites in machine_frames(stack))


def _names(stack: Stack) -> Key:
    return tuple(site.function for site in stack)


def in_library(stack: Stack) -> bool:
    """Whether the C library made the call for itself, where a program's profiler may not see."""
    caller = stack[0]
    reserved = caller.function.startswith("_") and not caller.function.startswith(_USERS_OWN)
    return reserved or (not caller.line and any(site.line for site in stack))


def match(records: Sequence[tuple[Frame, ...]], stacks: Sequence[Stack]) -> Matching | None:
    code = Code(stacks)
    ways = (
        _Way(code.address, _addresses, _DEPTH),
        _Way(code.name, _functions, _DEPTH),
        _Way(code.address, _addresses, 1),
        _Way(code.name, _names, 1),
        _Way(code.guess, _names, 1),
    )
    for rank, way in enumerate(ways):
        keys = [_key(record, way) for record in records]
        if all(keys) and {*(placed := dict(_place(stacks, way, set(keys)))).values()} == {*keys}:
            return Matching(keys, placed, rank, sure=way is not ways[-1])
    return None


def lumped(records: Sequence[object], stacks: Sequence[Stack]) -> Matching:
    """One group, for a profile whose stacks say nothing."""
    return Matching([()] * len(records), dict.fromkeys(stacks, ()), rank=_DEPTH)


def _key(record: tuple[Frame, ...], way: _Way) -> Key:
    tokens = dropwhile(lambda token: token is None, map(way.token, record))
    return tuple(takewhile(lambda token: token is not None, tokens))[: way.depth]


def _place(stacks: Sequence[Stack], way: _Way, keys: set[Key]) -> Iterator[tuple[Stack, Key]]:
    """A stack goes to the key that starts nearest to its top and, of those, to the longest."""
    lengths, firsts = sorted({len(key) for key in keys}, reverse=True), {key[0] for key in keys}
    for stack in stacks:
        tokens = way.tokens(stack)
        reach = tokens[:2] if in_library(stack) else tokens
        starts = (start for start, token in enumerate(reach) if token in firsts)
        parts = (tokens[start : start + length] for start in starts for length in lengths)
        if key := next((part for part in parts if part in keys), None):
            yield stack, key
