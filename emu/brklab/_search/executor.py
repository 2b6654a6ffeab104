"""The engines that a worker keeps for one guest, and what a unit of work yields."""

import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from brklab._checks.findings import Run, case_of
from brklab._exact.replay import Replayer
from brklab._exact.runner import Replayed, Runner
from brklab._fast.batch import NO_ROWS, Batch, Indices, Words
from brklab._fast.driver import Flag
from brklab._fast.engine import FastEngine, Log, Mode
from brklab._fast.snapshot import Snapshot
from brklab._fast.suspects import SuspectKey, costs, suspects
from brklab._machine.cpu import Machine
from brklab._process.caller import Caller
from brklab._process.points import Point
from brklab._search.generate.legal import Legaliser
from brklab._search.generate.mutation import LENGTH_LIMIT
from brklab._search.plan import SearchPlan
from brklab._trace.case import Case, Conditions
from brklab._trace.steps import Step

if TYPE_CHECKING:
    from brklab._symbolic.lifter import Lifter

_HANG_LIMIT = 4


class Followed(Struct):
    """How far a proof got. Its paths `failed` these checks. If any was left, it `stopped` for that
    reason, at `pc` if that is known. `trusted` names the library routines that they called.
    """

    paths: int = 0
    failed: set[str] = set()
    stopped: str = ""
    pc: int = 0
    trusted: set[str] = set()


class Slowest(Struct, frozen=True):
    """A case whose last call has this `cost`, as `costs` gives it."""

    cost: int = 0
    case: Case = Case()


class UnitResult(Struct):
    """What one unit did and found.

    `discoveries` are cases, each with the basic blocks that it was the unit's first to reach.
    `peak` is the live bytes and the break of the fullest heap on the exact engine, and its share
    of unused memory at a failure. `skipped` counts the cases that were given up, because time ran
    out or the guest kept hanging. `ran` has the start and end of each basic block that either
    engine ran. Calls that made `instructions` in all were interrupted at `points` of them, in so
    many `interleavings`.
    """

    cases: int = 0
    calls: int = 0
    succeeded: int = 0
    failed: int = 0
    skipped: int = 0
    interleavings: int = 0
    points: int = 0
    instructions: int = 0
    timed_out: bool = False
    suspects: dict[SuspectKey, Case] = {}
    discoveries: list[tuple[frozenset[int], Case]] = []
    peak: tuple[int, int, float] = (0, 0, 0.0)
    slowest: Slowest = Slowest()
    ran: set[tuple[int, int]] = set()
    followed: Followed | None = None

    def count(self, run: Run) -> None:
        self.calls += run.calls
        self.succeeded += run.succeeded
        self.failed += run.failed

    def suspect(self, key: SuspectKey, case: Case) -> None:
        known = self.suspects.get(key)
        if known is None or len(case.steps) < len(known.steps):
            self.suspects[key] = case


