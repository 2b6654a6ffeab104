"""What a whole program's run comes to: its findings with their steps, its verdict and its notes."""

import shlex
from collections.abc import Iterator

from msgspec.structs import replace

from brklab._allocator.source import GivenPool
from brklab._checks.catalog import Selection
from brklab._checks.findings import Finding, Run
from brklab._checks.judge import Judge
from brklab._image.model import Image
from brklab._kernel.segment import IN_USE
from brklab._loader.features import with_possible_checks
from brklab._loader.guest import Guest, no_go_arena
from brklab._process.process import Process
from brklab._program.firmware.progress import growth_notes
from brklab._program.launch import KILLED, ProgramEnd
from brklab._text import as_argument
from brklab._trace.calls import StepRecorder
from brklab._trace.events import Call, Event
from brklab._trace.steps import Step, format_step

_CALLS_KEPT = 10_000


def search_command(image: Image) -> str:
    return f"brklab fuzz {shlex.quote(as_argument(image.name))}"


class FirstCalls:
    """The events of a run's first calls, from which a finding among them gets its steps."""

    def __init__(self, process: Process, judge: Judge) -> None:
        self._process, self._judge, self._events = process, judge, list[Event]()
        process.listeners.append(self._keep)

    def _keep(self, event: Event) -> None:
        self._events.append(event)
        if self._judge.calls >= _CALLS_KEPT or len(self._events) >= 8 * _CALLS_KEPT:
            listeners = self._process.listeners
            self._process.listeners = [each for each in listeners if each != self._keep]

    def with_steps(self, findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
        kept = {event.step for event in self._events if type(event) is Call}
        if not any(finding._evidence.step in kept for finding in findings):
            return findings
        recorder = StepRecorder(self._judge.heap.header)
        for event in self._events:
            recorder.observe(event)
        return tuple(
            _with_steps(finding, recorder.steps) if finding._evidence.step in kept else finding
            for finding in findings
        )


def _with_steps(finding: Finding, all_steps: list[Step]) -> Finding:
    steps = [step for step in all_steps if 0 < step.line <= finding._evidence.step]
    if not all(step.is_legal for step in steps):
        return finding
    return replace(finding, steps=tuple(map(format_step, steps)))


def summary_of(guest: Guest, judge: Judge, end: ProgramEnd) -> Run:
    run = with_possible_checks(judge.summary(), guest, driven=False)
    told = not end.status or (end.status == KILLED and run.findings)
    ended = "" if told else f"the program ended with status {end.status!r}"
    return replace(
        run,
        checks=tuple(name for name in run.checks if name != "leak" or end.is_orderly),
        failure=end.limit or ended,
        notes=(*end.notes, *_notes(guest, judge, end)),
        _out_of_memory=bool(ended and not end.limit) and _was_refused(judge),
    )


def _notes(guest: Guest, judge: Judge, end: ProgramEnd) -> Iterator[str]:
    if guest.allocator.contract == "none":
        yield _checks_off(guest.image, judge.counted)
    elif judge.succeeded and not (judge.heap.break_moved or isinstance(guest.source, GivenPool)):
        yield "the break never moved: every block came from static or mapped memory"
    if guest.allocator.go and not judge.findings:
        yield f"`{search_command(guest.image)}` tries far more of the arena than a program does"
    if end.is_cut_short and not guest.image.is_go:
        yield from growth_notes(judge)
    if judge.is_full:
        yield f"only the first {len(judge.findings)} findings are kept"


def _was_refused(judge: Judge) -> bool:
    """Whether the last allocation failed, and for a good reason."""
    if (record := judge.last_allocation) is None or record.call.result != 0:
        return False
    exhausted = any(brk.error not in ("", IN_USE) for brk in record.brks)
    return exhausted or judge.heap.cannot_fit(record.call)


def _checks_off(image: Image, counted: frozenset[str]) -> str:
    go = image.is_go
    off = ", ".join(sorted(Selection().counted("go" if go else "arena", driven=False) - counted))
    if not go:
        why = "has no allocator that brklab knows" if image.symbol_table else "is stripped"
        return f"{image.name} {why}; these checks need symbols: {off}"
    return f"{no_go_arena(image)}; checks off: {off}"
