"""One run of a whole program under trace."""

from contextlib import ExitStack
from functools import partial

from msgspec.structs import replace

from brklab._checks.catalog import Selection
from brklab._checks.findings import Run
from brklab._checks.judge import Judge
from brklab._kernel.timer import Runner, Timer
from brklab._loader.guest import Guest
from brklab._machine.cpu import Stop
from brklab._machine.native import AttachedDevices
from brklab._process.process import Process
from brklab._process.survey import traits_of
from brklab._process.traps import replace_functions
from brklab._program.c_tracer import CTracer
from brklab._program.failures import FailingAllocation
from brklab._program.firmware.devices import with_device_advice, with_polling_advice
from brklab._program.firmware.handlers import HandlerWatch
from brklab._program.firmware.progress import Progress
from brklab._program.firmware.waiting import Waking
from brklab._program.go_tracer import GoTracer
from brklab._program.launch import Launch, ProgramEnd
from brklab._program.memcheck import Memcheck
from brklab._program.plan9 import Plan9Process, Plan9System, fault_of
from brklab._program.sampler import OutputWatch, Sampler
from brklab._program.summary import FirstCalls, summary_of
from brklab._text import count
from brklab._trace.case import Conditions
from brklab._trace.events import Call, Emit, Event, Exit, Fault, to_all

_BUDGET, _GO_BUDGET, _BUDGET_PER_CALL = 300_000_000, 100_000_000_000, 20_000
_LOOKS_AT_PROGRESS = 64
_NEEDS_TRUE_CALLS = frozenset({"no-progress", "last-block-free"})
"""These would blame the allocator for frees that were put off, and for failures that were made."""
INTERRUPTED = "the program was interrupted"
"""The failure of a run that Ctrl-C ended. Whoever gets it must raise the interrupt again."""


class _Enough(Exception):
    """The program has made the calls that `--stop-after` allows."""


