"""`fuzz`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO, Unpack

from brklab._api.options import Options, Request, request_for
from brklab._api.outputs import guarding
from brklab._api.searching import (
    checked_seconds,
    heap_sizes,
    plans_of,
    record_findings,
    run_of,
    show_totals,
    slowest_notes,
    start_searches,
)
from brklab._checks.findings import Result, Run
from brklab._errors import BrklabError
from brklab._files import PathLike
from brklab._process.thread_safety import unmodelled_locks
from brklab._report.progress import ProgressLine
from brklab._search.campaign import Budget, Campaign, Search
from brklab._search.pools.open import open_pool
from brklab._search.pools.task import Pool
from brklab._text import count

_DEFAULT_SECONDS = 8.0
# On a slow or busy host, the default budget must still cover a usual allocator's whole sweep.
_SWEEP_GRACE = 16.0


def fuzz(
    guest: PathLike,
    *,
    seed: int = 0,
    cases: int | None = None,
    seconds: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    foreign_sbrk: bool = False,
    races: bool = False,
    out: PathLike | None = None,
    trace: PathLike | None = None,
    log: TextIO | None = None,
    **options: Unpack[Options],
) -> Result:
    """Sweep the boundaries, then search random orders; shrink each fault that turns up.

    With neither `cases` nor `seconds`, it takes a few seconds. Findings and the corpus are kept in
    the folder `out`, if one is given. Progress is printed on `log`. Calls are also interrupted by
    others, if the allocator promises to be thread-safe or if `races` is set.
    """
    with guarding(trace):
        request = request_for(guest, options).with_races(races)
        budget = budget_of(request, seed, cases, seconds)
        folder = Path(out) if out else None
        plans = plans_of(request, steals=foreign_sbrk)
        with open_pool(jobs, scheduler) as pool, ProgressLine(log) as progress:
            searches = start_searches(plans, request, folder, progress)
            runs = fuzz_searches(searches, request, budget, pool, folder, progress)
        record_findings(searches, trace)
        return Result(tuple(runs))


def budget_of(request: Request, seed: int, cases: int | None, seconds: float | None) -> Budget:
    if seed < 0 or (cases or 0) < 0:
        raise BrklabError("--seed and --cases cannot be negative")
    if checked_seconds(seconds) is None and cases is None:
        # With no budget of the user's, there is no call to go on once all that was asked is found.
        enough = request.selection.only - request.selection.skip
        enough = frozenset() if request.baseline.known else enough
        return Budget(seed, None, _DEFAULT_SECONDS, enough, _SWEEP_GRACE)
    return Budget(seed, cases, seconds)


def fuzz_searches(
    searches: Sequence[Search],
    request: Request,
    budget: Budget,
    pool: Pool,
    folder: Path | None,
    progress: ProgressLine,
) -> list[Run]:
    campaign = Campaign(searches, budget, folder)
    campaign.run(pool, show_totals(progress))
    runs = []
    for search in searches:
        corpus, plan = campaign.corpora[search], search.plan
        resumed = f", resumed from a corpus of {len(corpus.resumed)}" if corpus.resumed else ""
        notes = [f"{search.total.cases:,} cases with seed {budget.seed}{resumed}"]
        if search.sweep_cut:
            notes.append("time ran out before the boundary sweep had finished; give more --time")
        if sizes := heap_sizes(plan, plan.limits):
            notes.append(f"heaps of {sizes}; {' and '.join(plan.segments)} segments")
        notes += slowest_notes(search, request, folder)
        runs.append(run_of(search, request, *notes, *_race_notes(search)))
    return runs


def _race_notes(search: Search) -> Iterator[str]:
    plan, total = search.plan, search.total
    if total.interleavings:
        yield (
            f"{count(total.interleavings, 'interleaving')}: calls of {total.instructions:,} "
            f"instructions in all were interrupted at the {total.points:,} that could matter"
        )
        yield "races were sought with one interruption, two callers, one core and no weak memory"
    if "race" not in plan.counted or not plan.driver:
        return
    if stubs := unmodelled_locks(plan.guest):
        effect = "races may be false" if plan.races else "no race was sought"
        yield f"{effect}, since these are stubs and not `lock` and `unlock`: {', '.join(stubs)}"
    elif not plan.races:
        yield "it promises no thread safety, so no race was sought; --races asks for that"
