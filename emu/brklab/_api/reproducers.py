"""`--reproducer`: a stand-alone program for each finding, in C or in Go."""

import re
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from brklab._allocator.source import GivenPool
from brklab._api.outputs import OutputIsInput
from brklab._blame import explain
from brklab._checks.findings import Finding, Run
from brklab._exact.replay import Replayer
from brklab._files import PathLike, make_folder, write_bytes
from brklab._kernel.segment import SIZE_CAP
from brklab._loader.guest import Guest
from brklab._process.caller import InitRefused
from brklab._report.reproducer import NoReproducer, go_reproducer, reproducer, steps_of
from brklab._trace.case import Case, Conditions
from brklab._trace.ops import ALLOCATING
from brklab._trace.steps import Step, format_step
from brklab._words import MIB

_HEAP_SIZES = (16 << 10, 256 << 10, 4 * MIB, 64 * MIB, 1024 * MIB)
_RECOGNISABLE = 16
_TOO_MUCH = 1 << 31
"""No Plan 9 kernel grants this, and it does not wrap."""
_BELOW_AN_EDGE = (16, 256, 4096, 65536)
# A size this close to 2^31 or 2^32 wraps by rounding or a header, wherever the heap is.
_NEAR_AN_EDGE = 16 << 10


def write_reproducers(folder: PathLike, guest: Guest, run: Run) -> Run:
    """Each finding gains a note: where its program is, or why it has none."""

    language, source_of = ("Go", _go_source) if guest.image.is_go else ("C", _c_source)

    def noted(finding: Finding) -> Finding:
        try:
            ending = f"{run.target}.{language.lower()}"
            path = _save(Path(folder), finding, ending, source_of(finding, guest, run))
            note = f"{language} reproducer in {path}"
        except (NoReproducer, OutputIsInput) as reason:
            note = f"no {language} reproducer: {reason}"
        evidence = finding._evidence
        return replace(finding, _evidence=replace(evidence, notes=(*evidence.notes, note)))

    return replace(run, findings=tuple(map(noted, run.findings)))


def _c_source(finding: Finding, guest: Guest, run: Run) -> str:
    shown = _widened(finding, guest, run)
    conditions = _smallest_heap(shown, guest, run)
    if shown.check in ("lost-memory", "statistics"):
        # Their sizes and figures are those of one heap.
        again = _again(shown, guest, run, conditions) or shown
        shown = replace(again, function=shown.function)
    return reproducer(
        shown, guest, conditions, in_variables=_in_variables(shown, guest, conditions)
    )


def _in_variables(finding: Finding, guest: Guest, conditions: Conditions) -> bool:
    """Whether a heap with a pool gives any of the finding's blocks from a variable."""
    if not isinstance(guest.source, GivenPool):
        return False
    made = Replayer(guest).replay(Case(steps_of(finding), conditions), watch=False).made
    return any(area.start <= block < area.end for _, block in made for area in guest.source.areas)


def _go_source(finding: Finding, guest: Guest, run: Run) -> str:
    """A real kernel refuses nothing on request, so the calls to be refused ask for too much."""
    if not (guest.allocator.go and finding._evidence.step):
        raise NoReproducer("the fault is not in a call on the arena")
    limit, steps, refusing = finding._evidence.conditions.limit, [], False
    for step in steps_of(finding):
        if step.op in ALLOCATING:
            refused = refusing or (
                limit is not None and limit - step.alignment < step.size < _TOO_MUCH
            )
            step, refusing = replace(step, size=_TOO_MUCH) if refused else step, False
        refusing |= step.op == "refuse_brk"
        steps += [step] * (step.op != "refuse_brk")
    replayer = Replayer(guest, frozenset([finding.check]))
    for each in tuple(steps), tuple(s for s in steps_of(finding) if s.op != "refuse_brk"):
        if replayer.replay(Case(each, Conditions("shared"))).run.findings:
            return go_reproducer(finding, guest, each)
    raise NoReproducer("the calls alone do not show it on a kernel with memory to spare")


def _again(finding: Finding, guest: Guest, run: Run, conditions: Conditions) -> Finding | None:
    """What the finding's steps give under these conditions, if it is the same check and call."""
    with suppress(InitRefused):
        case = Case(steps_of(finding), conditions)
        for each in Replayer(guest, frozenset(run.checks)).replay(case).run.findings:
            if (each.check, len(each.steps)) == (finding.check, len(finding.steps)):
                return each
    return None


def _larger_sizes(check: str, last: Step) -> list[int]:
    """A shrunk size only just shows its fault, and may not show it in a program."""
    if (check, last.op) == ("over-read", "realloc") and last.size <= SIZE_CAP:
        # It copies one byte of its neighbour: too few to recognise.
        return [last.size + _RECOGNISABLE]
    edge = 1 << 31 if last.size < 1 << 31 else 1 << 32
    if check == "size-wrap" and last.count == 1 and last.size < edge - _NEAR_AN_EDGE:
        # Its sum with an address wraps only where the heap lies as high as it does here.
        return [edge - gap for gap in _BELOW_AN_EDGE if edge - gap > last.size]
    return []


def _widened(finding: Finding, guest: Guest, run: Run) -> Finding:
    """The finding with a larger last size, if the same line is then still to blame."""
    last, conditions = steps_of(finding)[-1], finding._evidence.conditions
    for size in _larger_sizes(finding.check, last):
        wider = replace(finding, steps=(*finding.steps[:-1], format_step(replace(last, size=size))))
        if again := _again(wider, guest, run, conditions):
            blamed = explain(again, guest, Case(steps_of(wider), conditions))
            if (blamed.function, blamed.line) == (finding.function, finding.line):
                return wider
    return finding


def _smallest_heap(finding: Finding, guest: Guest, run: Run) -> Conditions:
    """The program's heap is an array, which should fit in a small board's memory."""
    conditions, source = finding._evidence.conditions, guest.source
    limit = SIZE_CAP if conditions.limit is None else conditions.limit
    if isinstance(source, GivenPool):
        limit = min(limit, source.limit)
    for size in () if source.watched_sbrk else _HEAP_SIZES:
        if size < limit and _again(finding, guest, run, replace(conditions, limit=size)):
            return replace(conditions, limit=size)
    return replace(conditions, limit=limit)


def _save(folder: Path, finding: Finding, ending: str, source: str) -> Path:
    make_folder(folder)
    function = re.sub(r"\W", "_", finding.function, flags=re.ASCII)[:80]
    path = folder / "-".join(filter(None, (finding.check, function, ending)))
    write_bytes(path, source.encode())
    return path
