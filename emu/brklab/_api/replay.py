"""`replay`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TextIO, Unpack

from msgspec.structs import replace

from brklab._allocator.substitutes import with_substitutes
from brklab._api.options import Options, Request, request_for
from brklab._api.outputs import guarding
from brklab._api.recording import recording
from brklab._blame import explain
from brklab._checks.catalog import Feature
from brklab._checks.findings import Result, Run
from brklab._errors import BrklabError
from brklab._exact.replay import Replayer
from brklab._exact.runner import Replayed
from brklab._files import PathLike
from brklab._loader.features import with_possible_checks
from brklab._loader.guest import Guest, require_allocator
from brklab._process.thread_safety import takes_a_lock
from brklab._text import printable_lines
from brklab._trace.calls import read_calls
from brklab._trace.case import Case
from brklab._trace.events import Emit
from brklab._trace.ops import CALLS
from brklab._words import MIB

_OUTPUT_LIMIT = MIB
UNEXPLAINED_DEATH = "the guest died, by a check that was left out"


def replay(
    guest: PathLike,
    calls: PathLike,
    *,
    trace: PathLike | None = None,
    log: TextIO | None = None,
    gdb: int | None = None,
    **options: Unpack[Options],
) -> Result:
    """Make the calls in a script, case, trace or Go debug log, and check each one.

    Events are saved to `trace`, and printed readably on `log`. With a port in `gdb`, the calls are
    then made again for gdb to debug, on one target.
    """
    with guarding(trace):
        request = request_for(guest, options)
        pairs = list(guests_with_cases(request, read_calls(calls)))
        if gdb is not None:
            return Result((_debugged(pairs, request, gdb, trace, log),))
        with recording(trace, log) as sink:
            return Result(tuple(replay_on(*pair, request, sink) for pair in pairs))


def _debugged(
    pairs: list[tuple[Guest, Case]],
    request: Request,
    port: int,
    trace: PathLike | None,
    log: TextIO | None,
) -> Run:
    from brklab._debugger import check_port
    from brklab._exact.debugged import DebuggedReplay

    if len(set(request.spec.targets)) > 1:
        raise BrklabError("gdb debugs one binary, so give only one --target")
    check_port(port)
    (guest, case), *others = pairs
    with recording(trace, log) as sink:
        run = replay_on(guest, case, request, sink)
    if log:
        log.flush()
    DebuggedReplay(guest, request.counted(guest, case), case, run.findings).serve(port)
    left = (each.image.target.name for each, _ in others)
    notes = (f"{name} was not run: gdb debugs one --target" for name in left)
    return replace(run, notes=(*run.notes, *notes))


def guests_with_cases(
    request: Request, cases: dict[str, Case], *, as_recorded: bool = False
) -> Iterator[tuple[Guest, Case]]:
    """Each guest with its case.

    A trace has one for each target, with a start of its own, and may be of another allocator.
    So calls that the guest lacks are replaced, unless they are wanted `as_recorded`.
    """
    first = next(iter(cases.values()))
    for guest in request.load(first):
        case = cases.get(target := guest.image.target.name, first)
        if case.start != first.start:
            [guest] = request.on(target).load(case)
        case = request.case(case)
        yield guest, case if "" in cases or as_recorded else with_substitutes(case, guest.allocator)


def guest_output() -> Callable[[int, bytes], None]:
    """A guest's debugging output goes to standard error, up to a limit."""
    left = _OUTPUT_LIMIT

    def write(_fd: int, data: bytes) -> None:
        nonlocal left
        with suppress(OSError):
            sys.stderr.write(printable_lines(data[:left].decode(errors="replace")))
        left = max(left - len(data), 0)

    return write


def replay_on(
    guest: Guest, case: Case, request: Request, sink: Emit | None, *, watch: bool = True
) -> Run:
    if any(step.op in CALLS for step in case.steps):
        require_allocator(guest)
    counted = request.counted(guest, case)
    replayed = Replayer(guest, counted, output=guest_output()).replay(case, watch=watch, sink=sink)
    run = _compared_with_log(replayed, case)
    notes = [*case.notes, *run.notes]
    if replayed.gave_up:
        notes.append("a call that could not allocate threw, aborted or trapped, as C++ allows")
    if replayed.stopped_at:
        notes.append(
            f"the guest died, so the steps from line {replayed.stopped_at.line} were not made"
        )
    explained = replayed.alive or replayed.gave_up or run.findings
    failure = "" if explained else UNEXPLAINED_DEATH
    findings = tuple(explain(finding, guest, case) for finding in run.findings)
    run = replace(run, findings=findings, notes=tuple(notes), failure=failure)
    return request.finish(with_driven_checks(run, guest), guest)


def with_driven_checks(run: Run, guest: Guest) -> Run:
    """A run whose calls brklab made, with only the checks that could have fired."""
    seen: dict[Feature, object] = {
        "second-caller": run.interleavings,
        "lock": "lock-balance" in run.checks and not guest.allocator.go and takes_a_lock(guest),
    }
    return with_possible_checks(run, guest, driven=True, seen={f for f in seen if seen[f]})


def _compared_with_log(replayed: Replayed, case: Case) -> Run:
    logged = sum(step.expected is not None for step in case.steps)
    if not logged:
        return replayed.run
    made = [(step, result) for step, result in replayed.made if step.expected is not None]
    shift = next((got - step.expected for step, got in made if got and step.expected), 0)
    wrong = [(step, got) for step, got in made if got != (step.expected and step.expected + shift)]
    matched = len(made) - len(wrong)
    note = f"{matched} of {logged} results match the log"
    if shift:
        note += f", as offsets from the first block (this heap starts {shift:+#x} from the log's)"
    for step, got in wrong[:1]:
        ours, theirs = (
            hex(value) if value else "nil" for value in (got and got - shift, step.expected)
        )
        note += f"; line {step.line} gave {ours} where the log has {theirs}"
    return replace(replayed.run, matched=matched, notes=(note, *replayed.run.notes))
