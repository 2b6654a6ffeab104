"""Interleaving calls with nobody to judge them, to pick out the ways that are worth judging.

Most ways end just as the calls would one after the other, or as another way did: with the same
results and the same memory. Only a way that ends in a new state can show a race.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from brklab._exact.binding import Bound
from brklab._exact.session import Session
from brklab._machine.memory import WRITE
from brklab._process.checkpoints import Checkpoint, Checkpoints
from brklab._process.interleaving import Pause
from brklab._process.points import Course, Point, PointFinder
from brklab._trace.blocks import Block
from brklab._trace.ops import ALLOCATING
from brklab._trace.steps import Step

_BUDGET, _MARKED = 400_000, 256
Calls = tuple[Step, ...]


class _Second(NamedTuple):
    """A second caller's call. It is given the block of their `taken`th call, if that is not None."""

    bound: Bound
    taken: int | None


class Screen:
    """For the state that a session is in. `tried` counts the interleavings so far.

    `instructions` is how many the first calls made, and `points` at how many they were stopped.
    """

    def __init__(self, session: Session) -> None:
        self._session, self._caller = session, session.caller
        self._interleaver, self._memory = session.interleaver, session.process.memory
        self._checkpoints = Checkpoints(session.process)
        self._courses: dict[Step, Course] = {}
        self.tried = self.instructions = self.points = 0

    @contextmanager
    def ready_for(self, steps: Sequence[Step]) -> Iterator[None]:
        """Each of these steps is followed alone, and may then be the first call or a second."""
        self._interleaver.thread.announce()
        self._caller.locks.judged = False
        finder = PointFinder(self._caller)
        with self._checkpoints.kept():
            self._start = self._checkpoints.take(), self._session.process.machine.save()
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
        course, plans = self._courses[first], {calls: self._plan(calls) for calls in seconds}
        entry, *inner = course.points
        self.instructions += course.instructions
        seen: dict[Calls, set[Hashable]] = {calls: set() for calls in seconds}
        # The first two are the calls' own orders. With no other point, one of them is enough.
        for point in (None, entry, *inner) if inner else (entry,):
            wanted = [each for each in seconds if plans[each] and self._can_matter(point, each)]
            paused = self._pause(bound, point) if wanted else None
            self.points += bool(paused and point)
            for calls in wanted:
                assert paused
                outcome, self.tried = self._outcome(*paused, plans[calls]), self.tried + bool(point)
                if point and point is not entry and outcome not in seen[calls]:
                    yield point, calls
                seen[calls].add(outcome)

    def _can_matter(self, point: Point | None, calls: Calls) -> bool:
        """A caller that begins by waiting for the first one's lock only runs after it."""
        course = self._courses.get(calls[0])
        return not (point and course and course.first_lock in point.held)

    def _plan(self, calls: Calls) -> list[_Second]:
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

    def _pause(self, first: Bound, point: Point | None) -> tuple[Pause, Checkpoint]:
        self._restart()
        pause = self._interleaver.pause(first.function, first.values, point, _budget)
        return pause, self._checkpoints.take()

    def _outcome(self, pause: Pause, memory: Checkpoint, plan: list[_Second]) -> Hashable:
        interleaver, results = self._interleaver, list[int]()
        self._checkpoints.restore(memory)
        if not interleaver.interrupt(pause):
            return None
        for (function, values, call), taken in plan:
            if taken is not None:
                values = {**values, "pointer": results[taken]}
            makes_call = taken is None or results[taken]
            if (result := interleaver.call(function, values, _budget) if makes_call else 0) is None:
                return len(results)
            results.append(result)
            if call.op in ALLOCATING:
                self._mark(result, call.wanted, len(results))
        if (result := interleaver.resume(_budget)) is None:
            return len(results)
        return result, *results, self._checkpoints.shared_state()

    def _mark(self, block: int, size: int, owner: int) -> None:
        """As its owner would, so that a late load or store by the first caller makes a difference."""
        if block and self._memory.allows(block, size := min(size, _MARKED), WRITE):
            self._memory.write(block, bytes([0xB0 + owner]) * size)


def _budget() -> int:
    return _BUDGET
