"""`explore`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TextIO, Unpack

from msgspec.structs import replace

from brklab._api.options import Options, Request, request_for
from brklab._api.outputs import guarding
from brklab._api.searching import (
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
from brklab._report.progress import ProgressLine
from brklab._search.campaign import Search
from brklab._search.exploration import ORDER_LIMIT, explore_orders, orders_up_to
from brklab._search.generate.enumeration import count_orders
from brklab._search.generate.legal import Legaliser
from brklab._search.plan import SearchPlan
from brklab._search.pools.open import open_pool
from brklab._trace.steps import Step
from brklab._words import PAGE, WORD_MAX

_DEPTH_LIMIT = 32


def explore(
    guest: PathLike,
    depth: int,
    sizes: Sequence[int] = (),
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: PathLike | None = None,
    trace: PathLike | None = None,
    log: TextIO | None = None,
    **options: Unpack[Options],
) -> Result:
    """Try every order of up to `depth` allocations and frees, over `sizes` or three usual ones."""
    with guarding(trace):
        request = request_for(guest, options)
        plans = plans_of(request)
        chosen = _checked_sizes(plans, sizes, depth)
        folder = Path(out) if out else None
        with open_pool(jobs, scheduler) as pool, ProgressLine(log) as progress:
            searches = start_searches(plans, request, folder, progress)
            explore_orders(searches, chosen, depth, pool, show_totals(progress))
        record_findings(searches, trace)
        return Result(tuple(_run(search, request, chosen, depth, folder) for search in searches))


def _checked_sizes(
    plans: Sequence[SearchPlan], sizes: Sequence[int], depth: int
) -> tuple[int, ...]:
    usual = (1, PAGE, 2 * PAGE) if plans[0].is_arena else (8, 24, 100)
    chosen = tuple(sorted(set(sizes))) or usual
    if not all(0 <= size <= WORD_MAX for size in chosen) or depth < 1:
        raise BrklabError("--depth must be at least 1, and --sizes must fit in 32 bits")
    if depth > _DEPTH_LIMIT or count_orders(len(chosen), depth) > ORDER_LIMIT:
        raise BrklabError(
            f"depth {depth} with {len(chosen)} sizes is past the limit of {ORDER_LIMIT:,} orders; "
            "give a smaller --depth or fewer --sizes, or use `brklab fuzz`"
        )
    if not all(plan.has("alloc") and plan.has("free") for plan in plans):
        raise BrklabError(
            "explore needs an allocating and a freeing function, "
            f"and {plans[0].guest.image.name} lacks one"
        )
    legal = Legaliser(plans[0].guest.allocator)
    return tuple(sorted({legal.step(Step("alloc", size)).size for size in chosen}))


def _run(
    search: Search, request: Request, sizes: tuple[int, ...], depth: int, folder: Path | None
) -> Run:
    if search.dead:
        return run_of(search, request)
    longest, covered = count_orders(len(sizes), depth), orders_up_to(len(sizes), depth)
    notes = [
        f"{longest:,} orders of exactly {depth} calls ({covered:,} of up to {depth}) "
        f"over sizes {', '.join(map(str, sizes))}; {' and '.join(search.plan.segments)} segments"
    ]
    if skipped := search.total.skipped:
        notes.append(f"{skipped:,} of those were given up, because the guest kept hanging")
    notes += slowest_notes(search, request, folder)
    run = run_of(search, request, *notes, only=("alloc", "free"))
    incomplete = "not every order was run" if skipped and not run.findings else ""
    return replace(run, orders=longest, failure=run.failure or incomplete)
