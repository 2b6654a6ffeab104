"""One run of a whole program under trace."""

import shlex
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from msgspec.structs import replace

from brklab._allocator.source import GivenPool
from brklab._checks.catalog import Selection
from brklab._checks.findings import Finding, Run
from brklab._checks.judge import Judge
from brklab._image.model import Image
from brklab._kernel.segment import IN_USE
from brklab._kernel.timer import Runner, Timer
from brklab._loader.features import with_possible_checks
from brklab._loader.guest import Guest, no_go_arena
from brklab._machine.cpu import Stop
from brklab._machine.native import attach_devices
from brklab._process.process import Process
from brklab._process.survey import traits_of
from brklab._process.traps import replace_functions
from brklab._program.c_tracer import CTracer
from brklab._program.failures import FailingAllocation
from brklab._program.firmware import (
    HandlerWatch,
    Progress,
    Waking,
    growth_notes,
    with_device_advice,
)
from brklab._program.go_tracer import GoTracer
from brklab._program.launch import KILLED, Launch, ProgramEnd
from brklab._program.memcheck import Memcheck
from brklab._program.plan9 import Plan9Process, Plan9System, fault_of
from brklab._program.sampler import OutputWatch, Sampler
from brklab._program.standalone import execute
from brklab._text import as_argument, count
from brklab._trace.calls import StepRecorder
from brklab._trace.case import Conditions
from brklab._trace.events import Call, Emit, Event, Exit
from brklab._trace.steps import format_step

_BUDGET, _GO_BUDGET, _BUDGET_PER_CALL = 300_000_000, 100_000_000_000, 20_000
_STEPS_KEPT, _LOOKS = 10_000, 64
_NEEDS_TRUE_CALLS = frozenset({"no-progress", "last-block-free"})
"""These would blame the allocator for frees that were put off, and for failures that were made."""
INTERRUPTED = "the program was interrupted"
"""The failure of a run that Ctrl-C ended. Whoever gets it must raise the interrupt again."""


class _Enough(Exception):
    """The program has made the calls that `--stop-after` allows."""


