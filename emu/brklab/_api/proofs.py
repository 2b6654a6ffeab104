"""What `prove` and `verify` share: running the proofs, and each function's verdict."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from brklab._api.searching import heap_sizes
from brklab._checks.catalog import CHECKS
from brklab._checks.findings import Proof, Run
from brklab._errors import BrklabError
from brklab._image.model import Image
from brklab._image.places import frame
from brklab._report.progress import ProgressLine
from brklab._search.campaign import Search
from brklab._search.executor import Followed
from brklab._search.pools.task import Pool
from brklab._search.proofs.goals import Goal
from brklab._symbolic.effort import OUT_OF_BUDGET

Proofs = Mapping[Search, Mapping[Goal, Followed]]

_DEFAULT_EFFORT = 10_000


def checked_effort(effort: int | None) -> int:
    if effort is not None and effort < 1:
        raise BrklabError("--effort must be at least 1")
    return effort or _DEFAULT_EFFORT


def prove_searches(
    searches: Sequence[Search],
    effort: int,
    seconds: float | None,
    pool: Pool,
    progress: ProgressLine,
) -> Proofs:
    from brklab._search.proofs.campaign import Proving  # and with it the solver

    def show(done: int, total: int) -> None:
        progress.advance(done, total, sum(len(search.triage.found) for search in searches))

    proving = Proving(searches, effort, seconds)
    proving.run(pool, show)
    return proving.followed


def with_proofs(run: Run, search: Search, proofs: Proofs) -> Run:
    if search not in proofs:
        return run
    goals, image = proofs[search], search.plan.guest.image
    verdicts = tuple(
        _proof(name, {goal: each for goal, each in goals.items() if goal.function == name}, image)
        for name in dict.fromkeys(goal.function for goal in goals)
    )
    failure = run.failure
    if not (run.succeeded or run.findings or run.known or search.dead) and _ran_out(goals):
        failure = "the budget ran out before anything was allocated; give more --effort or --time"
    return replace(
        run, proofs=verdicts, failure=failure, notes=(*_bounds(run, search, goals), *run.notes)
    )


def _ran_out(goals: Mapping[Goal, Followed]) -> bool:
    needed = (each for goal, each in goals.items() if not goal.only_searches)
    return any(each.stopped == OUT_OF_BUDGET and not each.paths for each in needed)


def _proof(function: str, goals: Mapping[Goal, Followed], image: Image) -> Proof:
    failed = tuple(sorted({check for each in goals.values() for check in each.failed}))
    goals = {goal: each for goal, each in goals.items() if not goal.only_searches}
    heaps = len({goal.heap for goal, each in goals.items() if each.paths})
    paths = sum(each.paths for each in goals.values())
    stops = sorted(
        ((goal.heap, each) for goal, each in goals.items() if each.stopped),
        key=lambda stop: stop[1].stopped == OUT_OF_BUDGET,
    )
    unfinished = "" if paths else "no heap had a block to pass to it"
    for heap, stop in stops[:1]:
        where = f", in {frame(image.sites(image.target.instruction(stop.pc))[0])}" * bool(stop.pc)
        unfinished = f"{stop.stopped}{where}, on the heap '{heap}'"
    return Proof(function, heaps, paths, not (failed or unfinished), failed, unfinished)


def _bounds(run: Run, search: Search, goals: Mapping[Goal, Followed]) -> Iterator[str]:
    if not goals:
        return
    names = ", ".join(dict.fromkeys(goal.heap for goal in goals))
    sizes = heap_sizes(search.plan, {goal.start.conditions.limit or 0 for goal in goals})
    heaps = f"{names} ({sizes})" if sizes else names
    yield f"a proof is of one call, with any sizes, on these heaps only: {heaps}"
    covered = [check for check in run.checks if CHECKS[check].provable]
    yield f"a proof covers {', '.join(covered) or 'none of the chosen checks'}"
    if others := [check for check in run.checks if check not in covered]:
        yield f"one example of each path was checked for {', '.join(others)}"
    if trusted := sorted({name for each in goals.values() for name in each.trusted}):
        yield f"trusted, and not followed: {', '.join(trusted)}"
