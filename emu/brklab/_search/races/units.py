"""Units of work that look for races."""

import random
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from brklab._fast.suspects import SuspectKey
from brklab._search.executor import Executor
from brklab._search.plan import SearchPlan
from brklab._search.races.screen import Screen
from brklab._search.races.states import State, States
from brklab._trace.case import Case
from brklab._trace.ops import CALLS
from brklab._trace.steps import Step

_EFFORT = 1500
"""A unit takes up no new call once it has spent this much. An interleaving costs 1."""
_EFFORT_OF_REPLAY, _EFFORT_OF_CALL, _INSTRUCTIONS_PER_EFFORT = 20, 8, 30
_RANDOM_STATES = 40


class Races(Struct, frozen=True):
    """The `index`th of the fixed states; a full heap; or the ends of `cases`, and random states."""

    kind: Literal["fixed", "full", "random"]
    index: int = 0
    seed: int = 0
    cases: tuple[Case, ...] = ()

    def _states(self, states: States) -> Iterator[State]:
        if self.kind == "fixed":
            yield states.fixed()[self.index]
        elif self.kind == "full":
            yield from states.nearly_full()
        else:
            yield from (state for case in self.cases for state in states.at_the_end_of(case))
            chance = random.Random(f"{self.seed} {self.index}")
            yield from (states.random(chance) for _ in range(_RANDOM_STATES))

    def run(self, executor: Executor) -> None:
        search = _Search(executor)
        for state in self._states(search.states):
            if search.is_spent:
                break
            search.search(state)


class _Search:
    def __init__(self, executor: Executor) -> None:
        self._executor, self.states, self._effort = executor, States(executor.plan), _EFFORT

    @property
    def is_spent(self) -> bool:
        return self._effort <= 0 or self._executor.is_exhausted()

    def search(self, state: State) -> None:
        session, result = self._executor.unjudged.after(state.start), self._executor.result
        if not session.alive or session.judge.tainted:
            return
        screen, calls = Screen(session), self.states.calls_in(state)
        with screen.ready_for(calls):
            self._effort -= _EFFORT_OF_CALL * (len(calls) + len(state.start.steps))
            for first in state.firsts:
                if not self.is_spent:
                    before = screen.tried
                    self._interrupt(screen, state, first)
                    self._effort -= screen.tried - before
        self._effort -= screen.instructions // _INSTRUCTIONS_PER_EFFORT
        result.interleavings += screen.tried
        result.points += screen.points
        result.instructions += screen.instructions

    def _interrupt(self, screen: Screen, state: State, first: Step) -> None:
        """One suspect is enough for each kind of call."""
        key, executor = SuspectKey("race", CALLS.index(first.op)), self._executor
        if key in executor.result.suspects:
            return
        for point, seconds in screen.novel(first, self.states.seconds(state, first)):
            self._effort -= _EFFORT_OF_REPLAY
            if executor.interleave(key, self.states.case(state, first, seconds), point):
                return
            if self._effort < -_EFFORT or executor.is_exhausted():
                return


def race_sweep(plan: SearchPlan) -> list[Races]:
    if not plan.races:
        return []
    return [*(Races("fixed", index) for index in range(len(States(plan).fixed()))), Races("full")]
