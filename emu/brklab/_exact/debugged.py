"""Replaying a case under gdb, once its findings are known.

The line to blame is found only after the fault has shown. Replays are deterministic, so a later
one can stop there. A trial comes between the two, to count how often the line runs.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial

from brklab._checks.findings import Finding
from brklab._debugger import Killed, debugging
from brklab._debugger.blamed import FindingStop
from brklab._exact.replay import Replayer
from brklab._exact.runner import limit_of
from brklab._exact.session import Session
from brklab._loader.guest import Guest
from brklab._trace.case import Case
from brklab._trace.events import Emit, Event, Exit, Flagged


class DebuggedReplay:
    """Silent replays of a case that gave these `findings`.

    A finding that comes only of changes made in gdb stops the guest too, but is not kept.
    """

    def __init__(
        self, guest: Guest, counted: frozenset[str], case: Case, findings: Sequence[Finding]
    ) -> None:
        self._guest, self._counted, self._case = guest, counted, case
        self._stops = [FindingStop(finding) for finding in findings]
        self._expected: set[Flagged] = set()

    def serve(self, port: int) -> None:
        self._replay(self._count_visits, self._learn)
        with suppress(Killed), ExitStack() as self._attached:
            self._replay(partial(self._attach, port), self._observe)
            self._end()

    def _replay(self, prepare: Callable[[Session], None], sink: Emit) -> None:
        # With an output of its own, a replayer leaves a race's trials to other machines.
        reach, output = limit_of(self._case.conditions), lambda _fd, _data: None
        Replayer(self._guest, self._counted, reach, output, prepare).replay(self._case, sink=sink)

    def _count_visits(self, session: Session) -> None:
        for stop in self._stops:
            stop.count_visits(session.process)

    def _learn(self, event: Event) -> None:
        if isinstance(event, Flagged):
            self._expected.add(event)
        for stop in self._stops:
            stop.learn(event)

    def _attach(self, port: int, session: Session) -> None:
        self._debugger = self._attached.enter_context(debugging(session.process, port))
        session.before_probes = self._end
        for stop in self._stops:
            stop.place(session.process, self._debugger)

    def _observe(self, event: Event) -> None:
        if isinstance(event, Flagged) and event not in self._expected:
            self._debugger.observe(event)
        else:
            for stop in self._stops:
                stop.observe(event)

    def _end(self) -> None:
        for stop in self._stops:
            stop.show_late()
        self._debugger.observe(Exit("1" if self._stops else ""))
        self._attached.close()
