"""`prove`."""

from pathlib import Path
from typing import TextIO, Unpack

from brklab._api.options import Options, request_for
from brklab._api.outputs import guarding
from brklab._api.proofs import checked_effort, prove_searches, with_proofs
from brklab._api.searching import (
    checked_seconds,
    plans_of,
    record_findings,
    run_of,
    start_searches,
)
from brklab._checks.findings import Result
from brklab._files import PathLike
from brklab._report.progress import ProgressLine
from brklab._search.pools.open import open_pool


def prove(
    guest: PathLike,
    *,
    effort: int | None = None,
    seconds: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: PathLike | None = None,
    trace: PathLike | None = None,
    log: TextIO | None = None,
    **options: Unpack[Options],
) -> Result:
    """Follow every path of one call of each function, with its sizes left open, on a few heaps.

    Each run's `proofs` say which functions were proved. A result with no finding has `passed`, even
    where a proof is unfinished. `effort` bounds the work on one call and one heap. With `seconds`,
    that bound grows until the time is up.
    """
    with guarding(trace):
        request = request_for(guest, options)
        budget = checked_effort(effort), checked_seconds(seconds)
        plans = plans_of(request)
        with open_pool(jobs, scheduler) as pool, ProgressLine(log) as progress:
            searches = start_searches(plans, request, Path(out) if out else None, progress)
            proofs = prove_searches(searches, *budget, pool, progress)
        record_findings(searches, trace)
        return Result(tuple(with_proofs(run_of(each, request), each, proofs) for each in searches))
