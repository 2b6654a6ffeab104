"""Running a whole program: once, or as often as `--memcheck` and `--fail-alloc each` need."""

import gc
from contextlib import closing
from functools import partial
from typing import Protocol

from msgspec.structs import replace

from brklab._checks.catalog import Selection
from brklab._checks.findings import Finding, Run, fault_key
from brklab._errors import BrklabError
from brklab._loader.guest import Guest, require_allocator
from brklab._program.failures import AllocatingStacks
from brklab._program.launch import Launch, SpacingRule
from brklab._program.memcheck import Crowded
from brklab._program.one_run import INTERRUPTED, OneRun
from brklab._program.reruns import Reruns
from brklab._program.summary import search_command
from brklab._text import count
from brklab._trace.case import Conditions
from brklab._trace.events import Emit

_RERUN_LIMIT, _RUNS_PER_COLLECTION = 1000, 16


class _Attempt(Protocol):
    def __call__(self, sink: Emit | None, number: int | None, *, silent: bool) -> Run:
        """A run in which the allocation with that number fails."""


def run_program(
    guest: Guest, conditions: Conditions, launch: Launch, selection: Selection, sink: Emit | None
) -> Run:
    _refuse_unfit(guest, launch)
    if not (launch.memcheck or launch.fails_each):
        return OneRun(guest, conditions, launch, selection).run(sink)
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

    def fresh(spacing: SpacingRule) -> OneRun:
        launch = reruns.launch(silent=silent)
        if spacing == "unless-crowded" and (launch.writable or launch.gdb is not None):
            spacing = "always"  # a second run would meet the first one's files, or lose gdb
        launch = replace(launch, fail_alloc=number, spacing=spacing)
        return OneRun(guest, conditions, launch, selection)

    first = fresh("unless-crowded")
    try:
        return first.run(sink)
    except Crowded:
        run = fresh("never").run(sink)
    note = (
        f"call {first.judge.calls + 1:,} found no room, so the program was run again with no block "
        "padded or held back; from there on, a misuse that lands in a live block is missed"
    )
    findings = _joined(tuple(first.judge.findings.values()), run.findings)
    return replace(run, findings=findings, notes=(*run.notes, note))


def _joined(known: tuple[Finding, ...], more: tuple[Finding, ...]) -> tuple[Finding, ...]:
    keys = {fault_key(finding, by_line=True) for finding in known}
    return (*known, *(each for each in more if fault_key(each, by_line=True) not in keys))


def _failing_each(attempt: _Attempt, sink: Emit | None) -> Run:
    """Only the first run is heard. A later one joins the trace if it has a new finding."""
    stacks = AllocatingStacks(sink)
    run = attempt(stacks.observe, None, silent=False)
    numbers, tried = stacks.first_allocations(run._calls_before_main), 0
    for number in numbers[:_RERUN_LIMIT]:
        if run.failure == INTERRUPTED:
            break
        again, tried = attempt(None, number, silent=True), tried + 1
        if not tried % _RUNS_PER_COLLECTION:
            gc.collect()  # a machine is in a cycle, and holds far more memory than Python can see
        findings = _joined(run.findings, again.findings)
        if sink and len(findings) > len(run.findings) and again.failure != INTERRUPTED:
            again = attempt(sink, number, silent=True)
        failure = again.failure and f"with --fail-alloc {number}, {again.failure}"
        failure = INTERRUPTED if again.failure == INTERRUPTED else run.failure or failure
        checks = tuple(sorted({*run.checks, *again.checks}))
        run = replace(run, findings=findings, failure=failure, checks=checks)
    stacks_seen = count(len(numbers), "allocating stack")
    note = f"an allocation was made to fail at {tried:,} of its {stacks_seen}, each in a new run"
    return replace(run, notes=(*run.notes, note))
