"""Proving on all targets: handing out the goals, and keeping how far each one got."""

import time
from collections.abc import Callable, Sequence
from itertools import zip_longest

from brklab._search.campaign import Search, Work, by_length, results_in_order, share
from brklab._search.executor import Followed
from brklab._search.pools.task import Deadline, Pool
from brklab._search.proofs.goals import Goal, goals_of
from brklab._search.proofs.unit import SEARCH_SHARE, Prove
from brklab._symbolic.effort import OUT_OF_BUDGET

_GROWTH = 4

Progress = Callable[[int, int], None]
"""It is told how many goals are done, and how many there are."""


class Proving:
    """With `seconds`, goals that ran out of `effort` are tried with more, until time is up."""

    def __init__(self, searches: Sequence[Search], effort: int, seconds: float | None) -> None:
        self._searches, self._effort = searches, effort
        self._deadline = None if seconds is None else Deadline(time.time() + seconds, 1)
        untried = Followed(stopped=OUT_OF_BUDGET)
        self.followed: dict[Search, dict[Goal, Followed]] = {
            search: dict.fromkeys([] if search.dead else goals_of(search.plan), untried)
            for search in searches
        }

    def run(self, pool: Pool, progress: Progress) -> None:
        goals = self._in_turn()
        while goals:
            done = 0
            # The simplest heaps come first, and show which functions are past proving.
            for is_early in True, False:
                work = [self._work(*each) for each in goals if each[1].is_early == is_early]
                for (search, unit, _), result in results_in_order(pool, work):
                    assert isinstance(unit, Prove) and result.followed
                    if result.followed.paths >= self.followed[search][unit.goal].paths:
                        self.followed[search][unit.goal] = result.followed
                    for key, case in by_length(result):
                        share(search.triage.consider(key, case), self._searches)
                    progress(done := done + 1, len(goals))
            if not self._deadline or time.time() > self._deadline.end:
                break
            self._effort *= _GROWTH
            goals = [
                (search, goal)
                for search, goal in goals
                if self.followed[search][goal].stopped and not self._is_lost(search, goal)
            ]

    def _in_turn(self) -> list[tuple[Search, Goal]]:
        columns = ([(search, goal) for goal in goals] for search, goals in self.followed.items())
        return [each for row in zip_longest(*columns) for each in row if each]

    def _is_lost(self, search: Search, goal: Goal) -> bool:
        """Whether no effort could make it part of a proof."""
        return goal.only_searches or any(
            each.failed or (each.stopped not in ("", OUT_OF_BUDGET) and not other.only_searches)
            for other, each in self.followed[search].items()
            if other.function == goal.function
        )

    def _work(self, search: Search, goal: Goal) -> Work:
        effort = self._effort / SEARCH_SHARE if self._is_lost(search, goal) else self._effort
        return Work(search, Prove(goal, effort), self._deadline)
