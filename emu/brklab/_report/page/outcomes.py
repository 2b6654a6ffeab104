"""`verify`'s table, with each cell tied to the pair of runs that shows it best."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from brklab._checks.findings import Result, State
from brklab._report.comparison import Subject, comparison_table
from brklab._report.page.timeline import Timeline


class Pair(NamedTuple):
    before: Timeline | None
    after: Timeline | None


class Outcome(Struct, frozen=True):
    """A cell of the table. `run` counts from 1, and is 0 if the trace has no run that shows it."""

    name: str
    check: str
    target: str
    state: State | None
    run: int


def outcome_rows(result: Result, pairs: Sequence[Pair]) -> list[list[Outcome]]:
    targets = [run.target for run in result.runs]
    return [
        [
            Outcome(str(subject), subject.check, target, state, _run(pairs, subject, target, state))
            for target, state in zip(targets, states, strict=True)
        ]
        for subject, states in comparison_table(result).items()
    ]


def unmended(rows: Sequence[Sequence[Outcome]], after: Timeline) -> list[Outcome]:
    """The faults that AFTER has on this run's target, but that this run does not show."""
    return [
        cell
        for row in rows
        for cell in row
        if cell.target == after.header.target
        and cell.state in ("remaining", "introduced")
        and cell.check not in after.checks
    ]


def _run(pairs: Sequence[Pair], subject: Subject, target: str, state: State | None) -> int:
    ranks = {}
    for number, (before, after) in enumerate(pairs, 1):
        faulty = before if state == "fixed" else after
        if state and faulty and faulty.header.target == target and subject.check in faulty.checks:
            passes_after = not after or subject.check not in after.checks
            ranks[number] = subject.function in faulty.checks[subject.check], passes_after
    return max(ranks, key=ranks.__getitem__, default=0)
