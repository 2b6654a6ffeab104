"""The unit of work that follows every path of one goal, and has the exact engine judge each."""

from functools import partial

from msgspec import Struct

from brklab._checks.catalog import CHECKS
from brklab._exact.runner import Replayed
from brklab._exact.session import Session
from brklab._search.executor import Executor, Followed
from brklab._search.proofs.goals import Goal
from brklab._search.proofs.numbers import OpenNumbers
from brklab._symbolic.calls import Follower, Outcome
from brklab._symbolic.effort import OUT_OF_BUDGET, Effort
from brklab._symbolic.explorer import explore
from brklab._symbolic.path import Unfinished
from brklab._symbolic.snapshot import Snapshot
from brklab._trace.case import Case
from brklab._trace.steps import format_steps

_EFFORT_OF_REPLAY, _EFFORT_OF_HANG = 4, 500
_FAULTY_HEAP = "the calls that make the heap already fail"
SEARCH_SHARE = 16
"""Where there can be no proof, the effort is divided by this."""


class Prove(Struct, frozen=True):
    goal: Goal
    effort: float

    def run(self, executor: Executor) -> None:
        goal, followed = self.goal, Followed()
        executor.result.followed = followed
        session = executor.before_proof.after(goal.start)
        if session.gave_up:
            return  # a throwing new found no room for the block to delete
        if not session.alive or session.judge.tainted:
            executor.replay(goal.start)
            followed.stopped = _FAULTY_HEAP
        elif goal.call.block and not session.block_named(goal.call.block):
            return  # the heap was too small to give it
        elif bound := session.bind(goal.call):
            _Proving(self, executor, followed).follow(session, OpenNumbers(goal, session, bound))


class _Proving:
    def __init__(self, unit: Prove, executor: Executor, followed: Followed) -> None:
        self._unit, self._executor, self._followed = unit, executor, followed
        self._effort = Effort(unit.effort, executor.is_late)

    def follow(self, session: Session, numbers: OpenNumbers) -> None:
        executor, effort, followed = self._executor, self._effort, self._followed
        old = session.block_named(self._unit.goal.call.block)
        snapshot = Snapshot(session.caller, session.judge.heap, executor.plan.counted, old)
        follower = Follower(snapshot, executor.lifter, effort)
        follow = partial(follower.follow, numbers.calls, numbers.refuse)
        try:
            for witness, outcome in explore(follow, numbers.inputs, snapshot, effort):
                followed.paths += not outcome.unfinished
                self._judge(numbers.case(witness), outcome)
        except Unfinished as reason:
            self._stop(str(reason))
        followed.trusted = follower.trusted

    def _stop(self, reason: str, pc: int = 0) -> None:
        """The first reason stands, unless a larger budget might remove it and not this one."""
        followed = self._followed
        if not followed.stopped or (followed.stopped == OUT_OF_BUDGET != reason):
            followed.stopped, followed.pc = reason, pc

    def _judge(self, case: Case, outcome: Outcome) -> None:
        effort, followed, goal = self._effort, self._followed, self._unit.goal
        replayed = self._executor.replay(case)
        faults = zip(replayed.run.findings, replayed.lengths, strict=True)
        checks = [each.check for each, length in faults if length > len(goal.start.steps)]
        effort.left -= _EFFORT_OF_REPLAY + _EFFORT_OF_HANG * ("hang" in checks)
        if checks:
            followed.failed |= set(checks)
            effort.left = min(effort.left, self._unit.effort / SEARCH_SHARE)
        elif outcome.unfinished:
            self._stop(outcome.unfinished, outcome.pc)
        elif outcome.broke and replayed.run.findings:
            self._stop(_FAULTY_HEAP)  # and the judge tells of each fault only once
        elif replayed.tainted:
            self._stop("a path that breaks a check which was left out")
        elif not goal.only_searches and (doubt := _disagreement(outcome, replayed)):
            steps = "; ".join(format_steps(case.steps))
            self._stop(f"a bug in brklab's prover: after `{steps}` {doubt}", outcome.pc)


def _disagreement(outcome: Outcome, replayed: Replayed) -> str:
    """For a case in whose last calls the judge found nothing new."""
    if not replayed.alive:
        was_foreseen = outcome.broke and CHECKS[outcome.broke].stops_guest
        return "" if was_foreseen else "it did not expect the guest to die"
    if outcome.broke:
        return f"it expected {outcome.broke}, which the replay does not show"
    last = replayed.made[len(replayed.made) - len(outcome.results) :]
    results = tuple(result for _, result in last)
    return "" if results == outcome.results else f"it expected {outcome.results}, and got {results}"
