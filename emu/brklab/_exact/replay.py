"""Running cases on the exact engine."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from brklab._checks.findings import Run
from brklab._errors import BrklabError
from brklab._exact.fills import Fills
from brklab._exact.observer import Observer
from brklab._exact.session import Session
from brklab._loader.guest import Guest
from brklab._trace.case import Case, Conditions
from brklab._trace.events import Emit
from brklab._trace.ops import OPERATIONS
from brklab._trace.script import unrolled
from brklab._trace.steps import Step, format_step
from brklab._words import page_down


class Replayed(Struct, frozen=True):
    """What came of one case.

    `lengths` says how many steps each finding took, and `made` pairs allocations with results.
    If the guest is no longer `alive`, `stopped_at` is the first step that was not made. It
    `gave_up` if that was C++'s legal way to refuse a request. `probes` are the calls that checks
    made after the last step, and one of those may have died.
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


class Replayer:
    """The one way to run a case on a guest, judged by the `counted` checks.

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
        self._guest, self._counted, self._reach, self._output = guest, counted, reach, output
        self._sessions: dict[bool, Session] = {}

    def _session(self, conditions: Conditions, *, watch: bool) -> Session:
        limit = conditions.limit
        if limit is not None:
            limit += page_down(conditions.offset)  # every heap has room to start within a page
        if self._reach is None or limit is None or limit > self._reach:
            return Session(self._guest, limit, watch=watch)
        if watch not in self._sessions:
            self._sessions[watch] = Session(self._guest, self._reach, watch=watch)
            self._prepare(self._sessions[watch])
        return self._sessions[watch]

    def begin(
        self,
        case: Case,
        observers: Sequence[Observer],
        *,
        watch: bool = True,
        stacks: bool = True,
        sink: Emit | None = None,
    ) -> Session:
        """A session under the case's conditions, for whoever makes the steps one by one."""
        session = self._session(case.conditions, watch=watch)
        session.process.stacks.on = stacks
        if self._output:
            session.caller.traps.write = self._output
        session.begin(case.conditions, self._counted, observers, sink)
        return session

    def replay(
        self,
        case: Case,
        observers: Sequence[Observer] = (),
        *,
        watch: bool = True,
        stacks: bool = True,
        sink: Emit | None = None,
        calls: int | None = None,
    ) -> Replayed:
        """Make the case's steps, or only its first `calls` calls. Events go to `sink`.

        `watch` adds the memory hooks, and `stacks` says where things happened. Both cost time.
        """
        session = self.begin(case, [Fills(), *observers], watch=watch, stacks=stacks, sink=sink)
        judge, stopped_at = session.judge, None
        # A case needs a step, even if set-up has already broken a rule.
        lengths = [min(1, len(case.steps))] * len(judge.findings)
        made: list[tuple[Step, int]] = []
        for index, step in unrolled(case.steps):
            if not session.alive or judge.calls == calls:
                stopped_at = step
                break
            try:
                result = session.make(step)
            except BrklabError as error:
                raise BrklabError(f"{case.origin}:{step.line}: {error}") from None
            if OPERATIONS[step.op].gives in ("block", "break"):
                made.append((step, result or 0))
            lengths += [index + 1] * (len(judge.findings) - len(lengths))
        if calls is None:
            session.conclude()
            lengths += [len(case.steps)] * (len(judge.findings) - len(lengths))
        run = judge.summary()
        findings = tuple(
            replace(finding, steps=tuple(map(format_step, case.steps[:length])))
            for finding, length in zip(run.findings, lengths, strict=True)
        )
        results = tuple(result for _, result in made)
        run = replace(run, findings=findings, results=results, notes=session.notes())
        end = session.alive, stopped_at, session.accesses, session.gave_up, *session.probed
        return Replayed(run, tuple(lengths), tuple(made), *end)
