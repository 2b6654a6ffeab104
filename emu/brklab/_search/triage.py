"""From suspects to findings: confirm on the exact engine, shrink, and replay on a fresh machine."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from brklab._blame import explain
from brklab._blame.pinpoint import function_at_fault
from brklab._checks.catalog import CHECKS
from brklab._checks.findings import Finding, Identity, Run, case_of, identity
from brklab._errors import BrklabError
from brklab._exact.replay import Replayer
from brklab._fast.suspects import SuspectKey
from brklab._search.generate.legal import Legaliser
from brklab._search.plan import SearchPlan
from brklab._search.shrink import Shrinker, with_repeat
from brklab._trace.case import Case
from brklab._trace.interruptions import moved
from brklab._trace.ops import OPERATIONS
from brklab._trace.script import makes_more_than
from brklab._trace.steps import format_step
from brklab._words import MIB, PAGE

FINDING_LIMIT = 24
_LONG, _TOO_LONG_TO_SHRINK = 2000, 50_000
_EFFORT_TO_START, _EFFORT_OF_HANG, _ACCESSES_PER_CALL = 4, 600, 16


def _effort_of_hang(run: Run) -> int:
    """A call's budget grows with the memory that it takes."""
    return _EFFORT_OF_HANG + run.peak_break // PAGE


def loose(case: Case) -> Case:
    """For another build, in which instructions have moved: any interruption may come anywhere."""
    return replace(case, steps=moved(case.steps), may_move=True)


def _as_found(case: Case, finding: Finding) -> Case:
    """A finding says where an interruption made it fail, or that none was needed."""
    found = case_of(finding) if any(step.interrupts for step in case.steps) else None
    return replace(case, steps=found.steps, may_move=False) if found else case


class Found(Struct, frozen=True):
    finding: Finding
    case: Case


