"""Interleaving calls with nobody to judge them, to pick out the ways that are worth judging.

Most ways end just as the calls would one after the other, or as another way did: with the same
results and the same memory. Only a way that ends in a new state can show a race.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from brklab._exact.binding import Bound
from brklab._exact.session import Session
from brklab._machine.interrupts import many_runs
from brklab._machine.memory import WRITE
from brklab._process.checkpoints import Checkpoints, Pages, Shared
from brklab._process.interleaving import Pause
from brklab._process.points import Course, Point, PointFinder
from brklab._trace.blocks import Block
from brklab._trace.ops import ALLOCATING
from brklab._trace.steps import Step

_BUDGET, _MARKED, _MARK = 400_000, 256, b"\xb7"
Calls = tuple[Step, ...]


class _Second(NamedTuple):
    """A second caller's call. It is given the block of their `taken`th, unless that is None."""

    bound: Bound
    taken: int | None


class _Paused(NamedTuple):
    pause: Pause
    shared: Shared
    stack: Pages


class Screen:
    """For the state that a session is in. `tried` counts the interleavings so far.

    `instructions` is how many the first calls made, and `points` at how many they were stopped.
    """

    def __init__(self, session: Session) -> None:
        self._session, self._caller = session, session.caller
        self._interleaver, self._memory = session.interleaver, session.process.memory
        self._checkpoints = Checkpoints(session.process)
        self._courses: dict[Step, Course] = {}
        self._effects: dict[Hashable, tuple[int, Shared]] = {}
        self._plan = cache(self._bound)
        self.tried = self.instructions = self.points = 0

    @contextmanager
    def ready_for(self, steps: Sequence[Step]) -> Iterator[None]:
        """Each of these steps is followed alone, and may then be the first call or a second."""
        self._interleaver.thread.announce()
        self._caller.locks.judged = False
        finder = PointFinder(self._caller)
        with self._checkpoints.kept(), many_runs():
            self._start = self._checkpoints.shared(), self._session.process.machine.save()
            with finder.watching():
                for step in steps:
                    if bound := self._session.bind(step):
                        self._restart()
                        finder.begin(bound.function.address)
                        self._caller.call(bound.function, bound.values, _budget)
                        self._courses[step] = finder.course()
            yield

    def _restart(self) -> None:
        self._checkpoints.restore(self._start[0])
        self._session.process.machine.restore(self._start[1])
        self._caller.locks.reset()
        self._caller.traps.reset()

    def novel(self, first: Step, seconds: list[Calls]) -> Iterator[tuple[Point, Calls]]:
        """The ways for `seconds` to interrupt a call that end in a new state."""
        if not (bound := self._session.bind(first)):
            return
        course, seconds = self._courses[first], [calls for calls in seconds if self._plan(calls)]
        entry, *inner = course.points
        self.instructions += course.instructions
        seen: dict[Calls, set[Hashable]] = {calls: set() for calls in seconds}
        # The first two are the calls' own orders. With no other point, one of them is enough.
        for point in (None, entry, *inner) if inner else (entry,):
            wanted = [each for each in seconds if self._can_matter(point, each)]
            paused = self._pause(bound, point) if wanted else None
            self.points += bool(paused and point)
            for calls in wanted:
                assert paused
                outcome, self.tried = self._outcome(paused, calls), self.tried + bool(point)
                if point and point is not entry and outcome not in seen[calls]:
                    yield point, calls
                seen[calls].add(outcome)

    def _can_matter(self, point: Point | None, calls: Calls) -> bool:
        """A caller that begins by waiting for the first one's lock only runs after it."""
        course = self._courses.get(replace(calls[0], name=""))
        return not (point and course and course.first_lock in point.held)

    def _bound(self, calls: Calls) -> list[_Second]:
        """Empty if one of the calls cannot be made."""
        plan, makers = (
            list[_Second](),
            {step.name: at for at, step in enumerate(calls) if step.name},
        )
        for step in calls:
            taken, old = makers.get(step.block), None
            if taken is not None:
                made = plan[taken].bound.call
                old = Block(step.block, 1, made.wanted, made)
            if not (bound := self._session.bind(step, old)):
                return []
            plan.append(_Second(bound, taken))
        return plan

    def _pause(self, first: Bound, point: Point | None) -> _Paused:
        self._restart()
        pause = self._interleaver.pause(first.function, first.values, point, _budget)
        return _Paused(pause, self._checkpoints.shared(), self._checkpoints.stack())

    def _outcome(self, paused: _Paused, calls: Calls) -> Hashable:
        """The results, and the state at the end; or less, if a call did not return.

        Between most points the first caller only loads, and runs of calls begin alike. So the
        second caller's effects are remembered, and memory is written only when code is to run.
        """
        interleaver, checkpoints, results = self._interleaver, self._checkpoints, list[int]()
        if not interleaver.interrupt(paused.pause):
            return None
        shared, held, is_loaded = paused.shared, frozenset(paused.pause.held), False
        for bound, taken in self._plan(calls):
            pointer = bound.call.pointer if taken is None else results[taken]
            situation = shared, held, bound.function.address, pointer, *bound.values.values()
            if taken is not None and not pointer:
                effect = 0, shared
            elif situation in self._effects and not interleaver.has_waited:
                effect, is_loaded = self._effects[situation], False
            else:
                if not is_loaded:
                    checkpoints.restore(shared, paused.stack)
                if (result := self._make(bound, pointer)) is None:
                    return tuple(results)
                effect, is_loaded = (result, checkpoints.shared()), True
                if not interleaver.has_waited:
                    self._effects[situation] = effect
            results.append(effect[0])
            shared = effect[1]
        if not is_loaded:
            checkpoints.restore(shared, paused.stack)
        result = interleaver.resume(_budget)
        return tuple(results) if result is None else (result, *results, checkpoints.shared())

    def _make(self, bound: Bound, pointer: int) -> int | None:
        """A new block is written to, so that the first caller's late accesses make a difference."""
        block = self._interleaver.call(bound.function, bound.values | {"pointer": pointer}, _budget)
        size = min(bound.call.wanted, _MARKED) * (bound.call.op in ALLOCATING)
        if block and size and self._memory.allows(block, size, WRITE):
            self._memory.write(block, _MARK * size)
        return block


def _budget() -> int:
    return _BUDGET
