"""What `fuzz`, `explore` and `verify` share: spaces, saved cases, progress and the result."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from brklab._api.options import Setup, load
from brklab._api.recording import recording
from brklab._checks.catalog import Selection
from brklab._checks.findings import Finding, Run
from brklab._engine.replay import replay_steps
from brklab._engine.session import Session
from brklab._engine.subject import require_allocator
from brklab._errors import BrklabError
from brklab._files import PathLike, make_folder, write_bytes
from brklab._image.compiler import digest
from brklab._report.progress import ProgressLine
from brklab._search.campaign import Search
from brklab._search.space import Case, Space, plan_space
from brklab._search.sweep import watched_cases
from brklab._search.triage import Found
from brklab._trace.events import Emit
from brklab._trace.script import format_case
from brklab._trace.steps import Script, Step


def spaces_of(setup: Setup, *, steals: bool = False) -> list[Space]:
    spaces = []
    for subject in load(setup):
        if subject.image.is_go:
            raise BrklabError(f"{subject.image.name} is a Go program; use `brklab run` on it")
        require_allocator(subject)
        contract = subject.allocator.contract
        counted = setup.selection.counted(contract, driven=True)
        if not counted:
            raise BrklabError(f"none of the chosen checks applies to the {contract} contract")
        spaces.append(plan_space(subject, counted, setup.segment, setup.limit, steals=steals))
    return spaces


def _save_case(folder: Path, setup: Setup, space: Space, found: Found) -> str:
    finding, settings, image = found.finding, found.case.settings, space.subject.image
    script = Script(
        found.case.steps,
        segment=settings.segment,
        limit=settings.limit,
        offset=settings.offset,
        base=setup.base,
        own_sbrk=setup.guest.own_sbrk,
        target=None if image.target.default else image.target.name,
        check=finding.check,
    )
    text = format_case(script, f"{finding.check}, found in {Path(image.name).name}")
    path = folder / f"{finding.check}-{digest(text)[:4]}.case"
    make_folder(folder)
    write_bytes(path, text.encode())
    return str(path)


def start_searches(
    spaces: Sequence[Space], setup: Setup, folder: Path | None, progress: ProgressLine
) -> list[Search]:
    """Each finding is saved as soon as it is shrunk, so that an interrupted search loses none."""

    def report(space: Space, found: Found) -> Finding:
        finding = found.finding
        if folder and found.case.steps:
            finding = replace(finding, case=_save_case(folder, setup, space, found))
        progress.found(space.subject.image.target.name, finding)
        return finding

    return [Search(space, report) for space in spaces]


def show_totals(progress: ProgressLine) -> Callable[[Sequence[Search]], None]:
    def show(searches: Sequence[Search]) -> None:
        calls = sum(search.total.calls for search in searches)
        progress.update(calls, sum(len(search.triage.found) for search in searches))

    return show


def _bounds(space: Space) -> Iterator[str]:
    allocator = space.subject.allocator
    names = ", ".join(function.name for function in allocator.functions.values())
    preset = f" ({allocator.preset})" if allocator.preset else ""
    yield f"tested {names} under the {allocator.contract} contract{preset}"
    yield from allocator.notes
    if left_out := Selection().counted(allocator.contract, driven=True) - space.counted:
        yield f"checks left out: {', '.join(sorted(left_out))}"


def run_of(search: Search, setup: Setup, *notes: str) -> Run:
    total, space = search.total, search.space
    findings = tuple(found.finding for found in search.triage.found.values())
    failure = ""
    if search.dead and not findings:
        failure = "the allocator died while it was being set up"
    elif not findings and not (total.succeeded if space.driver else total.peak[1]):
        failure = "nothing was ever allocated, so nothing was checked"
    run = Run(
        target=space.subject.image.target.name,
        calls=total.calls,
        succeeded=total.succeeded,
        findings=findings,
        checks=tuple(sorted(space.counted)),
        peak_live=total.peak[0],
        peak_break=total.peak[1],
        failure=failure,
        notes=(*notes, *search.triage.notes, *_bounds(space)),
    )
    return setup.finish(run, space.subject)


def record_cases(space: Space, cases: Sequence[Case], sink: Emit | None) -> None:
    """A search's trace has a run for each finding; without findings, one for a sample case."""
    if sink is None:
        return
    sample = watched_cases(space)[-1:] or [(Step("sbrk", 4096),)]
    for case in cases or [Case(sample[0], space.usual)]:
        session = Session(space.subject, case.settings.limit, watch=True)
        replay_steps(session, case.steps, case.settings, space.counted, sink)


def record_findings(searches: Sequence[Search], trace: PathLike | None) -> None:
    with recording(trace) as sink:
        for search in searches:
            record_cases(search.space, [found.case for found in search.triage.found.values()], sink)
