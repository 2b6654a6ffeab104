"""Finding every path of a call, within a budget.

A region is the set of numbers that meet some conditions. One path is followed through it, and each
decision on that path that can go the other way marks off a smaller region. So the regions cover all
numbers, and when none is left, every path has been followed.
"""

import heapq
from collections.abc import Callable, Iterator
from itertools import count

from brklab._symbolic.calls import Outcome
from brklab._symbolic.effort import OUT_OF_BUDGET, Effort
from brklab._symbolic.path import Inputs, Path, Unfinished, Witness
from brklab._symbolic.snapshot import Snapshot
from brklab._symbolic.solver import Solver
from brklab._symbolic.terms import Term, Value, not_


def _open(*conditions: Value) -> tuple[Term, ...]:
    return tuple(each for each in conditions if isinstance(each, Term))


def explore(
    follow: Callable[[Path], Outcome],
    inputs: Inputs,
    snapshot: Snapshot,
    effort: Effort,
) -> Iterator[tuple[Witness, Outcome]]:
    """Each path, with numbers that take it. It raises `Unfinished` if any path may be left.

    Regions with the fewest conditions come first, so that one long loop hides no other path.
    """
    solver, serials = Solver(inputs, snapshot, effort), count()
    # With its conditions, each region has the decisions that are already known to hold in it.
    regions = [(0, next(serials), _open(*inputs.legal), _open(*inputs.legal), inputs.first)]
    while regions:
        _, _, given, known, witness = heapq.heappop(regions)
        effort.begin_part()
        path = Path(witness, snapshot.read, known)
        yield witness, follow(path)
        for decision, numbers in solver.exits(given, path.decisions):
            turn, earlier = _open(not_(decision)), path.decisions[: path.decisions.index(decision)]
            region = given + turn, (*known, *earlier, *turn)
            heapq.heappush(regions, (len(given), next(serials), *region, numbers))
            given += (decision,)
    if solver.gave_up:
        raise Unfinished(OUT_OF_BUDGET)