class OneRun:
    """A process, and all that watches it. Under `--memcheck`, `run` may raise `Crowded`."""

    def __init__(
        self, guest: Guest, conditions: Conditions, launch: Launch, selection: Selection
    ) -> None:
        self._guest, self._launch, image = guest, launch, guest.image
        process_type = Plan9Process if image.system == "plan9" else Process
        self._process = process = process_type(guest, conditions.limit)
        process.machine.prefers_block_hooks = not image.is_go
        process.heap.open(conditions)
        self._counted = selection.counted(guest.allocator.contract, driven=False)
        if launch.memcheck or launch.fail_alloc:
            self._counted -= _NEEDS_TRUE_CALLS
        process.judges_stack = "stack-reserve" in self._counted
        usual = _GO_BUDGET if image.is_go else _BUDGET
        self._budget = launch.budget or max(usual, _BUDGET_PER_CALL * (launch.stop_after or 0))
        self._memcheck: Memcheck | None = None
        self._failing: FailingAllocation | None = None
        self._system: Plan9System | None = None
        self._calls_before_main: int | None = None

    def run(self, sink: Emit | None) -> Run:
        process, launch = self._process, self._launch
        with ExitStack() as stack:
            if launch.gdb is not None:
                from brklab._debugger import debugging

                sink = to_all(sink, stack.enter_context(debugging(process, launch.gdb)).observe)
            traits = replace(traits_of(self._guest, process), memcheck=launch.memcheck)
            self.judge = judge = Judge(process.header(driven=False), traits, self._counted, sink)
            process.listeners.append(judge.observe)
            first_calls, handlers = FirstCalls(process, judge), HandlerWatch(process)
            if launch.fails_each and (main := process.image.function("main")):
                process.machine.on_entry(main.address, self._main_begins)
            process.grant_areas()
            try:
                end = self._trace()
            except KeyboardInterrupt:
                end = ProgramEnd(limit=INTERRUPTED)
            process.emit(Exit(end.status))
        run = summary_of(self._guest, judge, end)
        findings = first_calls.with_steps(run.findings)
        tellers = handlers, self._failing, self._memcheck
        return replace(
            run,
            findings=self._failing.marked(findings) if self._failing else findings,
            notes=(*run.notes, *(note for each in tellers if each for note in each.notes())),
            _calls_before_main=self._calls_before_main or 0,
        )

    def _main_begins(self) -> None:
        if self._calls_before_main is None:
            self._calls_before_main = self.judge.calls

    def _trace(self) -> ProgramEnd:
        process, launch, judge = self._process, self._launch, self.judge
        tracer, sampler = self._tracer(), Sampler(process, launch.cpu_period)
        self._progress = Progress(judge, self._budget)
        replace_functions(process)
        self._devices = AttachedDevices(process.machine, launch.devices) if launch.devices else None
        if launch.stop_after:
            process.listeners.append(self._stop_in_time)
        if not process.image.is_go:
            launch = OutputWatch(process, lambda: judge.calls).around(launch)
        try:
            if isinstance(process, Plan9Process):
                end = self._on_plan9(process, launch, tracer, sampler)
            else:
                from brklab._program.standalone import execute

                end = execute(process, launch, self._budget, sampler.around(self._runner()))
        except _Enough:
            note = f"stopped after {count(judge.calls, 'call')}, as --stop-after asks"
            end = ProgramEnd("", notes=(note,), is_cut_short=True)
        end = (
            self._finish_go(end, tracer)
            if isinstance(tracer, GoTracer)
            else self._finish(end, tracer)
        )
        sampler.flush()
        return end

    def _tracer(self) -> CTracer | GoTracer:
        process, launch = self._process, self._launch
        if isinstance(process, Plan9Process) and (arena := process.allocator.go):
            return GoTracer(process, process.machine, arena)
        tracer = CTracer(process)
        if launch.memcheck:
            self._memcheck = Memcheck(process, tracer, self.judge, launch.spacing)
        if launch.fail_alloc:
            self._failing = FailingAllocation(process, tracer, self.judge, launch.fail_alloc)
        return tracer

    def _stop_in_time(self, event: Event) -> None:
        has_returned = type(event) is Call and event.result is not None
        if has_returned and self.judge.calls >= (self._launch.stop_after or 0):
            raise _Enough

    def _runner(self) -> Runner:
        machine, period = self._process.machine, max(self._budget // _LOOKS_AT_PROGRESS, 1)
        spent = 0

        def look() -> None:
            nonlocal spent
            self._progress.look(spent := spent + period)

        return Timer(machine, Waking(machine).run, period, look).run

    def _on_plan9(
        self, process: Plan9Process, launch: Launch, tracer: CTracer | GoTracer, sampler: Sampler
    ) -> ProgramEnd:
        self._system = system = Plan9System(process, launch, tracer)
        ticker, scheduler = system.kernel.ticker, system.kernel.scheduler
        plain = ticker.runner if process.image.is_go else Waking(process.machine).run

        def runner(address: int, instructions: int) -> Stop:
            self._progress.look(scheduler.spent)
            return plain(address, instructions)

        ticker.runner, ticker.on_tick = sampler.around(runner), sampler.take
        if isinstance(tracer, GoTracer):
            system.kernel.on_fault = partial(_go_faulted, process, tracer)
        return system.run(self._budget)

    def _finish_go(self, end: ProgramEnd, tracer: GoTracer) -> ProgramEnd:
        if end.fault:
            self._process.emit(end.fault)
        if not end.is_cut_short:
            tracer.finish()
        return replace(end, notes=(*end.notes, tracer.coverage()))

    def _finish(self, end: ProgramEnd, tracer: CTracer) -> ProgramEnd:
        """Decide what the end was, and tell the judge of all that is left."""
        if self._failing:
            end = self._failing.excused(end)
        if end.has_spent_budget and self._progress.goes_on():
            limit = (
                f"the program was still making allocator calls after {self._budget:,} "
                "instructions; end it with --stop-after N, or raise --budget"
            )
            end = ProgramEnd(limit=limit, notes=end.notes, is_cut_short=True)
        if self._memcheck:
            self._memcheck.finish(end, self._system.other_stacks() if self._system else ())
        if end.fault:
            self._process.emit(self._explained(end.fault))
        if not (end.is_cut_short or end.has_given_up):
            tracer.finish()
        return end

    def _explained(self, fault: Fault) -> Fault:
        if fault.check == "hang" and self._devices:
            return with_polling_advice(fault, self._devices, self._budget)
        return with_device_advice(self._process, fault) if fault.check == "crash" else fault


def _go_faulted(process: Process, tracer: GoTracer, cause: Stop | int) -> None:
    """Go handles a fault itself, and one outside the arena is the program's own business."""
    if tracer.in_call():
        tracer.died(fault_of(process, cause))
