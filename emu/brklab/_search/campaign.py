"""A search over all targets: handing out units, and taking in their results in a fixed order.

Nothing that a unit runs may depend on which results happen to be in. So a unit sees the corpus as
it was a fixed number of units earlier, and seed and case count fix the result for any pool.
"""

import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from brklab._checks.findings import Finding
from brklab._fast.suspects import SuspectKey
from brklab._search.climb import Climb
from brklab._search.corpus import Corpus
from brklab._search.coverage import lines_of
from brklab._search.executor import UnitResult
from brklab._search.plan import SearchPlan
from brklab._search.pools.task import Deadline, Pending, Pool, Task
from brklab._search.races.units import Races, race_sweep
from brklab._search.triage import Found, Triage
from brklab._search.units import (
    UNIT_CASES,
    Fuzz,
    Recheck,
    Replays,
    Unit,
    late_sweep_units,
    sweep_units,
)
from brklab._trace.case import Case
from brklab._trace.events import Lines

_SAVE_INTERVAL = 30.0
_RECHECKS, _RECHECK_GRACE = 24, 1.0
_UNITS_FOR_EACH_OF_RACES = 3


class Budget(Struct, frozen=True):
    """`cases` counts random cases on each target, after the sweep. `seconds` is for them all.

    The sweep may take `grace` seconds more. The search also ends once each target
    has shown every check in `enough`.
    """

    seed: int = 0
    cases: int | None = None
    seconds: float | None = None
    enough: frozenset[str] = frozenset()
    grace: float = 0.0


class Search:
    """One target's share of a campaign."""

    def __init__(self, plan: SearchPlan, report: Callable[[SearchPlan, Found], Finding]) -> None:
        self.plan, self.pickled = plan, pickle.dumps(plan)
        self.triage = Triage(plan, lambda found: report(plan, found))
        self.total = UnitResult()
        self.swept = self.sweep_cut = False
        # An allocator that dies while it is set up leaves nothing to search.
        self.dead = not self.triage.starts()

    def lines(self) -> tuple[Lines, ...]:
        return () if self.dead else lines_of(self.plan.guest, self.total.ran)

    def count(self, result: UnitResult) -> None:
        total = self.total
        total.cases += result.cases
        total.calls += result.calls
        total.succeeded += result.succeeded
        total.failed += result.failed
        total.skipped += result.skipped
        total.interleavings += result.interleavings
        total.points += result.points
        total.instructions += result.instructions
        total.ran |= result.ran
        total.peak = max(total.peak, result.peak)
        total.slowest = max(total.slowest, result.slowest, key=lambda slowest: slowest.cost)


Progress = Callable[[Sequence[Search]], None]


class Work(NamedTuple):
    search: Search
    unit: Unit
    deadline: Deadline | None = None


def results_in_order(pool: Pool, work: Iterable[Work | None]) -> Iterator[tuple[Work, UnitResult]]:
    """Run units, and give their results in order. None in `work` waits for the oldest one."""
    waiting = deque[tuple[Work, Pending]]()

    def oldest() -> tuple[Work, UnitResult]:
        item, pending = waiting.popleft()
        result = pending.result()
        item.search.count(result)
        return item, result

    for item in work:
        if item:
            waiting.append((item, pool.submit(Task(item.search.pickled, item.unit, item.deadline))))
        if item is None or len(waiting) >= pool.width:
            yield oldest()
    while waiting:
        yield oldest()


def share(found: Iterable[Found], searches: Sequence[Search]) -> None:
    """Try new faults on the other targets at once, so that each shows the same short case."""
    for each in found:
        for search in searches:
            if each.case.conditions.limit in search.plan.limits:
                finding = each.finding
                search.triage.adopt(each.case, finding.check, finding._evidence.shrunk_from)


