"""`verify`'s table of checks by target."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

from brklab._checks.findings import Result, Run, State
from brklab._text import printable

_NAME_WIDTH = 18


class Subject(NamedTuple):
    """What a row is about: a check, or only its fault in one `function`."""

    check: str
    function: str | None

    def __str__(self) -> str:
        place = "" if self.function is None else f" in {self.function}"
        return printable(self.check + place)


def _column(run: Run, divided: set[str]) -> dict[Subject, State]:
    ordered = sorted(run._states, key=lambda item: get_args(State).index(item[1]))
    return {
        Subject(check, function if check in divided else None): state
        for (check, function), state in ordered
    }


def comparison_table(result: Result) -> dict[Subject, list[State | None]]:
    """A state for each run. A check has a row for each fault if one is fixed and one remains."""
    runs = result.runs
    divided = {check for run in runs for check in run.fixed or () if check in (run.remaining or ())}
    columns = [_column(run, divided) for run in runs]
    return {subject: [each.get(subject) for each in columns] for one in columns for subject in one}


def comparison_lines(result: Result) -> Iterator[str]:
    table = comparison_table(result)
    if not table:
        return
    rows = [["check", *(run.target for run in result.runs)]]
    rows += [[str(name), *(state or "-" for state in states)] for name, states in table.items()]
    width = max(_NAME_WIDTH, *(len(row[0]) for row in rows)) + 2
    yield ""
    for name, *states in rows:
        yield f"{name:{width}}{''.join(f'{state:12}' for state in states)}".rstrip()
