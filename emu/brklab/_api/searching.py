"""What the searches share: plans, saved cases, progress and the result."""

import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from brklab._allocator.uncalled import uncalled
from brklab._api.options import Request
from brklab._api.recording import recording
from brklab._api.replay import with_driven_checks
from brklab._blame.excerpt import source_lines
from brklab._checks.catalog import Selection
from brklab._checks.findings import Finding, Run
from brklab._checks.traits import TOUCHING_ALL_BYTES
from brklab._errors import BrklabError
from brklab._exact.replay import Replayer
from brklab._files import PathLike, make_folder, would_lose, write_bytes
from brklab._image.compiler import digest
from brklab._loader.guest import require_allocator
from brklab._process.survey import never_frees
from brklab._report.coverage import coverage_notes
from brklab._report.progress import ProgressLine
from brklab._search.campaign import Search
from brklab._search.generate.sweep import watched_cases
from brklab._search.plan import SearchPlan, plan_search
from brklab._search.triage import Found
from brklab._text import byte_size, printable
from brklab._trace.case import Case
from brklab._trace.events import Call, Emit, Event, Site
from brklab._trace.file import LINE_LIMIT
from brklab._trace.ops import Op
from brklab._trace.script import format_case
from brklab._trace.steps import Step

_PER_BYTE = 16
"""A search makes up its own sizes, so it allows for clearing or copying a byte at a time."""


