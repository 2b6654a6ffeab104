"""`verify`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TextIO, Unpack

from msgspec.structs import replace

from brklab._api.fuzz import budget_of, fuzz_searches
from brklab._api.options import Options, Request, request_for
from brklab._api.outputs import guarding
from brklab._api.recording import recording
from brklab._api.run import run_on
from brklab._api.searching import plans_of, record_cases, start_searches
from brklab._checks.findings import Result, Run
from brklab._errors import BrklabError
from brklab._files import PathLike
from brklab._program.launch import Launch
from brklab._report.progress import ProgressLine
from brklab._search.campaign import Budget, Search
from brklab._search.pools.open import open_pool
from brklab._search.verify import CASES, Difference, placement_difference
from brklab._trace.calls import read_calls
from brklab._trace.case import Case
from brklab._trace.events import Emit
from brklab._trace.steps import format_step


def verify(
    before: PathLike,
    after: PathLike,
    *,
    case_files: Sequence[PathLike] = (),
    arguments: Sequence[str] | None = None,
    seed: int = 0,
    cases: int | None = None,
    seconds: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    foreign_sbrk: bool = False,
    out: PathLike | None = None,
    trace: PathLike | None = None,
    log: TextIO | None = None,
    **options: Unpack[Options],
) -> Result:
    """Whether `after` mends the faults of `before`, and has none of its own.

    The faults are those of `case_files`, or else those that a search finds. Each run's findings
    are `after`'s. With `arguments`, or for Go, the two are run as whole programs instead.
    """
    with guarding(trace):
        old, new = _on_the_same_targets(request_for(before, options), request_for(after, options))
        if arguments is not None or old.load()[0].image.is_go:
            if case_files:
                raise BrklabError("--case is for allocators; whole programs make their own calls")
            launch = Launch(tuple(arguments or ()))
            return _verify_programs(old.traced(), new.traced(), launch, trace)
        scripts = [next(iter(read_calls(path).values())) for path in case_files]
        for script in scripts:
            old, new = (_for_case(request, script) for request in (old, new))
        budget = budget_of(new, seed, cases, seconds)
        share = budget.seconds and budget.seconds / (1 if scripts else 2)
        folder = Path(out) if out else None
        plans = [plans_of(request, steals=foreign_sbrk) for request in (old, new)]
        with open_pool(jobs, scheduler) as pool, ProgressLine(log) as progress:
            progress.stage(f"before: {before}")
            olds = start_searches(plans[0], old, folder, progress)
            passing = [_take_cases(search, scripts, old) for search in olds]
            if not scripts:
                fuzz_searches(olds, old, replace(budget, seconds=share), pool, None, progress)
            progress.stage(f"after: {after}")
            news = start_searches(plans[1], new, folder, progress)
            for earlier, later in zip(olds, news, strict=True):
                for found in earlier.triage.found.values():
                    later.triage.examine(found.case)
            runs = fuzz_searches(news, new, replace(budget, seconds=share), pool, None, progress)
            asked = [_checks(search) for search in olds]
            if scripts and any(
                _checks(later) - had for later, had in zip(news, asked, strict=True)
            ):
                progress.stage(f"sweeping {before}, to tell old faults from new")
                fuzz_searches(olds, old, Budget(cases=0), pool, None, progress)
        with recording(trace) as sink:
            for earlier, later in zip(olds, news, strict=True):
                _record_pairs(earlier, later, sink)
        compared = zip(olds, news, runs, asked, passing, strict=True)
        return _judged([_compare(*each, seed) for each in compared], str(before))


def _on_the_same_targets(*requests: Request) -> list[Request]:
    """A binary has one target, to which source on the other side is held."""
    first, second = ([s.image.target.name for s in request.load()] for request in requests)
    common = tuple(name for name in first if name in second)
    if not common:
        common = tuple(first if len(first) == 1 else second)
    if len(first) == len(second) == 1 and first != second:
        names = " and ".join(request.spec.name for request in requests)
        raise BrklabError(f"{names} are for different targets, {first[0]} and {second[0]}")
    if first == second:
        return list(requests)
    return [request.on(*common) for request in requests]


def _for_case(request: Request, case: Case) -> Request:
    if case.own_sbrk and request.overrides.own_sbrk is None:
        request = replace(request, overrides=replace(request.overrides, own_sbrk=True))
    return request.on(case.target) if case.target and not request.spec.targets else request


def _checks(search: Search) -> set[str]:
    return {check for check, _ in search.triage.found}


def _take_cases(search: Search, scripts: Sequence[Case], request: Request) -> list[str]:
    """Examine the user's cases, and name those that show no fault."""
    passing = []
    for script in scripts:
        case = Case(script.steps, request.case(script).conditions, origin=script.origin)
        search.triage.examine(case, shrink=False)
        if not search.triage.checks_failed(case):
            passing.append(script.origin)
    return passing