class Executor:
    """Both engines for one plan, on which units run.

    `begin` forgets all that earlier units left, so a result depends on its unit alone. Under a
    bound on instructions, `costs` has those of each row of the last batch.
    """

    def __init__(self, plan: SearchPlan) -> None:
        self.plan = plan
        self._snapshots: dict[Conditions, Snapshot] = {}
        self._engines: dict[bool, FastEngine] = {}
        self.legaliser = Legaliser(plan.guest.allocator)
        self._replayer = Replayer(
            plan.guest, plan.counted, plan.reach, prepare=lambda s: self._follow(s.process.machine)
        )
        self._machines: list[Machine] = []
        self.begin(None)

    def begin(self, deadline: float | None) -> None:
        self.result = UnitResult()
        self._deadline = float("inf") if deadline is None else deadline
        self._hangs = 0
        self.costs: Indices = NO_ROWS
        for machine in self._machines:
            machine.flush_code()

    def _follow(self, machine: Machine) -> None:
        self._machines.append(machine)
        machine.on_new_block(lambda *block: self.result.ran.add(block))

    def forgive_hangs(self) -> None:
        """Each hang costs time, so after a few the rest of a unit is skipped. Count afresh."""
        self._hangs = 0

    def is_late(self) -> bool:
        self.result.timed_out = time.time() > self._deadline
        return self.result.timed_out

    def is_exhausted(self) -> bool:
        return self.is_late() or self._hangs >= _HANG_LIMIT

    @cached_property
    def _caller(self) -> Caller:
        return Caller(self.plan.guest, self.plan.reach)

    @cached_property
    def unjudged(self) -> Runner:
        """It has a machine of its own, which keeps its state while others run cases."""
        return Runner(
            self.plan.guest,
            reach=self.plan.reach,
            prepare=lambda session: session.process.machine.expect_hooks(),
        )

    @cached_property
    def before_proof(self) -> Runner:
        """Like `unjudged`, but it also makes the calls that the checks make between steps."""
        return Runner(self.plan.guest, self.plan.counted, self.plan.reach)

    @cached_property
    def lifter(self) -> "Lifter":
        from brklab._symbolic.lifter import Lifter

        return Lifter(self.plan.guest.image)

    def interleave(self, key: SuspectKey, case: Case, point: Point) -> bool:
        """Whether the case fails, with its interruption at this point."""
        run = self._replayer.replay(case, watch=False, stacks=False, point=point).run
        self.result.count(run)
        for finding in run.findings[:1]:
            self.result.suspect(key, case_of(finding) or case)
        return bool(run.findings)

    def snapshot(self, conditions: Conditions) -> Snapshot:
        if conditions not in self._snapshots:
            self._snapshots[conditions] = Snapshot(self._caller, conditions)
        return self._snapshots[conditions]

    def _engine(self, guarded: bool) -> FastEngine:
        if guarded not in self._engines:
            plan = self.plan
            assert plan.driver
            self._engines[guarded] = FastEngine(
                plan.guest, plan.driver, plan.reach, guarded=guarded
            )
            self._follow(self._engines[guarded].machine)
            self._engines[guarded].machine.flush_code()
        return self._engines[guarded]

    def fast(self, batch: Batch, conditions: Conditions, mode: Mode = Mode.QUICK) -> bool:
        """Run a batch, and say whether the break fell in it."""
        result, guarded = self.result, mode is Mode.GUARDED
        if self.is_exhausted():
            result.skipped += batch.shape.cases
            return True
        engine, batch = self._engine(guarded), self.legaliser.batch(batch)
        log = engine.run(batch, self.snapshot(conditions), mode, self._deadline)
        if log.cases < batch.shape.cases:
            result.timed_out = time.time() > self._deadline
        calls, succeeded, failed = log.calls
        result.cases += log.cases
        result.skipped += batch.shape.cases - log.cases
        result.calls += calls
        result.succeeded += succeeded
        result.failed += failed
        self._hangs += log.hangs
        for key, row in suspects(batch, log, self.plan.counted).items():
            result.suspect(key, Case(batch.steps(row), conditions))
        if log.bound and log.intact:
            self._note_costs(batch, log, conditions)
        if not guarded:
            for row, blocks in engine.discoveries(len(batch.size)).items():
                if 0 < batch.length(row) <= LENGTH_LIMIT:
                    case = Case(batch.steps(row), conditions)
                    result.discoveries.append((frozenset(blocks), case))
        return bool(log.any_flags & Flag.FELL.value)

    def _note_costs(self, batch: Batch, log: Log, conditions: Conditions) -> None:
        self.costs = costs(batch, log)
        row = int(self.costs.argmax())
        if (cost := int(self.costs[row])) > self.result.slowest.cost:
            self.result.slowest = Slowest(cost, Case(batch.steps(row), conditions))

    def blocks(self, batch: Batch, conditions: Conditions) -> Words:
        """The block that each row leaves live."""
        return self._engine(guarded=False).run(batch, self.snapshot(conditions), Mode.QUICK).block

    def exact(
        self,
        cases: Iterable[Sequence[Step]],
        conditions: Conditions,
        *,
        watch: bool = True,
        accesses: int = 1 << 30,
        only: str = "",
    ) -> None:
        """Run cases on the exact engine, until its memory hooks have seen `accesses`.

        With `only`, other checks make no suspect.
        """
        for wished in cases:
            if self.is_exhausted() or accesses <= 0:
                break
            steps = tuple(map(self.legaliser.step, wished))
            accesses -= self.replay(Case(steps, conditions), watch=watch, only=only).accesses

    def replay(self, case: Case, *, watch: bool = True, only: str = "") -> Replayed:
        """One of `exact`'s cases."""
        replayed = self._replayer.replay(case, watch=watch)
        result, run = self.result, replayed.run
        result.cases += 1
        result.count(run)
        result.peak = max(result.peak, (run.peak_live, run.peak_break, run._unused_at_failure))
        for finding, length in zip(run.findings, replayed.lengths, strict=True):
            if only and finding.check != only:
                continue
            self._hangs += finding.check == "hang"
            stack = finding._evidence.stack
            key = SuspectKey(finding.check, -1, stack[0].pc if stack else 0)
            result.suspect(key, Case(case.steps[:length], case.conditions))
        return replayed