class Triage:
    """The faults that a search has found on one target.

    `report` is told of each new one as soon as it is shrunk, and gives the finding to keep.
    """

    def __init__(self, plan: SearchPlan, report: Callable[[Found], Finding]) -> None:
        self.plan, self._report = plan, report
        self.found: dict[Identity, Found] = {}
        self._handled: set[Identity] = set()
        self._sightings = Counter[SuspectKey]()
        self._allows = Legaliser(plan.guest.allocator).allows
        self._replayer = Replayer(plan.guest, plan.counted, plan.reach)

    def checks_failed(self, case: Case) -> set[str]:
        """None fails if the case cannot even be made here, for want of a function or a pool."""
        try:
            return {finding.check for finding in self._replayer.replay(loose(case)).run.findings}
        except BrklabError:
            return set()

    def starts(self) -> bool:
        """Whether the allocator survives being set up. If not, that is its finding."""
        case = Case((), self.plan.usual)
        replayed = self._replayer.replay(case, watch=False)
        for finding in replayed.run.findings:
            if replayed.alive and finding.check == "stray-write":
                continue  # the search meets it again, in a case that can be saved
            self._confirm(case, finding.check, 1)
        self.notes = replayed.run.notes
        return replayed.alive

    def adopt(self, case: Case, check: str, shrunk_from: int) -> None:
        """Try another target's shrunk case."""
        if all(found.case != case or found.finding.check != check for found in self.found.values()):
            self._confirm(loose(case), check, shrunk_from)

    def consider(self, key: SuspectKey, case: Case) -> list[Found]:
        """A key that keeps coming back is looked at less and less often."""
        self._sightings[key] += 1
        # A very long case takes seconds to replay, and most often shows a known fault again.
        if self._sightings[key].bit_count() > 1 or (self.found and len(case.steps) > _LONG):
            return []
        if len(case.steps) > _TOO_LONG_TO_SHRINK:
            return self.examine(with_repeat(case), watch=False, shrink=False)
        return self.examine(case, watch=key.check in CHECKS and CHECKS[key.check].needs_hooks)

    def examine(self, case: Case, *, watch: bool = True, shrink: bool = True) -> list[Found]:
        """The faults in a case that were not known before."""
        replayed, new = self._replayer.replay(case, watch=watch), []
        for finding, length in zip(replayed.run.findings, replayed.lengths, strict=True):
            failing = _as_found(replace(case, steps=case.steps[:length]), finding)
            fault, culprit = self._fault(finding, failing)
            if fault in self._handled or len(self.found) >= FINDING_LIMIT:
                continue
            self._handled.add(fault)
            shortest = (
                self._shrink(failing, finding.check, culprit, watch=watch) if shrink else failing
            )
            if found := self._confirm(shortest, finding.check, max(length, 1)):
                new.append(found)
        return new

    def _fault(self, finding: Finding, case: Case) -> tuple[Identity, str]:
        """What tells a fault from others, and the function at fault if that is certain."""
        culprit = function_at_fault(finding, self.plan.guest, case)
        return (finding.check, culprit) if culprit else identity(finding), culprit

    def _shrink(self, case: Case, check: str, culprit: str, *, watch: bool) -> Case:
        """With a `culprit`, the case may not slip to another function's fault of that check."""

        def attempt(candidate: Case, *, watch: bool, held: bool = False) -> tuple[int | None, int]:
            try:
                replayed = self._replayer.replay(candidate, watch=watch, stacks=False)
            except BrklabError:
                return None, _EFFORT_TO_START
            checks = [finding.check for finding in replayed.run.findings]
            effort = (
                _EFFORT_TO_START
                + replayed.run.calls
                + _effort_of_hang(replayed.run) * ("hang" in checks)
            )
            effort += replayed.accesses // _ACCESSES_PER_CALL + replayed.run.peak_live // 32768
            effort += replayed.probes // 4 + replayed.run.calls * replayed.run.peak_break // MIB
            effort *= 1 + (replayed.run.interleavings or 0)
            if check not in checks:
                return None, effort
            finding = replayed.run.findings[index := checks.index(check)]
            same = not held or function_at_fault(finding, self.plan.guest, candidate) == culprit
            return replayed.lengths[index] if same else None, effort

        # Hooks are slow, so they stay on only for a fault that does not show without them.
        watch = watch and attempt(case, watch=False)[0] is None
        shrinker = partial(Shrinker, case, usual=self.plan.usual, allows=self._allows)
        shortest = shrinker(partial(attempt, watch=watch)).shrink()
        # To look for the culprit in each candidate is slow, and seldom needed.
        if culprit and attempt(shortest, watch=watch, held=True)[0] is None:
            return shrinker(partial(attempt, watch=watch, held=True)).shrink()
        return shortest

    def _confirm(self, case: Case, check: str, shrunk_from: int) -> Found | None:
        """Replay on a fresh machine, and keep the finding unless it is a known fault after all."""
        guest, conditions = self.plan.guest, case.conditions
        is_long = makes_more_than(case.steps, _TOO_LONG_TO_SHRINK)
        run = Replayer(guest, self.plan.counted).replay(case, watch=not is_long).run
        finding = next((each for each in run.findings if each.check == check), None)
        if finding is None:
            return None
        case = _as_found(case, finding)
        self._handled.add(fault := self._fault(finding, case)[0])
        damaging = {name for name, each in CHECKS.items() if each.damaging}
        if conditions.offset:
            damaging.add("alignment")  # an odd start that goes unaligned spoils every later sum
        step = finding._evidence.step
        if any(f.check in damaging and f._evidence.step < step for f in run.findings):
            # It takes an earlier fault to get here, so this is that fault's consequence.
            self.examine(replace(case, steps=case.steps[:-1]))
            return None
        if fault in self.found:
            return None
        finding = explain(finding, guest, case)
        if identity(finding) in self.found:
            return None
        notes = (
            *finding._evidence.notes,
            *(() if is_long or check == "race" else self._notes(case, check)),
        )
        evidence = replace(finding._evidence, shrunk_from=shrunk_from, notes=notes)
        finding = replace(finding, _evidence=evidence)
        self.found[identity(finding)] = found = Found(self._report(Found(finding, case)), case)
        return found

    def _notes(self, case: Case, check: str) -> tuple[str, ...]:
        """Where the fault's edge is: the last size, one smaller."""
        sized = [i for i, step in enumerate(case.steps) if step.size > 1 and step.op != "repeat"]
        if not sized:
            return ()
        steps = list(case.steps)
        last = steps[sized[-1]]
        grain = PAGE if OPERATIONS[last.op].in_pages else 1
        steps[sized[-1]] = smaller = replace(last, size=last.size - grain)
        if not self._allows(smaller):
            return ()
        if check in self.checks_failed(replace(case, steps=tuple(steps))):
            return ()
        return (f"this check passes with {format_step(smaller)}",)