def _record_pairs(earlier: Search, later: Search, sink: Emit | None) -> None:
    """Runs come in pairs: one case on `before`, and then on `after`."""
    found = [*earlier.triage.found.values(), *later.triage.found.values()]
    for cases in [[case] for case in dict.fromkeys(each.case for each in found)] or [[]]:
        record_cases(earlier.plan, cases, sink)
        record_cases(later.plan, cases, sink)


def _tabled(run: Run, had: set[str]) -> Run:
    has = {finding.check for finding in (*run.findings, *run.known)}
    return replace(
        run,
        fixed=tuple(sorted(had - has)),
        remaining=tuple(sorted(had & has)),
        introduced=tuple(sorted(has - had)),
    )


def _compare(
    earlier: Search, later: Search, run: Run, asked: set[str], passing: list[str], seed: int
) -> Run:
    had = asked | (_checks(earlier) & _checks(later))
    # A fault that the first search did not meet is not new if its case fails there too.
    for (check, _), found in later.triage.found.items():
        had |= {check} & earlier.triage.checks_failed(found.case)
    notes = [f"{origin} does not fail before the change" for origin in passing]
    difference = None
    if not earlier.dead and not later.dead:
        difference = placement_difference(earlier.plan, later.plan, seed)
        notes.append(_placement_note(difference))
    run = replace(run, notes=(*run.notes, *notes), placement_changed=difference is not None)
    # Nothing is shown to be mended by an allocator that gives out no memory.
    useless = later.dead or (later.plan.driver and not run.succeeded)
    return replace(_tabled(run, had), fixed=()) if useless else _tabled(run, had)


def _placement_note(difference: Difference | None) -> str:
    if difference is None:
        return f"block placement is the same in {CASES} random orders"
    was, now = (
        "refused" if offset is None else f"at offset {offset:,}"
        for offset in (difference.before, difference.after)
    )
    steps = "; ".join(map(format_step, difference.steps))
    return f"block placement changed: after `{steps}` the last block was {was}, and is now {now}"


def _judged(runs: Sequence[Run], before: str) -> Result:
    """A fault may show on one target only, so it is enough that `before` failed on one."""
    failure = (
        ""
        if any(run.fixed or run.remaining or run.findings for run in runs)
        else (f"{before} has no finding, so there is no fix to verify")
    )
    return Result(tuple(replace(run, failure=run.failure or failure) for run in runs))


def _verify_programs(old: Request, new: Request, launch: Launch, trace: PathLike | None) -> Result:
    runs, pairs = [], list(zip(old.load(), new.load(), strict=True))
    with recording(trace) as sink:
        for before, after in pairs:
            earlier = run_on(before, launch, old, sink)
            had = {finding.check for finding in (*earlier.findings, *earlier.known)}
            run = _tabled(run_on(after, launch, new, sink), had)
            # A check that could not be made, as on a stripped binary, has mended nothing.
            runs.append(replace(run, fixed=tuple(c for c in run.fixed or () if c in run.checks)))
    return _judged(runs, old.spec.name)
