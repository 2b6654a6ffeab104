"""`--reproducer`: a stand-alone C program for each finding."""

import re
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from brklab._allocator.source import GivenPool
from brklab._api.outputs import OutputIsInput
from brklab._checks.findings import Finding, Run
from brklab._exact.replay import Replayer
from brklab._files import PathLike, make_folder, write_bytes
from brklab._kernel.segment import SIZE_CAP
from brklab._loader.guest import Guest
from brklab._process.caller import InitRefused
from brklab._report.reproducer import NoReproducer, reproducer, steps_of
from brklab._trace.case import Case, Conditions
from brklab._trace.steps import format_step
from brklab._words import MIB

_HEAP_SIZES = (16 << 10, 256 << 10, 4 * MIB, 64 * MIB, 1024 * MIB)
_RECOGNISABLE = 16


def write_reproducers(folder: PathLike, guest: Guest, run: Run) -> Run:
    """Each finding gains a note: where its program is, or why it has none."""

    def noted(finding: Finding) -> Finding:
        try:
            shown = _widened(finding, guest, run)
            source = reproducer(shown, guest, _smallest_heap(shown, guest, run))
            note = f"C reproducer in {_save(Path(folder), finding, run.target, source)}"
        except (NoReproducer, OutputIsInput) as reason:
            note = f"no C reproducer: {reason}"
        evidence = finding._evidence
        return replace(finding, _evidence=replace(evidence, notes=(*evidence.notes, note)))

    return replace(run, findings=tuple(map(noted, run.findings)))


def _still_shows(finding: Finding, guest: Guest, run: Run, conditions: Conditions) -> bool:
    with suppress(InitRefused):
        case = Case(steps_of(finding), conditions)
        again = Replayer(guest, frozenset(run.checks)).replay(case).run
        return any(
            (each.check, len(each.steps)) == (finding.check, len(finding.steps))
            for each in again.findings
        )
    return False


def _widened(finding: Finding, guest: Guest, run: Run) -> Finding:
    """A shrunk over-read copies one byte of its neighbour: too few for a program to recognise."""
    last = steps_of(finding)[-1]
    if (finding.check, last.op) != ("over-read", "realloc") or last.size > SIZE_CAP:
        return finding
    step = format_step(replace(last, size=last.size + _RECOGNISABLE))
    wider = replace(finding, steps=(*finding.steps[:-1], step))
    return wider if _still_shows(wider, guest, run, finding._evidence.conditions) else finding


def _smallest_heap(finding: Finding, guest: Guest, run: Run) -> Conditions:
    """The program's heap is an array, which should fit in a small board's memory."""
    conditions, source = finding._evidence.conditions, guest.source
    limit = SIZE_CAP if conditions.limit is None else conditions.limit
    if isinstance(source, GivenPool):
        limit = min(limit, source.limit)
    for size in () if source.watched_sbrk else _HEAP_SIZES:
        if size < limit and _still_shows(finding, guest, run, replace(conditions, limit=size)):
            return replace(conditions, limit=size)
    return replace(conditions, limit=limit)


def _save(folder: Path, finding: Finding, target: str, source: str) -> Path:
    make_folder(folder)
    function = re.sub(r"\W", "_", finding.function, flags=re.ASCII)[:80]
    path = folder / f"{'-'.join(filter(None, (finding.check, function, target)))}.c"
    write_bytes(path, source.encode())
    return path
