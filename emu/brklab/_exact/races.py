"""The verdict on a case with an interruption.

Each point of the interruption's place is tried, and judged by all the usual checks. A failure is a
`race` if the same calls pass in every order in which none interrupts another.
"""

from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from brklab._checks.catalog import Selection
from brklab._checks.findings import Finding
from brklab._exact.clash import ClashWatch, as_race
from brklab._exact.fills import Fills
from brklab._exact.observer import Observer
from brklab._exact.runner import Replayed, Runner
from brklab._process.points import Point, PointFinder
from brklab._text import count
from brklab._trace.case import Case
from brklab._trace.events import Clash, Emit, Event, Flagged, Interruption
from brklab._trace.interruptions import Parts, is_at, place_of
from brklab._trace.steps import format_steps


class RaceReplay:
    """One case. Only its last run is made on the `runner` itself, and can be seen or heard."""

    def __init__(self, runner: Runner, case: Case, parts: Parts, *, watch: bool) -> None:
        self._runner, self._trials = runner, runner.sharing(case.conditions)
        self._case, self._parts, self._watch = case, parts, watch
        self._image, contract = runner.guest.image, runner.guest.allocator.contract
        self._checks = runner.counted | Selection().counted(contract, driven=True)

    def replay(self, only: Point | None, sink: Emit | None, *, stacks: bool) -> Replayed:
        points, notes = ([only], ()) if only else self._chosen_points()
        if not points:
            return self._without_interruption(self._serial[0][0], sink, stacks, notes)
        for tried, point in enumerate(points, 1):  # noqa: B007 (the last values are used)
            replayed, symptom = self._run(self._trials, self._case, point), None
            if replayed.run.findings:
                if order := self._failing_order():
                    note = "the calls also fail with no interruption, and are shown so"
                    return self._without_interruption(order, sink, stacks, (note,))
                if symptom := self._symptom(replayed):
                    break
        race = self._race(point, symptom, stacks) if symptom else None
        if sink or self._trials is not self._runner:
            told = sink and _telling_of(race, sink)
            replayed = self._run(self._runner, self._case, point, stacks=stacks, sink=told)
        findings = (race[0],) if race else ()
        checks, notes = tuple(sorted(self._runner.counted)), (*replayed.run.notes, *notes)
        run = replace(
            replayed.run, findings=findings, checks=checks, notes=notes, interleavings=tried
        )
        return replace(replayed, run=run, lengths=tuple(len(each.steps) for each in findings))

    def _run(
        self,
        runner: Runner,
        case: Case,
        point: Point | None = None,
        observers: Sequence[Observer] = (),
        *,
        stacks: bool = False,
        sink: Emit | None = None,
    ) -> Replayed:
        watchers, watch = [Fills(), *observers], self._watch
        session = runner.begin(
            case, watchers, watch=watch, stacks=stacks, sink=sink, counted=self._checks
        )
        return runner.run(session, case, point=point)

    def _chosen_points(self) -> tuple[list[Point], tuple[str, ...]]:
        """With a note, if the place has none. Code moves, and a case should outlive that."""
        place, points = self._parts.place, self._all_points()
        chosen = [point for point in points if is_at(place, self._image.sites(point.pc))]
        if chosen or not points:
            return chosen, () if points else ("the step to be interrupted made no call",)
        if not self._case.may_move:
            return points[:1], ()
        others = count(len(points), "other point")
        return points, (f"an interruption at {place} cannot come or cannot matter; tried {others}",)

    def _all_points(self) -> list[Point]:
        session = self._trials.after(replace(self._case, steps=self._parts.before))
        if not session.alive or not (bound := session.bind(self._parts.first)):
            return []
        session.interleaver.thread.announce()
        finder = PointFinder(session.caller)
        with finder.watching():
            finder.begin(bound.function.address)
            session.caller.call(bound.function, bound.values, session.budget)
            return finder.course().points

    @cached_property
    def _serial(self) -> list[tuple[Case, Replayed]]:
        cases = (replace(self._case, steps=steps) for steps in self._parts.serial_orders())
        return [(case, self._run(self._trials, case)) for case in cases]

    def _failing_order(self) -> Case | None:
        counted = self._runner.counted
        failing = (case for case, each in self._serial if counted & _checks_failed(each))
        return next(failing, None)

    def _without_interruption(
        self, case: Case, sink: Emit | None, stacks: bool, notes: tuple[str, ...]
    ) -> Replayed:
        session = self._runner.begin(case, [Fills()], watch=self._watch, stacks=stacks, sink=sink)
        replayed = self._runner.run(session, case)
        run = replace(replayed.run, notes=(*replayed.run.notes, *notes))
        return replace(replayed, run=run, lengths=(len(case.steps),) * len(run.findings))

    @cached_property
    def _at_entry(self) -> Replayed:
        """No calls overlap here either, so what fails is due to the second thread alone."""
        first = self._parts.first
        function = self._runner.guest.allocator.function(first.op, first.form)
        entry = Point(self._image.target.instruction(function.address if function else 0))
        return self._run(self._trials, self._case, entry)

    def _symptom(self, replayed: Replayed) -> Finding | None:
        """The first failure that only the interruption explains."""
        controls = [*(each for _, each in self._serial), self._at_entry]
        if "race" not in self._runner.counted or any(each.tainted for each in controls):
            return None
        excused = {check for each in controls for check in _checks_failed(each)}
        # The other call may be about to return the very memory that is wanted.
        if replayed.run.succeeded >= min(each.run.succeeded for each in controls):
            excused.add("no-progress")
        return next((each for each in replayed.run.findings if each.check not in excused), None)

    def _race(self, point: Point, symptom: Finding, stacks: bool) -> tuple[Finding, Clash | None]:
        parts, clash = self._parts, None
        length = max(len(symptom.steps), len(parts.before) + 1 + len(parts.second))
        steps = format_steps(parts.at(place_of(self._image.sites(point.pc)[0]))[:length])
        if not stacks:
            return replace(symptom, check="race", steps=steps), None
        watch = ClashWatch()
        again = self._run(self._trials, self._case, point, [watch], stacks=True).run.findings
        symptom = next((each for each in again if each.check == symptom.check), symptom)
        finding, clash = as_race(symptom, watch)
        return replace(finding, steps=steps), clash


def _checks_failed(replayed: Replayed) -> set[str]:
    return {finding.check for finding in replayed.run.findings}


def _telling_of(race: tuple[Finding, Clash | None] | None, sink: Emit) -> Emit:
    """The judge flags what it sees. A trace must have the verdict in its place."""
    untold = [race[0]] if race else []

    def tell(event: Event) -> None:
        if not isinstance(event, Flagged):
            sink(event)
        elif untold and event.step == untold[0]._evidence.step:
            finding = untold.pop()
            sink(
                replace(event, check="race", message=finding.message, stack=finding._evidence.stack)
            )
        if isinstance(event, Interruption) and race and race[1]:
            sink(race[1])

    return tell