def checked_seconds(seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds < math.inf:
        raise BrklabError("--time must be a number of seconds above 0")
    return seconds


def plans_of(request: Request, *, steals: bool = False) -> list[SearchPlan]:
    plans, races = [], "race" in request.selection.only | request.selection.also
    for guest in request.load():
        require_allocator(guest)
        contract = guest.allocator.contract
        if guest.bound:
            guest = replace(guest, bound=replace(guest.bound, per_byte=_PER_BYTE))
        counted = request.counted(guest)
        if not counted:
            raise BrklabError(f"none of the chosen checks applies to the {contract} contract")
        user = request.overrides
        plans.append(
            plan_search(guest, counted, user.segment, user.limit, steals=steals, races=races)
        )
    return plans


def _save_case(
    folder: Path, request: Request, plan: SearchPlan, found: Case, check: str | None
) -> str:
    """With no `check`, it is the slowest order, which need not fail and so is saved as a script."""
    image, title = plan.guest.image, check or "slowest"
    target = None if image.target.default else image.target.name
    case = replace(request.model, steps=found.steps, conditions=found.conditions)
    case = replace(request.case(case), target=target, check=check, array_size=plan.guest.array_size)
    text = format_case(case, f"{title}, found in {printable(Path(image.name).name)}")
    make_folder(folder)
    data, stem = text.encode(), f"{title}-{digest(text)[:4]}"
    # The user may have edited a case of this name, or have given it to this very command.
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    paths = (folder / f"{name}.{'case' if check else 'calls'}" for name in names)
    path = next(path for path in paths if not would_lose(path, data))
    if not path.exists():
        write_bytes(path, data)
    return str(path)


def start_searches(
    plans: Sequence[SearchPlan], request: Request, folder: Path | None, progress: ProgressLine
) -> list[Search]:
    """Each finding is saved as soon as it is shrunk, so that an interrupted search loses none."""

    def report(plan: SearchPlan, found: Found) -> Finding:
        finding = found.finding
        if folder and found.case.steps:
            finding = replace(
                finding, case=_save_case(folder, request, plan, found.case, finding.check)
            )
        progress.found(plan.guest.image.target.name, finding)
        return finding

    return [Search(plan, report) for plan in plans]


def show_totals(progress: ProgressLine) -> Callable[[Sequence[Search]], None]:
    def show(searches: Sequence[Search]) -> None:
        calls = sum(search.total.calls for search in searches)
        progress.update(calls, sum(len(search.triage.found) for search in searches))

    return show


def heap_sizes(plan: SearchPlan, limits: Iterable[int]) -> str:
    """Nothing, for a heap whose size no limit changes."""
    if plan.guest.source.has_fixed_size:
        return ""
    sizes = ", ".join(map(byte_size, sorted(limits)))
    return sizes + f", in up to {plan.regions[-1]} regions" * (len(plan.regions) > 1)


def _bounds(plan: SearchPlan, only: Sequence[Op]) -> Iterator[str]:
    allocator = plan.guest.allocator
    usual = [allocator.functions[op] for op in only]
    called = usual or [function for _, function in allocator.entry_points]
    names = ", ".join(dict.fromkeys(function.name for function in called))
    preset = f" ({allocator.preset})" if allocator.preset and not allocator.go else ""
    yield f"tested {names} under the {allocator.contract} contract{preset}"
    if left := uncalled(plan.guest.image, allocator, called):
        yield f"not called directly: {', '.join(left)}"
    yield from allocator.notes
    if "no-progress" not in plan.counted and never_frees(plan.guest):
        free = allocator.functions["free"].name
        yield f"{free} is empty, as in a heap that never frees; --also no-progress objects to that"
    if left_out := Selection().counted(allocator.contract, driven=True) - plan.counted:
        yield f"checks left out: {', '.join(sorted(left_out))}"


def slowest_notes(search: Search, request: Request, folder: Path | None) -> Iterator[str]:
    """The slowest call that was seen is counted again on the exact engine, and its order saved."""
    plan, case = search.plan, search.total.slowest.case
    if "too-slow" not in plan.counted or not case.steps:
        return
    events: list[Event] = []
    Replayer(plan.guest).replay(case, watch=False, stacks=False, sink=events.append)
    call = next((each for each in reversed(events) if isinstance(each, Call)), None)
    if call and call.instructions is not None:
        saved = f"; saved as {_save_case(folder, request, plan, case, None)}" if folder else ""
        yield (
            f"the slowest call found is {call.entry.function}, with {call.instructions:,} "
            f"instructions at step {len(case.steps):,}{saved}"
        )
    if spared := ["each call"] if plan.is_arena else list(filter(plan.has, TOUCHING_ALL_BYTES)):
        extra = f"{_PER_BYTE} more instructions for each byte to clear or copy"
        yield f"{' and '.join(spared)} may take {extra}"


def run_of(search: Search, request: Request, *notes: str, only: Sequence[Op] = ()) -> Run:
    """`only` are the operations of a search that did not make them all."""
    total, plan = search.total, search.plan
    findings = tuple(found.finding for found in search.triage.found.values())
    failure = ""
    if search.dead and not findings:
        failure = "the allocator died while it was being set up"
    elif not findings and not (total.succeeded if plan.driver else total.peak[1]):
        failure = "nothing was ever allocated, so nothing was checked"
        if search.sweep_cut:
            failure = "time ran out before anything was allocated; give more with --time"
    files = search.lines()
    coverage = () if search.dead else coverage_notes(files)
    run = Run(
        target=plan.guest.image.target.name,
        calls=total.calls,
        succeeded=total.succeeded,
        failed=total.failed,
        findings=findings,
        checks=tuple(sorted(plan.counted)),
        peak_live=total.peak[0],
        peak_break=total.peak[1],
        failure=failure,
        notes=(*notes, *search.triage.notes, *_bounds(plan, only), *coverage),
        lines_run=sum(len(each.ran) for each in files) if files else None,
        lines=sum(len(each.ran) + len(each.missed) for each in files) or None,
        interleavings=total.interleavings or None,
        _coverage=files,
        _unused_at_failure=total.peak[2],
        _is_search=True,
    )
    return request.finish(with_driven_checks(run, plan.guest), plan.guest)


def record_cases(plan: SearchPlan, cases: Sequence[Case], sink: Emit | None) -> None:
    """A search's trace has a run for each finding; without findings, one for a sample case."""
    if sink is None:
        return
    sample = watched_cases(plan)[-1:] or [(Step("sbrk", 4096),)]
    for case in cases or [Case(sample[0], plan.usual)]:
        Replayer(plan.guest, plan.counted).replay(case, sink=sink)


def record_lines(search: Search, sink: Emit | None) -> None:
    """After the search's last run in the trace."""
    if sink is None:
        return
    for lines in search.lines():
        text = "\n".join(source_lines(Site(0, file=lines.file), search.plan.guest.image))
        sink(replace(lines, text=text if len(json.dumps(text)) < LINE_LIMIT // 2 else ""))


def record_findings(searches: Sequence[Search], trace: PathLike | None) -> None:
    with recording(trace) as sink:
        for search in searches:
            record_cases(search.plan, [found.case for found in search.triage.found.values()], sink)
            record_lines(search, sink)
