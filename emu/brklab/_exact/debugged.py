"""Replaying a case under gdb, once its findings are known.

The line to blame is found only after the fault has shown. Replays are deterministic, so one more
can stop there. Another before it counts how often the line runs, so as to stop the last time.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial

from brklab._checks.findings import Finding
from brklab._debugger import Debugger, Killed, debugging
from brklab._debugger.blamed import on_blamed_access, on_blamed_instruction
from brklab._exact.replay import Replayer
from brklab._exact.runner import limit_of
from brklab._exact.session import Session
from brklab._loader.guest import Guest
from brklab._process.process import Process
from brklab._trace.case import Case
from brklab._trace.events import Damage, Emit, Event, Exit, Fault, Flagged

_VISIT_LIMIT = 2000
"""Each visit is unwound, and a loop may run for millions."""


class _Stop:
    """Where one finding stops the guest: at the last of its `visits` to the blamed instruction.

    A crash or a hang that is blamed where it happened stops there, and a bad load or store stops
    as it is made. A finding that is neither, and has no visits, stops when the judge flags it.
    """

    def __init__(self, finding: Finding) -> None:
        self.finding, self._evidence = finding, finding._evidence
        self._is_death = self._is_access = self._is_shown = False
        self._visits = 0
        self._hooks: list[int] = []

    def count_visits(self, process: Process) -> None:
        def visited() -> None:
            self._visits += 1
            if self._visits == _VISIT_LIMIT:
                process.machine.remove_hooks(self._hooks)

        if self._evidence.stack:
            self._hooks = on_blamed_instruction(process, self._evidence, visited)

    def learn(self, event: Event) -> None:
        evidence = self._evidence
        if isinstance(event, Fault) and event.check in ("crash", "hang"):
            self._is_death |= event.stack == evidence.stack and event.step == evidence.blamed_step
        elif isinstance(event, Damage) and event.stack:
            self._is_access |= (event.stack, event.address) == (evidence.stack, evidence.address)

    def place(self, process: Process, debugger: Debugger) -> None:
        self._process, self._debugger, self._hooks = process, debugger, []
        left = self._visits

        def visited() -> None:
            nonlocal left
            if not (left := left - 1):
                self._show(self._label(self._visits), between_instructions=True)

        if self._is_access:
            self._hooks = on_blamed_access(
                process, self._evidence, partial(self._show, self._label())
            )
        elif self._visits and not self._is_death:
            self._hooks = on_blamed_instruction(process, self._evidence, visited)

    def observe(self, event: Event) -> None:
        evidence = self._evidence
        if isinstance(event, Fault) and self._is_death and event.stack == evidence.stack:
            self._show(self._label())
        elif isinstance(event, Flagged) and event.message == self.finding.message:
            self.show_late()

    def show_late(self) -> None:
        self._show(f"call {self._evidence.blamed_step} is over; its blamed line was not reached")

    def _label(self, visits: int = 1) -> str:
        evidence = self._evidence
        when = f"call {evidence.blamed_step}" if evidence.blamed_step else "set-up"
        turn = f", on run {visits:,} of this instruction" if visits > 1 else ""
        return f"in {when}{turn}{': ' * bool(evidence.label)}{evidence.label}"

    def _show(self, note: str, *, between_instructions: bool = False) -> None:
        if not self._is_shown:
            self._is_shown, finding = True, self.finding
            self._process.machine.remove_hooks(self._hooks)
            self._debugger.stop_for(
                finding.check, finding.message, note, between_instructions=between_instructions
            )


class DebuggedReplay:
    """Silent replays of a case that gave these `findings`. Nothing done in gdb changes those."""

    def __init__(
        self, guest: Guest, counted: frozenset[str], case: Case, findings: Sequence[Finding]
    ) -> None:
        self._guest, self._counted, self._case = guest, counted, case
        self._stops = [_Stop(finding) for finding in findings]

    def serve(self, port: int, announce: Callable[[str], None]) -> None:
        if self._stops:
            self._replay(self._count_visits, self._learn)
        with suppress(Killed), ExitStack() as self._attached:
            self._replay(partial(self._attach, port, announce), self._observe)
            self._end()

    def _replay(self, prepare: Callable[[Session], None], sink: Emit) -> None:
        # With an output of its own, a replayer leaves a race's trials to other machines.
        reach, output = limit_of(self._case.conditions), lambda _fd, _data: None
        Replayer(self._guest, self._counted, reach, output, prepare).replay(self._case, sink=sink)

    def _count_visits(self, session: Session) -> None:
        for stop in self._stops:
            stop.count_visits(session.process)

    def _learn(self, event: Event) -> None:
        for stop in self._stops:
            stop.learn(event)

    def _attach(self, port: int, announce: Callable[[str], None], session: Session) -> None:
        self._debugger = self._attached.enter_context(debugging(session.process, port, announce))
        session.before_probes = self._end
        for stop in self._stops:
            stop.place(session.process, self._debugger)

    def _observe(self, event: Event) -> None:
        for stop in self._stops:
            stop.observe(event)

    def _end(self) -> None:
        for stop in self._stops:
            stop.show_late()
        self._debugger.observe(Exit("1" if self._stops else ""))
        self._attached.close()
