"""Before against after: what became of each fault, and whether blocks land in the same places."""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, get_args

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from brklab._checks.findings import Finding, Identity, Result, Run, State, identity
from brklab._errors import BrklabError
from brklab._exact.replay import Replayer
from brklab._fast.batch import Batch, Words
from brklab._search.campaign import Search
from brklab._search.executor import Executor
from brklab._search.generate.orders import random_orders
from brklab._search.generate.sizes import SizeChooser, size_table
from brklab._search.plan import SearchPlan
from brklab._search.shrink import Shrinker
from brklab._search.triage import loose
from brklab._trace.case import Case, Conditions
from brklab._trace.ops import OPERATIONS
from brklab._trace.steps import Step, format_step
from brklab._words import KIB, PAGE

_SHAPES = ((256, 6, 6), (256, 24, 16), (128, 60, 32))
_CASES = sum(cases for cases, _, _ in _SHAPES)


class Before(Struct):
    """What is known of the allocator before the change, on one target.

    `asked` are the faults to be mended, each with whether its case fails that check afterwards.
    `faults` are those and any others that it showed. `checks` are all that it is known to fail.
    """

    asked: dict[Identity, bool] = {}
    faults: set[Identity] = set()
    checks: set[str] = set()

    def ask(self, finding: Finding, checks_after: Container[str]) -> None:
        fault = identity(finding)
        self.asked[fault] = self.asked.get(fault, False) or finding.check in checks_after
        self.add(fault)

    def add(self, fault: Identity) -> None:
        self.faults.add(fault)
        self.checks.add(fault[0])

    def states(self, after: Run) -> dict[Identity, State]:
        now = {identity(finding) for finding in (*after.findings, *after.known)}
        states: dict[Identity, State] = {
            fault: "remaining" if fault[0] in self.checks else "introduced" for fault in now
        }
        for fault, still_fails in self.asked.items():
            same_check = {other for other in now if other[0] == fault[0]}
            # A fault of that check in a new place may be this very one, moved.
            if not still_fails and fault not in now and same_check <= self.faults:
                states[fault] = "fixed"
            elif not same_check:
                states[fault] = "remaining"
        return states


def with_states(run: Run, states: Mapping[Identity, State]) -> Run:
    fixed, remaining, introduced = (
        tuple(sorted({check for (check, _), state in states.items() if state == wanted}))
        for wanted in get_args(State)
    )
    each = tuple(sorted(states.items()))
    return replace(run, fixed=fixed, remaining=remaining, introduced=introduced, _states=each)


def _without_old_faults(run: Run) -> Run:
    states = dict(run._states)
    old = tuple(each for each in run.findings if states.get(identity(each)) == "remaining")
    new = tuple(each for each in run.findings if each not in old)
    notes = (f"not counted, since it was there before: {f.check} in {f.function}" for f in old)
    return replace(run, findings=new, notes=(*run.notes, *notes))


def judged(runs: Sequence[Run], before: str, refactor: bool) -> Result:
    """A fault may show on one target only, so it is enough that `before` failed on one."""
    if refactor:
        return Result(tuple(map(_without_old_faults, runs)))
    found = any(run.fixed or run.remaining or run.findings for run in runs)
    failure = "" if found else f"{before} has no finding, so there is no fix to verify"
    failure += "; --refactor checks a change to a sound allocator" * (not found)
    return Result(tuple(replace(run, failure=run.failure or failure) for run in runs))


class GivenCase(NamedTuple):
    """One of the user's cases on one target, and what `replay` makes of it on each side."""

    case: Case
    before: Run
    after: Run


def all_findings(run: Run) -> tuple[Finding, ...]:
    return *run.findings, *run.known


class SearchPair:
    """The searches of BEFORE and AFTER on one target. AFTER's starts from BEFORE's failures."""

    def __init__(self, earlier: Search, later: Search, given: Sequence[GivenCase]) -> None:
        self.earlier, self.later, self._before = earlier, later, Before()
        target = later.plan.guest.image.target.name
        self._given = [each for each in given if each.after.target == target]
        for found in earlier.triage.found.values():
            later.triage.examine(loose(found.case))
            self._before.ask(found.finding, later.triage.checks_failed(found.case))
        for case, before, after in self._given:
            checks_after = {finding.check for finding in all_findings(after)}
            for finding in all_findings(before):
                self._before.ask(finding, checks_after)
            # The search shrinks and saves what it can. Another case may have set its conditions.
            if checks_after:
                with suppress(BrklabError):
                    later.triage.examine(loose(Case(case.steps, case.conditions)))

    def has_unasked_faults(self) -> bool:
        return bool(self.later.triage.found.keys() - self._before.faults)

    def compared(self, run: Run, seed: int, *, refactor: bool) -> Run:
        """`run` is the search of AFTER."""
        earlier, later, before = self.earlier, self.later, self._before
        for fault in earlier.triage.found:
            before.add(fault)
        # A fault that the first search did not meet is not new if its case fails there too.
        new = set()
        for fault, found in later.triage.found.items():
            if fault[0] in earlier.triage.checks_failed(found.case):
                before.checks.add(fault[0])
            elif fault not in before.faults:
                new.add(fault)
        for each in self._given:
            run = _with_case(run, each)
        run = replace(run, placement_changed=False)
        if not earlier.dead and not later.dead:
            difference = _placement_difference(earlier.plan, later.plan, seed)
            notes = (*run.notes, _placement_note(difference))
            run = replace(run, notes=notes, placement_changed=difference is not None)
        states = before.states(run)
        if refactor:
            # Here `remaining` passes, so an old fault must not cover a new one of its kind.
            states |= dict.fromkeys(new, "introduced")
        # Nothing is shown to be mended by an allocator that gives out no memory.
        if later.dead or (later.plan.driver and not run.succeeded):
            states = {fault: state for fault, state in states.items() if state != "fixed"}
        return with_states(run, states)


