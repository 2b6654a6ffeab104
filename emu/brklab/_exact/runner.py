"""Making a case's steps once, on a session that is fresh or shared."""

from collections.abc import Callable, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from brklab._checks.findings import Run
from brklab._errors import BrklabError
from brklab._exact.fills import Fills
from brklab._exact.observer import Observer
from brklab._exact.session import Meanwhile, Session
from brklab._kernel.segment import SIZE_CAP
from brklab._loader.guest import Guest
from brklab._machine.interrupts import many_runs
from brklab._process.points import Point
from brklab._trace.case import Case, Conditions
from brklab._trace.events import Emit
from brklab._trace.interruptions import parts_of
from brklab._trace.ops import OPERATIONS
from brklab._trace.script import unrolled
from brklab._trace.steps import Step, format_steps
from brklab._words import page_down

_GIVING = frozenset(op for op, each in OPERATIONS.items() if each.gives in ("block", "break"))


class Replayed(Struct, frozen=True):
    """What came of one case.

    `lengths` says how many steps each finding took, and `made` pairs allocations with results.
    If the guest is no longer `alive`, `stopped_at` is the first step that was not made. It
    `gave_up` if that was C++'s legal way to refuse a request. `probes` are the calls that checks
    made after the last step, and one of those may have died. `tainted` is as in the `Judge`.
    """

    run: Run
    lengths: tuple[int, ...]
    made: tuple[tuple[Step, int], ...]
    alive: bool
    stopped_at: Step | None
    accesses: int
    gave_up: bool
    probes: int
    probe_died: bool
    tainted: bool


def limit_of(conditions: Conditions) -> int:
    """Every heap has room to start within a page."""
    limit = conditions.limit
    return SIZE_CAP if limit is None else limit + page_down(conditions.offset)


class _Progress:
    """One case's steps, as far as they are made. `lengths` and `made` are as in `Replayed`."""

    def __init__(self, session: Session, case: Case, point: Point | None) -> None:
        self._session, self._case, self._point = session, case, point
        self._steps = iter(unrolled(case.steps))
        self._parts = parts_of(case.steps) if point else None
        # A case needs a step, even if set-up has already broken a rule.
        self.lengths = [min(1, len(case.steps))] * len(session.judge.findings)
        self.made: list[tuple[Step, int]] = []

    def make_all(self, calls: int | None = None) -> Step | None:
        """Gives the first step that was not made."""
        for index, step in self._steps:
            if not self._session.alive or self._session.judge.calls == calls:
                return step
            self._make(index, step)
        return None

    def _make(self, index: int, step: Step) -> None:
        position, meanwhile = len(self.made), None
        if self._point and self._parts and index == len(self._parts.before):
            meanwhile = Meanwhile(self._point, self._make_second_calls)
        try:
            result = self._session.make(step, meanwhile)
        except BrklabError as error:
            if meanwhile and self._session.is_interrupted:
                raise
            raise BrklabError(f"{self._case.origin}:{step.line}: {error}") from None
        if step.op in _GIVING:
            self.made.insert(position, (step, result or 0))
        if self._session.judge.findings:
            self.note_findings(index + 1)

    def _make_second_calls(self) -> None:
        assert self._parts
        for index, step in islice(self._steps, len(self._parts.second)):
            if self._session.alive:
                self._make(index, step)

    def note_findings(self, length: int) -> None:
        self.lengths += [length] * (len(self._session.judge.findings) - len(self.lengths))


class Runner:
    """It runs cases on a guest, judged by the `counted` checks.

    Cases with a limit up to `reach` share machines, and so the code that those have translated.
    Any other case gets a fresh machine. `output` takes what the guest prints, and `prepare` is
    given each shared session when it is made.
    """

    def __init__(
        self,
        guest: Guest,
        counted: frozenset[str] = frozenset(),
        reach: int | None = None,
        output: Callable[[int, bytes], None] | None = None,
        prepare: Callable[[Session], None] = lambda _session: None,
    ) -> None:
        self._prepare = prepare
        self.guest, self.counted, self._reach, self._output = guest, counted, reach, output
        self._sessions: dict[bool, Session] = {}

    def _session(self, conditions: Conditions, *, watch: bool) -> Session:
        limit = limit_of(conditions)
        if self._reach is None or limit > self._reach:
            return Session(self.guest, limit, watch=watch)
        if watch not in self._sessions:
            self._sessions[watch] = Session(self.guest, self._reach, watch=watch)
            self._prepare(self._sessions[watch])
        return self._sessions[watch]

    def sharing(self, conditions: Conditions) -> "Runner":
        """One that is silent, and keeps its machines for many runs under these conditions."""
        limit = limit_of(conditions)
        if self._reach is not None and limit <= self._reach and not self._output:
            return self
        return Runner(self.guest, self.counted, limit)

    def begin(
        self,
        case: Case,
        observers: Sequence[Observer],
        *,
        watch: bool = True,
        stacks: bool = True,
        sink: Emit | None = None,
        counted: frozenset[str] | None = None,
    ) -> Session:
        """A session under the case's conditions, for whoever makes the steps one by one."""
        session = self._session(case.conditions, watch=watch)
        session.process.stacks.on = stacks
        if self._output:
            session.caller.traps.write = self._output
        session.begin(
            case.conditions, self.counted if counted is None else counted, observers, sink
        )
        return session

    def after(self, case: Case) -> Session:
        """A session that has made the case's steps, for calls that nobody will judge."""
        session = self.begin(case, [Fills()], watch=False, stacks=False)
        _Progress(session, case, None).make_all()
        session.process.listeners.clear()
        return session

    def run(
        self, session: Session, case: Case, *, point: Point | None = None, calls: int | None = None
    ) -> Replayed:
        """Make the case's steps, or only its first `calls` calls, on a session that has just begun.

        Any interruption comes at `point`.
        """
        progress, judge = _Progress(session, case, point), session.judge
        with many_runs():
            stopped_at = progress.make_all(calls)
            if calls is None:
                session.conclude()
                progress.note_findings(len(case.steps))
        run, lengths = judge.summary(), progress.lengths
        findings = tuple(
            replace(finding, steps=format_steps(case.steps[:length]))
            for finding, length in zip(run.findings, lengths, strict=True)
        )
        results = tuple(result for _, result in progress.made)
        run = replace(run, findings=findings, results=results, notes=session.notes())
        end = session.alive, stopped_at, session.accesses, session.gave_up, *session.probed
        return Replayed(run, tuple(lengths), tuple(progress.made), *end, judge.tainted)
