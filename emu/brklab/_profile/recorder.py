"""The true heap and CPU profiles of one run, from its events."""

from collections import Counter
from functools import cache

from brklab._profile.counts import Counts
from brklab._profile.ledger import Ledger, stack_of
from brklab._profile.model import (
    HEAP_TYPES,
    INSTRUCTIONS,
    MOMENT_MARK,
    PARTS_MARK,
    Frame,
    Label,
    Mapping,
    Profile,
    Sample,
    SourceLine,
    ValueType,
)
from brklab._trace.events import Call, Event, Header, Samples, Site, Stack

_Key = tuple[Stack, int]


def machine_frames(stack: Stack) -> list[list[Site]]:
    """The sites of each frame. Inlined functions share a pc, but so do recursive frames."""
    frames: list[list[Site]] = []
    for site in stack:
        if frames and site.pc == frames[-1][0].pc and site != frames[-1][0]:
            frames[-1].append(site)
        else:
            frames.append([site])
    return frames


def _frames(stack: Stack) -> tuple[Frame, ...]:
    return tuple(
        Frame(
            sites[0].pc,
            tuple(SourceLine(s.function or hex(s.pc), s.file, s.line) for s in sites),
        )
        for sites in machine_frames(stack)
    )


def thread_number(pid: int) -> int:
    """Outside Plan 9 there is one thread and no pid, and pprof drops a label of 0."""
    return pid or 1


class HeapRecorder:
    """The peak is the first moment at which the most bytes are in use.

    It is not copied each time it moves. A record is put aside when it first changes after it.
    """

    def __init__(self) -> None:
        self._ledger: Ledger | None = None
        self._records: dict[_Key, Counts] = {}
        self._at_peak: dict[_Key, Counts] = {}
        self._calls = self._in_use = self._peak = self._peak_calls = 0

    def observe(self, event: Event) -> None:
        if isinstance(event, Header):
            self._ledger = Ledger(event)
        elif isinstance(event, Call) and self._ledger:
            self._calls += 1
            for _, made, counts in self._ledger.changes(event):
                key = stack_of(made), made.wanted
                old = self._records.get(key, Counts())
                self._at_peak.setdefault(key, old)
                self._records[key] = old.plus(counts)
                self._in_use += counts.size
            if self._in_use > self._peak:
                self._peak, self._peak_calls, self._at_peak = self._in_use, self._calls, {}

    def profile(self, mappings: tuple[Mapping, ...], *, at_peak: bool, by_size: bool) -> Profile:
        """One sample for each stack or, if `by_size`, for each stack and size of block."""
        merged: dict[_Key, Counts] = {}
        for (stack, size), counts in (self._records | (self._at_peak if at_peak else {})).items():
            if counts.alloc_objects:
                key = stack, size * by_size
                merged[key] = merged.get(key, Counts()).plus(counts)
        frames = cache(_frames)
        samples = tuple(
            Sample(frames(stack), counts.as_values(), (Label("bytes", size),) if size else ())
            for (stack, size), counts in merged.items()
        )
        calls, when = (self._peak_calls, "the peak") if at_peak else (self._calls, "exit")
        parts = (PARTS_MARK,) if self._ledger and self._ledger.frees_parts else ()
        comments = *parts, f"{MOMENT_MARK}{calls}, at {when}"
        return Profile(HEAP_TYPES, samples, mappings=mappings, comments=comments)


class CpuRecorder:
    def __init__(self) -> None:
        self._counts = Counter[tuple[int, Stack]]()

    def observe(self, event: Event) -> None:
        if isinstance(event, Samples):
            self._counts[thread_number(event.pid), event.stack] += event.count

    def profile(self, mappings: tuple[Mapping, ...], period: int) -> Profile:
        samples = tuple(
            Sample(
                _frames(stack),
                (count, count * period),
                (Label("thread", f"proc-{thread}"), Label("tid", thread)),
            )
            for (thread, stack), count in self._counts.items()
        )
        types = ValueType("samples", "count"), INSTRUCTIONS
        return Profile(types, samples, INSTRUCTIONS, period, mappings)
