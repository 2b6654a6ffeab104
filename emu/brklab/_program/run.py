"""Running a whole program under trace."""

import shlex
from functools import partial

from msgspec.structs import replace

from brklab._allocator.source import GivenPool
from brklab._checks.catalog import Selection
from brklab._checks.findings import Finding, Run
from brklab._checks.judge import Judge
from brklab._errors import BrklabError
from brklab._image.model import Image
from brklab._kernel.segment import IN_USE
from brklab._loader.features import with_possible_checks
from brklab._loader.guest import Guest, no_go_arena
from brklab._machine.cpu import Stop
from brklab._process.process import Process
from brklab._process.survey import traits_of
from brklab._process.traps import replace_functions
from brklab._program.c_tracer import CTracer
from brklab._program.go_tracer import GoTracer
from brklab._program.launch import Launch
from brklab._program.plan9 import KILLED, Plan9Process, Plan9System, ProgramEnd, fault_of
from brklab._program.sampler import OutputWatch, Sampler
from brklab._text import as_argument
from brklab._trace.calls import StepRecorder
from brklab._trace.case import Conditions
from brklab._trace.events import Brk, Call, Emit, Event, Exit
from brklab._trace.steps import format_step

_BUDGET, _GO_BUDGET = 300_000_000, 100_000_000_000
_STEPS_KEPT = 10_000
INTERRUPTED = "the program was interrupted"
"""The failure of a run that Ctrl-C ended. Whoever gets it must raise the interrupt again."""


def run_program(
    guest: Guest, conditions: Conditions, launch: Launch, selection: Selection, sink: Emit | None
) -> Run:
    image = guest.image
    if image.function("brklab_start") and not image.function("main"):
        raise BrklabError(f"{image.name} has no main; `{_search(image)}` needs none")
    allocator = guest.allocator
    process_type = Plan9Process if image.system == "plan9" else Process
    process = process_type(guest, conditions.limit)
    process.heap.open(conditions)
    header = process.header(driven=False)
    counted = selection.counted(allocator.contract, driven=False)
    process.judges_stack = "stack-reserve" in counted
    judge = Judge(header, traits_of(guest, process), counted, sink)
    recorder = StepRecorder(header)
    output = OutputWatch(process)
    break_moved = False

    def observe(event: Event) -> None:
        nonlocal break_moved
        break_moved |= isinstance(event, Brk) and event.new != event.old
        output.called |= isinstance(event, Call)
        if len(recorder.steps) < _STEPS_KEPT:
            recorder.observe(event)

    process.listeners += [observe, judge.observe]
    process.grant_areas()
    try:
        end = _execute(process, launch if image.is_go else output.around(launch))
    except KeyboardInterrupt:
        end = ProgramEnd(limit=INTERRUPTED)
    process.emit(Exit(end.status))
    run, notes = with_possible_checks(judge.summary(), guest, driven=False), list(end.notes)
    if allocator.contract == "none":
        notes.append(_checks_off(image, judge.counted))
    elif run.succeeded and not break_moved and not isinstance(guest.source, GivenPool):
        notes.append("the break never moved: every block came from static or mapped memory")
    told = not end.status or (end.status == KILLED and run.findings)
    ended = "" if told else f"the program ended with status {end.status!r}"
    if allocator.go and not run.findings:
        notes.append(f"`{_search(image)}` tries far more of the arena than a program does")
    return replace(
        run,
        findings=tuple(_with_steps(finding, recorder) for finding in run.findings),
        failure=end.limit or ended,
        notes=tuple(notes),
        _out_of_memory=bool(ended and not end.limit) and _was_refused(judge),
    )


def _search(image: Image) -> str:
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


def _with_steps(finding: Finding, recorder: StepRecorder) -> Finding:
    last = finding._evidence.step
    if last > _STEPS_KEPT:
        return finding
    steps = [step for step in recorder.steps if 0 < step.line <= last]
    if not all(step.is_legal for step in steps):
        return finding
    return replace(finding, steps=tuple(map(format_step, steps)))


def _execute(process: Process, launch: Launch) -> ProgramEnd:
    tracer: CTracer | GoTracer
    sampler = Sampler(process, launch.cpu_period)
    if isinstance(process, Plan9Process):
        arena = process.allocator.go
        tracer = GoTracer(process, process.machine, arena) if arena else CTracer(process)
        replace_functions(process)
        default = _GO_BUDGET if process.image.is_go else _BUDGET
        system = Plan9System(process, launch, tracer)
        ticker = system.kernel.ticker
        ticker.runner, ticker.on_tick = sampler.around(ticker.runner), sampler.take
        if isinstance(tracer, GoTracer):
            system.kernel.on_fault = partial(_go_faulted, process, tracer)
        end = system.run(launch.budget or default)
    else:
        from brklab._program.standalone import execute

        tracer = CTracer(process)
        replace_functions(process)
        end = ProgramEnd(execute(process, launch, sampler.around(process.machine.run_within)))
    tracer.finish()
    sampler.flush()
    return (
        replace(end, notes=(*end.notes, tracer.coverage())) if isinstance(tracer, GoTracer) else end
    )


def _go_faulted(process: Process, tracer: GoTracer, cause: Stop | int) -> None:
    """Go handles a fault itself, and one outside the arena is the program's own business."""
    if tracer.in_call():
        tracer.died(fault_of(process, cause))
