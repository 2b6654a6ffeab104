"""One run as tables, indexed by moment.

A moment is one column of the picture: an allocator call with all that happened inside it, or one
event outside any call, which may be a finding. An interrupted call has two: where it was stopped,
and where it ended.
"""

from collections.abc import Iterable
from functools import cached_property

from brklab._checks.heap import HeapState
from brklab._errors import BrklabError
from brklab._report.page.lifetimes import Lifetimes
from brklab._report.page.table import Numbers, Table
from brklab._report.page.texts import Texts
from brklab._trace.events import (
    Brk,
    Call,
    Clash,
    Cursor,
    Damage,
    Event,
    Exit,
    Fault,
    Flagged,
    Grant,
    Header,
    Interruption,
    Lines,
    Refusal,
    Stack,
    Steal,
)
from brklab._trace.ops import ALLOCATING
from brklab._words import WORD_MAX

EVENT_LIMIT = 5_000_000
RUN_LIMIT = 1000
_LATE = EVENT_LIMIT
"""An order that comes after every event inside a call."""

_Inside = Brk | Cursor | Grant | Damage | Fault
_OUTSIDE = {Brk: "brk", Cursor: "cursor", Grant: "mapping", Damage: "damage", Fault: "fault"}
_DAMAGE = {
    "dirty": "the new block is not zero at",
    "changed": "a live block's bytes changed at",
    "lost": "realloc lost the bytes at",
    "read": "the allocator read a live block at",
    "misaligned": "misaligned access at",
    "stray": "the allocator stored outside its memory at",
}


