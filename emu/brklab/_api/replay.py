"""`replay`."""

import sys
from collections.abc import Callable, Iterator
from typing import TextIO, Unpack

from msgspec.structs import replace

from brklab._api.options import Options, Setup, load, set_up
from brklab._api.recording import recording
from brklab._checks.catalog import check_named
from brklab._checks.findings import Result, Run
from brklab._engine.excerpt import with_excerpts
from brklab._engine.pinpoint import pinpointed
from brklab._engine.replay import Replayed, replay_steps
from brklab._engine.session import Session
from brklab._engine.subject import Subject, require_allocator
from brklab._files import MIB, PathLike, refuse_to_overwrite
from brklab._report.text import printable
from brklab._trace.calls import read_calls
from brklab._trace.events import Emit
from brklab._trace.settings import Settings
from brklab._trace.steps import Script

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
    setup, scripts = set_up(guest, options), read_calls(calls)
    refuse_to_overwrite(trace, guest, calls, *setup.guest.extra.files)
    with recording(trace, log) as sink:
        return Result(
            tuple(
                setup.finish(_replay_on(subject, script, setup, sink), subject)
                for subject, script in _pairs(setup, scripts, options)
            )
        )


def for_case(setup: Setup, script: Script, options: Options) -> Setup:
    """The user's options win over a case's settings, which win over the defaults."""
    guest = setup.guest
    if script.own_sbrk and options.get("sbrk") is None:
        guest = replace(guest, own_sbrk=True)
    if script.target and not guest.targets:
        guest = replace(guest, targets=(script.target,))
    return replace(setup, guest=guest)


def settings_for(setup: Setup, script: Script) -> Settings:
    limit = script.limit if setup.limit is None else setup.limit
    return Settings(setup.segment or script.segment or "private", limit, script.offset or 0)


def _pairs(
    setup: Setup, scripts: dict[str, Script], options: Options
) -> Iterator[tuple[Subject, Script]]:
    first = next(iter(scripts.values()))
    setup = for_case(setup, first, options)
    for subject in load(setup, first.base or first.start):
        script = scripts.get(subject.image.target.name, first)
        if script.start != first.start:
            alone = replace(setup.guest, targets=(subject.image.target.name,))
            [subject] = load(replace(setup, guest=alone), script.start)
        yield subject, script


def guest_output() -> Callable[[int, bytes], None]:
    """A guest's debugging output goes to standard error, up to a limit."""
    left = _OUTPUT_LIMIT

    def write(_fd: int, data: bytes) -> None:
        nonlocal left
        lines = data[:left].decode(errors="replace").expandtabs().split("\n")
        sys.stderr.write("\n".join(map(printable, lines)))
        left = max(left - len(data), 0)

    return write


def _replay_on(subject: Subject, script: Script, setup: Setup, sink: Emit | None) -> Run:
    if any(step.op not in ("brk", "refuse_brk", "steal", "repeat") for step in script.steps):
        require_allocator(subject)
    settings = settings_for(setup, script)
    also = script.check and check_named(script.check).name
    counted = setup.selection.counted(subject.allocator.contract, driven=True, also=also)
    session = Session(subject, settings.limit, watch=True)
    session.caller.services.write = guest_output()
    replayed = replay_steps(session, script.steps, settings, counted, sink, script.origin)
    run = _compared_with_log(replayed, script)
    notes = [*script.notes, *run.notes]
    if replayed.stopped_at:
        notes.append(
            f"the guest died, so the steps from line {replayed.stopped_at.line} were not made"
        )
    failure = (
        "" if session.alive or run.findings else "the guest died, by a check that was left out"
    )
    findings = tuple(pinpointed(finding, subject, script.steps) for finding in run.findings)
    run = replace(run, findings=findings, notes=tuple(notes), failure=failure)
    return with_excerpts(run, subject.image)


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
