"""Running every order up to a depth, and keeping each fault's shortest."""

from collections.abc import Iterator, Sequence

from brklab._search.campaign import Progress, Search, Work, by_length, results_in_order
from brklab._search.executor import UnitResult
from brklab._search.generate.enumeration import count_orders
from brklab._search.pools.task import Pool
from brklab._search.units import Explore

ORDER_LIMIT = 10**9
_UNIT_ORDERS = 16384
_EXACT_ORDERS = 200
_FIRST_DEPTH = 5


def orders_up_to(sizes: int, depth: int) -> int:
    return sum(count_orders(sizes, calls) for calls in range(1, depth + 1))


def _units(sizes: tuple[int, ...], depth: int, *, sampled: bool) -> Iterator[Explore]:
    """Every shorter order is the start of one of full length, so only those are run."""
    total = count_orders(len(sizes), depth)
    for first in range(0, total, _UNIT_ORDERS):
        yield Explore(sizes, depth, range(first, min(first + _UNIT_ORDERS, total)))
    if sampled:
        yield Explore(sizes, depth, range(0, total, -(-total // _EXACT_ORDERS)), exact=True)


def explore_orders(
    searches: Sequence[Search], sizes: tuple[int, ...], depth: int, pool: Pool, progress: Progress
) -> None:
    """A shallow pass comes first, so that a long exploration shows its short faults early."""
    first = min(depth, _FIRST_DEPTH)
    for calls in dict.fromkeys((first, depth)):
        gathered = {search: UnitResult() for search in searches if not search.dead}
        units = _units(sizes, calls, sampled=calls == first)
        work = (Work(search, unit) for unit in units for search in gathered)
        for (search, _, _), result in results_in_order(pool, work):
            for key, case in result.suspects.items():
                gathered[search].suspect(key, case)
            progress(searches)
        for search, result in gathered.items():
            for _, case in by_length(result):
                search.triage.examine(case, shrink=False)
