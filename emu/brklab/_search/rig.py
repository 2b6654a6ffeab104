"""The engines that a worker keeps for one subject, and what a unit of work yields."""

import time
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from brklab._engine.caller import Caller
from brklab._engine.fast.batch import Batch, Words
from brklab._engine.fast.driver import Flag
from brklab._engine.fast.engine import FastEngine
from brklab._engine.fast.flags import Signature, calls_made, suspects
from brklab._engine.fast.snapshot import Snapshot
from brklab._engine.replay import replay_steps
from brklab._engine.session import Session
from brklab._search.mutation import LENGTH_LIMIT
from brklab._search.space import Case, Space
from brklab._trace.settings import Settings
from brklab._trace.steps import Step

_HANG_LIMIT = 4


class Harvest(Struct):
    """`discoveries` are cases, each with the basic blocks that it was the unit's first to reach.

    `peak` is the live bytes and the break of the fullest heap on the exact engine. `skipped`
    counts the cases that were given up, because time ran out or the guest kept hanging.
    """

    cases: int = 0
    calls: int = 0
    succeeded: int = 0
    skipped: int = 0
    timed_out: bool = False
    suspects: dict[Signature, Case] = {}
    discoveries: list[tuple[frozenset[int], Case]] = []
    peak: tuple[int, int] = (0, 0)

    def suspect(self, signature: Signature, case: Case) -> None:
        known = self.suspects.get(signature)
        if known is None or len(case.steps) < len(known.steps):
            self.suspects[signature] = case


class Rig:
    """`begin` forgets all that earlier units left, so a harvest depends on its unit alone."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._snapshots: dict[Settings, Snapshot] = {}
        self._engines: dict[bool, FastEngine] = {}
        self._sessions: dict[bool, Session] = {}
        self.begin(None)

    def begin(self, deadline: float | None) -> None:
        self.harvest = Harvest()
        self._deadline = float("inf") if deadline is None else deadline
        self._hangs = 0
        self._fresh = True

    def forgive_hangs(self) -> None:
        """Each hang costs time, so after a few the rest of a unit is skipped. Count afresh."""
        self._hangs = 0

    def _exhausted(self) -> bool:
        self.harvest.timed_out = time.time() > self._deadline
        return self.harvest.timed_out or self._hangs >= _HANG_LIMIT

    @cached_property
    def _caller(self) -> Caller:
        return Caller(self.space.subject, self.space.reach)

    def snapshot(self, settings: Settings) -> Snapshot:
        if settings not in self._snapshots:
            self._snapshots[settings] = Snapshot(self._caller, settings)
        return self._snapshots[settings]

    def _engine(self, guarded: bool) -> FastEngine:
        if guarded not in self._engines:
            space = self.space
            assert space.driver
            self._engines[guarded] = FastEngine(
                space.subject, space.driver, space.reach, guarded=guarded
            )
        return self._engines[guarded]

    def fast(
        self, batch: Batch, settings: Settings, *, whole: bool = False, guarded: bool = False
    ) -> bool:
        """Run a batch, and say whether the break fell in it. See `FastEngine` for the modes."""
        harvest = self.harvest
        if self._exhausted():
            harvest.skipped += batch.orders.cases
            return True
        engine = self._engine(guarded)
        if self._fresh and not guarded:
            engine.forget_coverage()
            self._fresh = False
        log = engine.run(batch, self.snapshot(settings), whole=whole or guarded)
        calls, succeeded = calls_made(batch, log)
        harvest.cases += log.cases
        harvest.skipped += batch.orders.cases - log.cases
        harvest.calls += calls
        harvest.succeeded += succeeded
        self._hangs += log.hangs
        for signature, row in suspects(batch, log, self.space.counted).items():
            harvest.suspect(signature, Case(batch.steps(row), settings))
        if not guarded:
            for row, blocks in engine.discoveries(len(batch.size)).items():
                steps = batch.steps(row)
                if 0 < len(steps) <= LENGTH_LIMIT:
                    harvest.discoveries.append((frozenset(blocks), Case(steps, settings)))
        return len(log.having(Flag.FELL)) > 0

    def blocks(self, batch: Batch, settings: Settings) -> Words:
        """The block that each row leaves live."""
        return self._engine(guarded=False).run(batch, self.snapshot(settings), whole=False).block

    def exact(
        self,
        cases: Iterable[Sequence[Step]],
        settings: Settings,
        *,
        watch: bool = True,
        accesses: int = 1 << 30,
    ) -> None:
        """Run cases on the exact engine, until its memory hooks have seen `accesses`."""
        space, harvest = self.space, self.harvest
        if watch not in self._sessions:
            self._sessions[watch] = Session(space.subject, space.reach, watch=watch)
        session = self._sessions[watch]
        for steps in cases:
            if self._exhausted() or accesses <= 0:
                break
            replayed = replay_steps(session, steps, settings, space.counted)
            run = replayed.run
            accesses -= replayed.accesses
            harvest.cases += 1
            harvest.calls += run.calls
            harvest.succeeded += run.succeeded
            harvest.peak = max(harvest.peak, (run.peak_live, run.peak_break))
            for finding, length in zip(run.findings, replayed.lengths, strict=True):
                self._hangs += finding.check == "hang"
                stack = finding._evidence.stack
                signature = Signature(finding.check, -1, stack[0].pc if stack else 0)
                harvest.suspect(signature, Case(tuple(steps[:length]), settings))
