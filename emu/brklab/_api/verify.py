"""`verify`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TextIO, Unpack

from msgspec.structs import replace

from brklab._api.fuzz import budget_of, fuzz_searches
from brklab._api.options import Options, Request, request_for
from brklab._api.outputs import guarding
from brklab._api.proofs import Proofs, checked_effort, prove_searches, with_proofs
from brklab._api.recording import recording
from brklab._api.replay import guests_with_cases, replay_on
from brklab._api.searching import plans_of, record_cases, record_lines, start_searches
from brklab._api.verify_programs import verify_failing_program, verify_programs
from brklab._checks.findings import Result
from brklab._errors import BrklabError
from brklab._files import PathLike
from brklab._loader.spec import go_files
from brklab._program.launch import Launch
from brklab._report.progress import ProgressLine
from brklab._search.campaign import Budget, Search
from brklab._search.pools.open import open_pool
from brklab._search.triage import loose
from brklab._search.verify import GivenCase, SearchPair, judged
from brklab._trace.calls import read_calls
from brklab._trace.case import Case
from brklab._trace.events import Emit


def verify(
    before: PathLike,
    after: PathLike,
    *,
    case_files: Sequence[PathLike] = (),
    arguments: Sequence[str] | None = None,
    environment: Mapping[str, str] | None = None,
    directory: PathLike | None = None,
    writable: bool = False,
    cpus: int = 1,
    budget: int | None = None,
    seed: int = 0,
    cases: int | None = None,
    seconds: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    foreign_sbrk: bool = False,
    races: bool = False,
    refactor: bool = False,
    prove: bool = False,
    effort: int | None = None,
    out: PathLike | None = None,
    trace: PathLike | None = None,
    log: TextIO | None = None,
    **options: Unpack[Options],
) -> Result:
    """Whether `after` mends the faults of `before`, and has none of its own.

    The faults are those of `case_files`, or else those that a search finds. Each run's findings
    are `after`'s. With `arguments`, or any of the options that follow it in `run`, the two are
    run as whole programs instead. So are two Go binaries, if the first then has a finding and no
    search was asked for.

    With `refactor`, `before` need have no fault, and only those that `after` introduces count.
    With `prove`, each search of a side is joined by its proofs, within `effort` as in `prove`.
    """
    launch = Launch(
        tuple(arguments or ()),
        dict(environment or {}),
        budget=budget,
        cpus=cpus,
        seed=seed,
        directory=None if directory is None else Path(directory),
        writable=writable,
    )
    verdict = str(before), refactor
    if effort is not None and not prove:
        raise BrklabError("--effort is for proofs, which --prove asks for")
    with guarding(trace):
        old, new = _on_the_same_targets(request_for(before, options), request_for(after, options))
        if arguments is not None or environment or directory or budget or cpus != 1:
            if case_files or prove:
                option = "--case" if case_files else "--prove"
                raise BrklabError(
                    f"{option} is for allocators; whole programs make their own calls"
                )
            return judged(verify_programs(old.traced(), new.traced(), launch, trace), *verdict)
        search_asked_for = case_files or races or prove or cases is not None or seconds is not None
        may_run = not search_asked_for and _is_go_binary(old) and _is_go_binary(new)
        if may_run and (runs := verify_failing_program(old.traced(), new.traced(), launch, trace)):
            return judged(runs, *verdict)
        each_side, proof_effort = budget_of(new, seed, cases, seconds), checked_effort(effort)
        if each_side.seconds and not case_files:
            each_side = replace(each_side, seconds=each_side.seconds / 2)
        folder = Path(out) if out else None
        with recording(trace) as sink:
            given = [each for path in case_files for each in _replay_both(path, old, new, sink)]
            old, new = _searched_like(given, old), _searched_like(given, new)
            plans = [plans_of(old := old.with_races(races), steals=foreign_sbrk)]
            # To take the locks out is no way to mend a race.
            new = new.with_races(any(plan.races for plan in plans[0]))
            plans.append(plans_of(new, steals=foreign_sbrk))
            with open_pool(jobs, scheduler) as pool, ProgressLine(log) as progress:

                def proved(searches: Sequence[Search]) -> Proofs:
                    if not prove:
                        return {}
                    return prove_searches(searches, proof_effort, None, pool, progress)

                progress.stage(f"before: {before}")
                olds = start_searches(plans[0], old, folder, progress)
                if not given:
                    fuzz_searches(olds, old, each_side, pool, None, progress)
                    proved(olds)
                progress.stage(f"after: {after}")
                news = start_searches(plans[1], new, folder, progress)
                pairs = [SearchPair(*searches, given) for searches in zip(olds, news, strict=True)]
                proofs = proved(news)
                runs = fuzz_searches(news, new, each_side, pool, None, progress)
                if given and any(pair.has_unasked_faults() for pair in pairs):
                    progress.stage(f"sweeping {before}, to tell old faults from new")
                    fuzz_searches(olds, old, Budget(cases=0), pool, None, progress)
                    proved(olds)
            for pair in pairs:
                _record(pair, sink, sample=not given)
        runs = [
            pair.compared(with_proofs(run, pair.later, proofs), seed, refactor=refactor)
            for pair, run in zip(pairs, runs, strict=True)
        ]
        return judged(runs, *verdict)


def _is_go_binary(request: Request) -> bool:
    return not go_files(Path(request.spec.name)) and request.load()[0].image.is_go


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


def _replay_both(path: PathLike, old: Request, new: Request, sink: Emit | None) -> list[GivenCase]:
    cases = read_calls(path)
    sides = zip(guests_with_cases(old, cases), guests_with_cases(new, cases), strict=True)
    return [
        GivenCase(case, replay_on(*earlier, old, sink), replay_on(guest, loose(case), new, sink))
        for earlier, (guest, case) in sides
    ]


def _searched_like(given: Sequence[GivenCase], request: Request) -> Request:
    """A half-made fix shows only under the conditions of the fault, so the search takes those."""
    if not given:
        return request
    cases = [each.case for each in given]
    base = next((case.base for case in cases if case.base is not None), None)
    model = Case(
        base=base,
        own_sbrk=any(case.own_sbrk for case in cases),
        max_instructions=max(case.max_instructions or 0 for case in cases) or None,
        array_size=max(case.array_size or 0 for case in cases) or None,
    )
    return replace(
        request.on(*dict.fromkeys(each.after.target for each in given)),
        selection=request.selection.with_checks_of(*cases),
        model=model,
    )


def _record(pair: SearchPair, sink: Emit | None, *, sample: bool) -> None:
    """Runs come in pairs: one case on BEFORE, and then on AFTER."""
    sides = pair.earlier, pair.later
    found = dict.fromkeys(each.case for side in sides for each in side.triage.found.values())
    for cases in [[case] for case in found] or ([[]] if sample else []):
        for side in sides:
            record_cases(side.plan, list(map(loose, cases)), sink)
    record_lines(pair.later, sink)
