"""`replay`."""

import sys
from collections.abc import Callable, Iterator
from typing import TextIO, Unpack

from msgspec.structs import replace

from brklab._api.options import Options, Request, load, request_for
from brklab._api.recording import recording
from brklab._blame.excerpt import with_excerpts
from brklab._blame.pinpoint import pinpointed
from brklab._checks.catalog import check_named
from brklab._checks.findings import Result, Run
from brklab._exact.replay import Replayed, replay_steps
from brklab._exact.session import Session
from brklab._files import PathLike, refuse_to_overwrite
from brklab._loader.guest import Guest, require_allocator
from brklab._text import printable
from brklab._trace.calls import read_calls
from brklab._trace.case import Conditions
from brklab._trace.events import Emit
from brklab._trace.ops import CALLS
from brklab._trace.steps import Script
from brklab._words import MIB

_OUTPUT_LIMIT = MIB


def replay(
    guest: PathLike,
    calls: PathLike,
    *,
    trace: PathLike | None = None,
    log: TextIO | None = None,
    **options: Unpack[Options],
) -> Result:
    """Make the calls in a script, case, trace or Go debug log, and check each one.

    Events are saved to `trace`, and printed readably on `log`.
    """
    request, scripts = request_for(guest, options), read_calls(calls)
    refuse_to_overwrite(trace, guest, calls, *request.spec.extra.files)
    with recording(trace, log) as sink:
        return Result(
            tuple(
                request.finish(_replay_on(guest, script, request, sink), guest)
                for guest, script in _pairs(request, scripts, options)
            )
        )


def for_case(request: Request, script: Script, options: Options) -> Request:
    """The user's options win over a case's conditions, which win over the defaults."""
    spec = request.spec
    if script.own_sbrk and options.get("sbrk") is None:
        spec = replace(spec, own_sbrk=True)
    if script.target and not spec.targets:
        spec = replace(spec, targets=(script.target,))
    return replace(request, spec=spec)


def settings_for(request: Request, script: Script) -> Conditions:
    limit = script.limit if request.limit is None else request.limit
    return Conditions(request.segment or script.segment or "private", limit, script.offset or 0)


def _pairs(
    request: Request, scripts: dict[str, Script], options: Options
) -> Iterator[tuple[Guest, Script]]:
    first = next(iter(scripts.values()))
    request = for_case(request, first, options)
    for guest in load(request, first.base or first.start):
        script = scripts.get(guest.image.target.name, first)
        if script.start != first.start:
            alone = replace(request.spec, targets=(guest.image.target.name,))
            [guest] = load(replace(request, spec=alone), script.start)
        yield guest, script


def guest_output() -> Callable[[int, bytes], None]:
    """A guest's debugging output goes to standard error, up to a limit."""
    left = _OUTPUT_LIMIT

    def write(_fd: int, data: bytes) -> None:
        nonlocal left
        lines = data[:left].decode(errors="replace").expandtabs().split("\n")
        sys.stderr.write("\n".join(map(printable, lines)))
        left = max(left - len(data), 0)

    return write


def _replay_on(guest: Guest, script: Script, request: Request, sink: Emit | None) -> Run:
    if any(step.op in CALLS for step in script.steps):
        require_allocator(guest)
    conditions = settings_for(request, script)
    also = script.check and check_named(script.check).name
    counted = request.selection.counted(guest.allocator.contract, driven=True, also=also)
    session = Session(guest, conditions.limit, watch=True)
    session.caller.traps.write = guest_output()
    replayed = replay_steps(session, script.steps, conditions, counted, sink, script.origin)
    run = _compared_with_log(replayed, script)
    notes = [*script.notes, *run.notes]
    if replayed.stopped_at:
        notes.append(
            f"the guest died, so the steps from line {replayed.stopped_at.line} were not made"
        )
    failure = (
        "" if session.alive or run.findings else "the guest died, by a check that was left out"
    )
    findings = tuple(pinpointed(finding, guest, script.steps) for finding in run.findings)
    run = replace(run, findings=findings, notes=tuple(notes), failure=failure)
    return with_excerpts(run, guest.image)


def _compared_with_log(replayed: Replayed, script: Script) -> Run:
    logged = sum(step.expected is not None for step in script.steps)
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