def _with_case(run: Run, given: GivenCase) -> Run:
    """AFTER's run, with whatever the user's case shows and the search did not."""
    seen = set(map(identity, all_findings(run)))
    findings, known = (
        tuple(finding for finding in some if identity(finding) not in seen)
        for some in (given.after.findings, given.after.known)
    )
    note = f"{given.case.origin} does not fail before the change"
    return replace(
        run,
        findings=run.findings + findings,
        known=run.known + known,
        failure=run.failure or given.after.failure,
        notes=run.notes if all_findings(given.before) else (*run.notes, note),
    )


class _Difference(Struct, frozen=True):
    """The last step's block, as an offset from the case's first one; None if it was refused."""

    steps: tuple[Step, ...]
    before: int | None
    after: int | None


def _on_a_page(plan: SearchPlan) -> Conditions:
    """Two builds end their bss at different places, which must not count as a difference."""
    guest = plan.guest
    return replace(plan.usual, offset=-guest.layout.start % PAGE * (len(plan.offsets) > 1))


def _common(before: SearchPlan, after: SearchPlan) -> SearchPlan:
    """Only the functions that both have. Alignment goes by address, so it needs the same start."""
    allocator = before.guest.allocator
    shared = {
        op: function
        for op, function in allocator.functions.items()
        if after.has(op) and ("alignment" not in OPERATIONS[op].operands or len(before.offsets) > 1)
    }
    guest = replace(before.guest, allocator=replace(allocator, functions=shared, forms={}))
    return replace(before, guest=guest, steals=False)


def _offsets(executor: Executor, batch: Batch) -> Words:
    blocks = executor.blocks(batch, _on_a_page(executor.plan))
    shape = batch.shape
    first = shape.births[np.searchsorted(shape.births, shape.starts[:-1])]
    return np.where(blocks > 0, blocks - blocks[first][shape.case_of] + 1, np.uint32(0))


def _suspect(before: SearchPlan, after: SearchPlan, seed: int) -> tuple[Step, ...]:
    executors, rng = (Executor(before), Executor(after)), np.random.default_rng(seed)
    table = size_table(rng, arena=before.is_arena, capacity=1 << 30)
    for dimensions in _SHAPES:
        shape = random_orders(rng, _common(before, after), *dimensions)
        batch = SizeChooser(rng, shape, arena=before.is_arena).choose(table[table > 0])
        batch = batch._replace(size=np.where(batch.size > 64 * KIB, np.uint32(1), batch.size))
        batch = executors[1].legaliser.batch(executors[0].legaliser.batch(batch.legal()))
        rows = np.flatnonzero(_offsets(executors[0], batch) != _offsets(executors[1], batch))
        if len(rows):
            return batch.steps(int(rows[np.argmin(rows - shape.starts[shape.case_of[rows]])]))
    return ()


def _placement_difference(before: SearchPlan, after: SearchPlan, seed: int) -> _Difference | None:
    """A short order after which the two differ, if any of `_CASES` random ones shows one."""
    if not before.driver or not after.driver:
        return None
    sides = [(Replayer(s.guest, reach=s.reach), _on_a_page(s)) for s in (before, after)]

    def compare(steps: tuple[Step, ...]) -> _Difference | None:
        offsets = []
        for replayer, conditions in sides:
            made = replayer.replay(Case(steps, conditions), watch=False).made
            first = next((result for _, result in made if result), 0)
            offsets.append([(step, result - first if result else None) for step, result in made])
        for (step, one), (_, other) in zip(*offsets, strict=False):
            if one != other:
                return _Difference(steps[: steps.index(step) + 1], one, other)
        return None

    def attempt(case: Case) -> tuple[int | None, int]:
        difference = compare(case.steps)
        return len(difference.steps) if difference else None, 8 * len(case.steps)

    difference = compare(_suspect(before, after, seed))
    if difference is None:
        return None
    can_make = _common(before, after).can_make
    case = Case(difference.steps, before.usual)
    shrinker = Shrinker(case, attempt, before.usual, lambda step: step.is_legal and can_make(step))
    return compare(shrinker.shrink().steps)


def _placement_note(difference: _Difference | None) -> str:
    if difference is None:
        return f"block placement is the same in {_CASES} random orders"
    was, now = (
        "refused" if offset is None else f"at offset {offset:,}"
        for offset in (difference.before, difference.after)
    )
    steps = "; ".join(map(format_step, difference.steps))
    return f"block placement changed: after `{steps}` the last block was {was}, and is now {now}"