class Timeline:
    """In `moments`, `kind` and `fate` are strings; the other columns are as in `Call`.

    `order` sorts the rows of different tables that share a moment. A row of `interruptions` has
    the two moments of such a call, and any word that the callers fought over. `related` and
    `suspects` hold the `related` and the `blocks` of each row of `findings`. `checks` has those
    that failed, each with the functions in its findings' stacks.
    """

    def __init__(self, header: Header) -> None:
        self.lines: list[Lines] = []
        self.header = header
        self.texts = Texts()
        self.moments = Table(
            "kind",
            "step",
            "size",
            "count",
            "alignment",
            "pointer",
            "result",
            "fate",
            "stack",
            "pid",
        )
        self.breaks = Table("moment", "order", "value", "excess", "error", "stack")
        self.cursors = Table("moment", "order", "value", "stack")
        self.grants = Table("moment", "start", "size", "revoked")
        self.notes = Table("moment", "order", "text", "stack")
        self.findings = Table("moment", "check", "message", "address", "stack")
        self.related = Table("finding", "caption", "stack")
        self.suspects = Table("finding", "step")
        self.interruptions = Table("stopped", "ended", "address", "word")
        self.origin = Table("start", "top", "cursor")
        self.checks: dict[str, set[str]] = {}
        self.first_failed_step = 0
        self._heap = HeapState(header)
        self.blocks = Lifetimes(self._heap.blocks, self.texts)
        self._inside: dict[int, list[_Inside]] = {}
        self._interrupted_step = 0
        self._fault_moment: int | None = None
        self.origin.add(header.start, header.top, self._heap.cursor)

    def observe(self, event: Event) -> None:
        if isinstance(event, Call):
            self.add_call(event)
        elif isinstance(event, Interruption):
            self._interruption(event)
        elif isinstance(event, Clash):
            self._clash(event)
        elif isinstance(event, Flagged):
            self._finding(event)
        elif isinstance(event, Lines):
            self.lines.append(event)
        elif isinstance(event, Refusal):
            self._note("the next attempt to grow the break will fail")
            self._end_moment("refuse_brk")
        elif isinstance(event, Steal):
            self._note(f"someone else took {event.size:,} bytes at {event.start:#x}")
            self._end_moment("steal")
        elif isinstance(event, Exit):
            self._end_unfinished()
            self._note(f"exit status: {event.status or 'success'}")
            self._end_moment("exit")
        elif isinstance(event, _Inside):
            if event.step:
                self._inside.setdefault(event.step, []).append(event)
            elif isinstance(event, Grant) and event.source == "static":
                self._grant(event)
            else:
                if isinstance(event, Fault | Damage):
                    self._fault_moment = self.moments.rows
                self._record([event])
                self._end_moment(_OUTSIDE[type(event)])

    def finish(self) -> None:
        self._end_unfinished()
        if not self.moments.rows:
            self._end_moment("start")

    @cached_property
    def block_edges(self) -> tuple[Numbers, Numbers]:
        """Of a finished run."""
        return self.blocks.edges(self.moments)

    def _end_unfinished(self) -> None:
        for step, events in self._inside.items():
            self._record(events)
            self._end_moment("unfinished call", step)
        self._inside.clear()

    def _end_moment(self, kind: str, step: int = 0) -> None:
        self.moments.add(self.texts.string(kind), step, 0, 1, 0, 0, 0, 0, 0, 0)

    def _interruption(self, event: Interruption) -> None:
        now, self._interrupted_step = self.moments.rows, event.call.step
        self.add_call(event.call, interrupted=True)
        self._add_note(now, _LATE, "a second caller interrupts it here", event.stack)
        self.interruptions.add(now, now, -1, 0)

    def _clash(self, event: Clash) -> None:
        if event.step == self._interrupted_step and self.interruptions.rows:
            row, now = self.interruptions.rows - 1, self.moments.rows - 1
            self.interruptions.set(row, "address", event.address & WORD_MAX)
            self.interruptions.set(row, "word", self.texts.string(event.name))
            self._add_note(now, _LATE + 1, f"the two callers fight over {event.name}:", ())
            for order, (caption, stack) in enumerate(event.uses, _LATE + 2):
                self._add_note(now, order, caption, stack)

    def add_call(self, call: Call, interrupted: bool = False) -> None:
        if (call.size < 0 or call.count < 0) and call.op != "sbrk":
            raise OverflowError
        if call.step in self._inside:
            self._record(self._inside.pop(call.step))
        moments, texts, whole = self.moments, self.texts, call.step != self._interrupted_step
        kind = texts.string(call.op)
        routine = whole and self.blocks.follow_routine(call, moments.rows)
        moments.add(
            kind,
            call.step,
            call.size,
            call.count,
            call.alignment,
            call.pointer,
            call.result or 0,
            0 if routine else texts.string(self._follow(call, interrupted)),
            texts.stack((call.entry, *call.stack)),
            call.pid,
        )

    def _follow(self, call: Call, interrupted: bool) -> str:
        """Returns the call's fate."""
        stray = self.blocks.apply(call, self.moments.rows, interrupted=interrupted).stray
        if call.step == self._interrupted_step and self.interruptions.rows and not interrupted:
            self.interruptions.set(self.interruptions.rows - 1, "ended", self.moments.rows)
        fate = "interrupted" if interrupted else _fate(call, stray)
        if fate == "failed":
            self.first_failed_step = self.first_failed_step or call.step
        return fate

    def _record(self, events: list[_Inside]) -> None:
        now, texts = self.moments.rows, self.texts
        for order, event in enumerate(events):
            if isinstance(event, Grant):
                self._grant(event)
                verb = "lost" if event.revoked else "was granted"
                text = f"the allocator {verb} {event.size:,} bytes at {event.start:#x}"
                self._note(f"{text} ({event.source})", order)
                continue
            stack = texts.stack(event.stack)
            if isinstance(event, Brk):
                excess = event.request - event.new
                self.breaks.add(now, order, event.new, excess, texts.string(event.error), stack)
            elif isinstance(event, Cursor):
                self._heap.set_cursor(event.new)
                if self._heap.cursor:
                    self.cursors.add(now, order, event.new, stack)
            elif isinstance(event, Damage):
                self._note(f"{_DAMAGE[event.kind]} {event.address:#x}", order, stack)
            else:
                self._note(f"{event.check}: {event.message}", order, stack)

    def _grant(self, event: Grant) -> None:
        self.grants.add(self.moments.rows, event.start, event.size, event.revoked)

    def _note(self, text: str, order: int = 0, stack: int = 0) -> None:
        self.notes.add(self.moments.rows, order, self.texts.string(text), stack)

    def _add_note(self, moment: int, order: int, text: str, stack: Stack) -> None:
        self.notes.add(moment, order, self.texts.string(text), self.texts.stack(stack))

    def _finding(self, event: Flagged) -> None:
        texts = self.texts
        self.checks.setdefault(event.check, set()).update(site.function for site in event.stack)
        if not event.step and self._fault_moment != self.moments.rows - 1:
            self._end_moment(event.check)
        for caption, stack in event.related:
            self.related.add(self.findings.rows, texts.string(caption), texts.stack(stack))
        for step in event.blocks:
            self.suspects.add(self.findings.rows, step)
        self.findings.add(
            max(self.moments.rows - 1, 0),
            texts.string(event.check),
            texts.string(event.message),
            -1 if event.address is None else event.address,
            texts.stack(event.stack),
        )


def _fate(call: Call, stray: bool) -> str:
    if call.result is None:
        return "never returned"
    if stray:
        return "matches no live block"
    if call.op == "sbrk":
        return "failed" if call.result & WORD_MAX == WORD_MAX else ""
    return "failed" if call.op in ALLOCATING and call.wanted and not call.result else ""


def read_timelines(events: Iterable[Event]) -> list[Timeline]:
    """One timeline for each header in a stream."""
    runs: list[Timeline] = []
    number = 0
    try:
        for number, event in enumerate(events, 1):
            if number > EVENT_LIMIT:
                raise BrklabError(f"a page is limited to {EVENT_LIMIT:,} events")
            if type(event) is Call and runs:  # nearly every event is one
                runs[-1].add_call(event)
            elif isinstance(event, Header):
                if len(runs) == RUN_LIMIT:
                    raise BrklabError(f"a page is limited to {RUN_LIMIT:,} runs")
                runs.append(Timeline(event))
            elif runs:
                runs[-1].observe(event)
            else:
                raise BrklabError("the trace does not start with a header")
        for run in runs:
            run.finish()
    except OverflowError:
        raise BrklabError(
            f"the trace is damaged at or before event {number:,}: "
            "it has a negative size, or a number beyond 2^48"
        ) from None
    return runs