class Campaign:
    def __init__(self, searches: Sequence[Search], budget: Budget, folder: Path | None) -> None:
        self._searches, self._budget, self._began = searches, budget, time.time()
        self.corpora = {search: Corpus(search.plan, folder) for search in searches}
        # For each search, the size of its corpus after each result.
        self._sizes = {search: [0] for search in searches}
        self._fixed: dict[Search, list[Unit]] = {}
        self._early: dict[Search, int] = {}
        for search, corpus in self.corpora.items():
            resumed = [Replays(corpus.resumed)] if corpus.resumed else []
            self._fixed[search] = [*sweep_units(search.plan), *race_sweep(search.plan), *resumed]
            self._early[search] = len(self._fixed[search])
            self._fixed[search] += late_sweep_units(search.plan)

    def _done(self, search: Search) -> bool:
        shown = {check for check, _ in search.triage.found}
        enough = self._budget.enough
        return search.dead or (search.swept and bool(enough) and enough <= shown)

    def _deadline(self, grace: float = 0.0) -> Deadline | None:
        if (seconds := self._budget.seconds) is None:
            return None
        return Deadline(self._began + seconds + grace, len(self._searches))

    def _work_of(self, search: Search) -> Iterator[Work | None]:
        budget, corpus, sizes = self._budget, self.corpora[search], self._sizes[search]
        fixed, first, deadline = self._fixed[search], corpus.units, self._deadline()
        plan = search.plan
        climbs = "too-slow" in plan.counted and plan.has("alloc") and plan.has("free")
        first_units = [*[Climb(budget.seed, first)] * climbs, *fixed]
        yield from (Work(search, unit, self._deadline(budget.grace)) for unit in first_units)
        checked = 0
        for index in count():
            cases = UNIT_CASES
            if budget.cases is not None:
                cases = min(cases, budget.cases - index * UNIT_CASES)
            if cases <= 0 or (deadline and time.time() > deadline.end):
                break
            # The lag grows with the search, and with it the number of workers that can be busy.
            seen = max(len(fixed) + index - min(6 + index // 2, 512), 1)
            while len(sizes) <= seen:
                yield None
            parents = corpus.parents(budget.seed, index, sizes[seen])
            yield Work(search, Fuzz(budget.seed, first + index, cases, parents), deadline)
            yield from self._rechecks(search, checked, checked := sizes[seen])
            if climbs:
                yield Work(search, Climb(budget.seed, first + index, parents), deadline)
            if plan.races and not index % _UNITS_FOR_EACH_OF_RACES:
                yield Work(
                    search,
                    Races(
                        "random",
                        first + index,
                        budget.seed,
                        corpus.sample(budget.seed, index, sizes[seen]),
                    ),
                    deadline,
                )
        while len(sizes) <= len(fixed) + index:
            yield None
        yield from self._rechecks(search, checked, sizes[-1])

    def _rechecks(self, search: Search, start: int, stop: int) -> Iterator[Work]:
        """For that part of the corpus."""
        cases = self.corpora[search].cases[start:stop] if not search.plan.is_arena else []
        for first in range(0, len(cases), _RECHECKS):
            unit = Recheck(tuple(cases[first : first + _RECHECKS]))
            yield Work(search, unit, self._deadline(min(self._budget.grace, _RECHECK_GRACE)))

    def _work(self) -> Iterator[Work | None]:
        """Each target's units in turn."""
        streams = deque(self._work_of(search) for search in self._searches if not search.dead)
        while streams:
            stream = streams.popleft()
            for item in stream:
                yield item
                if item:
                    streams.append(stream)
                    break

    def run(self, pool: Pool, progress: Progress) -> None:
        saved = time.time()
        try:
            for (search, unit, _), result in results_in_order(pool, self._work()):
                self._take(search, unit, result)
                progress(self._searches)
                if all(map(self._done, self._searches)):
                    break
                if time.time() - saved > _SAVE_INTERVAL:
                    self._save()
                    saved = time.time()
        finally:
            self._save()

    def _take(self, search: Search, unit: Unit, result: UnitResult) -> None:
        corpus, sizes = self.corpora[search], self._sizes[search]
        if not _is_extra(unit):
            corpus.learn(result)
            sizes.append(len(corpus.cases))
            corpus.units += isinstance(unit, Fuzz)
            search.swept = len(sizes) > self._early[search]
            search.sweep_cut |= not isinstance(unit, Fuzz) and result.timed_out
        for key, case in by_length(result):
            share(search.triage.consider(key, case), self._searches)

    def _save(self) -> None:
        for corpus in self.corpora.values():
            corpus.save()


def _is_extra(unit: Unit) -> bool:
    """Whether it runs beside the numbered units, by which the corpus is known."""
    return isinstance(unit, Recheck | Climb) or (isinstance(unit, Races) and unit.kind == "random")


def by_length(result: UnitResult) -> list[tuple[SuspectKey, Case]]:
    return sorted(result.suspects.items(), key=lambda item: (len(item[1].steps), item[0]))