class OneRun:
    """A process, and all that watches it. Under `--memcheck`, `run` may raise `Crowded`.

    `spaces` and `may_restart` are as in `Memcheck`.
    """

    def __init__(
        self,
        guest: Guest,
        conditions: Conditions,
        launch: Launch,
        selection: Selection,
        sink: Emit | None,
        *,
        spaces: bool = True,
        may_restart: bool = False,
    ) -> None:
        self._guest, self._launch, self._sink = guest, launch, sink
        image, allocator = guest.image, guest.allocator
        process_type = Plan9Process if image.system == "plan9" else Process
        self._process = process = process_type(guest, conditions.limit)
        process.machine.prefers_block_hooks = not image.is_go
        process.heap.open(conditions)
        self._counted = selection.counted(allocator.contract, driven=False)
        if launch.memcheck or launch.fail_alloc:
            self._counted -= _NEEDS_TRUE_CALLS
        process.judges_stack = "stack-reserve" in self._counted
        self._budget = launch.budget or max(
            _GO_BUDGET if image.is_go else _BUDGET, _BUDGET_PER_CALL * (launch.stop_after or 0)
        )
        self._spacing = {"spaces": spaces, "may_restart": may_restart}
        self._first_events: list[Event] = []
        self._memcheck: Memcheck | None = None
        self._failing: FailingAllocation | None = None
        self._system: Plan9System | None = None

    def run(self) -> Run:
        process, launch, sink = self._process, self._launch, self._sink
        with ExitStack() as stack:
            if launch.gdb is not None:
                from brklab._debugger import debugging

                debugger = stack.enter_context(
                    debugging(
                        process,
                        launch.gdb,
                        lambda line: print(line, file=__import__("sys").stderr, flush=True),
                    )
                )
                sink = partial(_tell_both, sink, debugger.observe) if sink else debugger.observe
            traits = replace(traits_of(self._guest, process), memcheck=launch.memcheck)
            self.judge = judge = Judge(process.header(driven=False), traits, self._counted, sink)
            self._progress, self._handlers = Progress(judge, self._budget), HandlerWatch(process)
            process.listeners += [judge.observe, self._keep]
            process.grant_areas()
            try:
                end = self._finish(self._execute())
            except KeyboardInterrupt:
                end = ProgramEnd(limit=INTERRUPTED)
            process.emit(Exit(end.status))
        return self._summary(end)

    def _keep(self, event: Event) -> None:
        """For the steps of a finding. After so many, this stops listening."""
        self._first_events.append(event)
        if len(self._first_events) >= 4 * _STEPS_KEPT or self.judge.calls >= _STEPS_KEPT:
            self._process.listeners = [e for e in self._process.listeners if e != self._keep]

    def _stop_in_time(self, event: Event) -> None:
        if (
            type(event) is Call
            and self.judge.calls == self._launch.stop_after
            and event.result is not None
        ):
            raise _Enough

    def _execute(self) -> ProgramEnd:
        process, launch, judge = self._process, self._launch, self.judge
        self._tracer: CTracer | GoTracer
        if isinstance(process, Plan9Process) and (arena := process.allocator.go):
            self._tracer = GoTracer(process, process.machine, arena)
        else:
            self._tracer = tracer = CTracer(process)
            if launch.memcheck:
                self._memcheck = Memcheck(process, tracer, judge, **self._spacing)
            if launch.fail_alloc:
                self._failing = FailingAllocation(process, tracer, judge, launch.fail_alloc)
        replace_functions(process)
        if launch.devices:
            attach_devices(process.machine, launch.devices)
        if launch.stop_after:
            process.listeners.append(self._stop_in_time)
        if not process.image.is_go:
            launch = OutputWatch(process, lambda: judge.calls).around(launch)
        self._sampler = Sampler(process, launch.cpu_period)
        try:
            if isinstance(process, Plan9Process):
                return self._on_plan9(process, launch)
            return execute(process, launch, self._budget, self._sampler.around(self._runner()))
        except _Enough:
            note = f"stopped after {count(judge.calls, 'call')}, as --stop-after asks"
            return ProgramEnd("", notes=(note,), is_cut_short=True)

    def _runner(self) -> Runner:
        machine, period, spent = self._process.machine, max(self._budget // _LOOKS, 1), 0

        def look() -> None:
            nonlocal spent
            self._progress.look(spent := spent + period)

        return Timer(machine, Waking(machine).run, period, look).run

    def _on_plan9(self, process: Plan9Process, launch: Launch) -> ProgramEnd:
        self._system = system = Plan9System(process, launch, tracer := self._tracer)
        ticker, scheduler = system.kernel.ticker, system.kernel.scheduler
        plain = ticker.runner if process.image.is_go else Waking(process.machine).run

        def runner(address: int, instructions: int) -> Stop:
            self._progress.look(scheduler.spent)
            return plain(address, instructions)

        ticker.runner, ticker.on_tick = self._sampler.around(runner), self._sampler.take
        if isinstance(tracer, GoTracer):
            system.kernel.on_fault = partial(_go_faulted, process, tracer)
        return system.run(self._budget)

    def _finish(self, end: ProgramEnd) -> ProgramEnd:
        """Decide what the end was, and tell the judge of all that is left."""
        process, tracer = self._process, self._tracer
        if isinstance(tracer, GoTracer):
            end = replace(end, notes=(*end.notes, tracer.coverage()))
        elif self._failing and self._failing.is_deliberate(end):
            how = end.fault.message if end.fault else f"status {end.status}"
            end = ProgramEnd(
                "",
                notes=(*end.notes, f"the program gave up in good order: {how}"),
                has_given_up=bool(end.fault),
            )
        elif end.has_spent_budget and self._progress.goes_on():
            limit = (
                f"the program was still making allocator calls after {self._budget:,} instructions; "
                "end it with --stop-after N, or raise --budget"
            )
            end = ProgramEnd(limit=limit, notes=end.notes, is_cut_short=True)
        if self._memcheck and (
            end.is_cut_short or not (end.fault or end.limit or end.has_given_up)
        ):
            others = self._system.other_stacks() if self._system else ()
            self._memcheck.leaks.report(others, was_stopped=end.is_cut_short)
        if end.fault:
            if self._memcheck:
                self._memcheck.spacing.before_fault()
            process.emit(with_device_advice(process, end.fault))
        if isinstance(tracer, GoTracer) or not (end.is_cut_short or end.has_given_up):
            tracer.finish()
        self._sampler.flush()
        return end

    def _summary(self, end: ProgramEnd) -> Run:
        guest, judge = self._guest, self.judge
        run = with_possible_checks(judge.summary(), guest, driven=False)
        if end.fault or end.limit or end.has_given_up:
            unscanned = (
                {"leak"} - {finding.check for finding in run.findings}
                if not end.is_cut_short
                else set()
            )
            run = replace(run, checks=tuple(name for name in run.checks if name not in unscanned))
        told = not end.status or (end.status == KILLED and run.findings)
        ended = "" if told else f"the program ended with status {end.status!r}"
        findings = tuple(map(self._with_steps, run.findings))
        return replace(
            run,
            findings=self._failing.marked(findings) if self._failing else findings,
            failure=end.limit or ended,
            notes=(*end.notes, *self._notes(run, end)),
            _out_of_memory=bool(ended and not end.limit) and _was_refused(judge),
        )

    def _notes(self, run: Run, end: ProgramEnd) -> Iterator[str]:
        guest, judge = self._guest, self.judge
        if guest.allocator.contract == "none":
            yield _checks_off(guest.image, judge.counted)
        elif run.succeeded and not (judge.heap.break_moved or isinstance(guest.source, GivenPool)):
            yield "the break never moved: every block came from static or mapped memory"
        if guest.allocator.go and not run.findings:
            yield f"`{search_command(guest.image)}` tries far more of the arena than a program does"
        if end.is_cut_short:
            yield from growth_notes(judge)
        yield from self._handlers.notes()
        yield from self._failing.notes() if self._failing else ()
        if self._memcheck and self._memcheck.spacing.was_crowded:
            yield "an allocation failed that might have fitted without --memcheck's padding"
        if judge.is_full:
            yield f"only the first {len(judge.findings)} findings are kept"

    def _with_steps(self, finding: Finding) -> Finding:
        last, recorder = finding._evidence.step, StepRecorder(self.judge.heap.header)
        calls = (event.step for event in self._first_events if type(event) is Call)
        if not last or last not in calls:
            return finding
        for event in self._first_events:
            recorder.observe(event)
        steps = [step for step in recorder.steps if 0 < step.line <= last]
        if not all(step.is_legal for step in steps):
            return finding
        return replace(finding, steps=tuple(map(format_step, steps)))


def _tell_both(first: Emit, second: Emit, event: Event) -> None:
    first(event)
    second(event)


def search_command(image: Image) -> str:
    return f"brklab fuzz {shlex.quote(as_argument(image.name))}"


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


def _go_faulted(process: Process, tracer: GoTracer, cause: Stop | int) -> None:
    """Go handles a fault itself, and one outside the arena is the program's own business."""
    if tracer.in_call():
        tracer.died(fault_of(process, cause))
