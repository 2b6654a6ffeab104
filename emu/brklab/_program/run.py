"""Running a whole program: once, or as often as `--memcheck` and `--fail-alloc each` need."""

from contextlib import closing
from functools import partial
from typing import Protocol

from msgspec.structs import replace

from brklab._checks.catalog import Selection
from brklab._checks.findings import Finding, Run, fault_key
from brklab._errors import BrklabError
from brklab._loader.guest import Guest, require_allocator
from brklab._program.failures import AllocatingStacks
from brklab._program.launch import Launch
from brklab._program.memcheck import Crowded
from brklab._program.one_run import INTERRUPTED, OneRun, search_command
from brklab._program.reruns import Reruns
from brklab._text import count
from brklab._trace.case import Conditions
from brklab._trace.events import Emit

_RERUN_LIMIT = 1000


class _Attempt(Protocol):
    def __call__(self, sink: Emit | None, number: int | None, *, silent: bool) -> Run:
        """A run in which the allocation with that number fails."""


def run_program(
    guest: Guest, conditions: Conditions, launch: Launch, selection: Selection, sink: Emit | None
) -> Run:
    _refuse_unfit(guest, launch)
    if not (launch.memcheck or launch.fails_each):
        return OneRun(guest, conditions, launch, selection, sink).run()
    with closing(Reruns(launch)) as reruns:
        attempt = partial(_attempt, guest, conditions, selection, reruns)
        if launch.fails_each:
            return _failing_each(attempt, sink)
        return attempt(sink, launch.fail_alloc, silent=False)


def _refuse_unfit(guest: Guest, launch: Launch) -> None:
    image = guest.image
    if image.function("brklab_start") and not image.function("main"):
        raise BrklabError(f"{image.name} has no main; `{search_command(image)}` needs none")
    if launch.memcheck or launch.fail_alloc or launch.fails_each:
        option = "--memcheck" if launch.memcheck else "--fail-alloc"
        if image.is_go:
            raise BrklabError(f"{option} is for C and C++; a Go program's blocks are its runtime's")
        if guest.allocator.contract == "sbrk":
            raise BrklabError(f"{option} needs an allocator, and {image.name} has only an sbrk")
        if guest.allocator.contract == "none":
            require_allocator(guest)


def _attempt(
    guest: Guest,
    conditions: Conditions,
    selection: Selection,
    reruns: Reruns,
    sink: Emit | None,
    number: int | None,
    *,
    silent: bool,
) -> Run:
    """If spacing blocks out crowds the heap, the program starts again with none."""

    def fresh(*, spaces: bool) -> OneRun:
        launch = replace(reruns.launch(silent=silent), fail_alloc=number)
        may_restart = spaces and not launch.writable and launch.gdb is None
        return OneRun(
            guest, conditions, launch, selection, sink, spaces=spaces, may_restart=may_restart
        )

    first = fresh(spaces=True)
    try:
        return first.run()
    except Crowded:
        run = fresh(spaces=False).run()
    note = (
        f"call {first.judge.calls + 1:,} found no room, so the program was run again with no block "
        "padded or held back; from there on, a misuse that lands in a live block is missed"
    )
    findings = _joined(tuple(first.judge.findings.values()), run.findings)
    return replace(run, findings=findings, notes=(*run.notes, note))


def _joined(known: tuple[Finding, ...], more: tuple[Finding, ...]) -> tuple[Finding, ...]:
    keys = set(map(fault_key, known))
    return (*known, *(finding for finding in more if fault_key(finding) not in keys))


def _failing_each(attempt: _Attempt, sink: Emit | None) -> Run:
    """Only the first run is heard. A later one joins the trace if it has a new finding."""
    stacks = AllocatingStacks(sink)
    run = attempt(stacks.observe, None, silent=False)
    numbers, tried = stacks.first_allocations(), 0
    for number in numbers[:_RERUN_LIMIT]:
        if run.failure == INTERRUPTED:
            break
        again, tried = attempt(None, number, silent=True), tried + 1
        findings = _joined(run.findings, again.findings)
        if sink and len(findings) > len(run.findings) and again.failure != INTERRUPTED:
            again = attempt(sink, number, silent=True)
        failure = again.failure and f"with --fail-alloc {number}, {again.failure}"
        failure = INTERRUPTED if again.failure == INTERRUPTED else run.failure or failure
        run = replace(run, findings=findings, failure=failure)
    which = "its" if tried == len(numbers) else f"the first {tried:,} of its"
    note = f"it was run again for each of {which} {count(len(numbers), 'allocating stack')}, with one failure"
    return replace(run, notes=(*run.notes, note))
