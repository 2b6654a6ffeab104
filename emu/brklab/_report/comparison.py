"""`verify`'s table of checks by target."""

from collections.abc import Iterator
from typing import get_args

from brklab._checks.findings import Result, Run, State
from brklab._text import printable

_NAME_WIDTH = 18


def _rows(run: Run, divided: set[str]) -> dict[str, str]:
    ordered = sorted(run._states, key=lambda item: get_args(State).index(item[1]))
    return {
        printable(f"{check} in {function}") if check in divided else check: state
        for (check, function), state in ordered
    }


def comparison_lines(result: Result) -> Iterator[str]:
    """A check has a row for each of its faults if one is fixed and another remains."""
    runs = result.runs
    divided = {check for run in runs for check in run.fixed or () if check in (run.remaining or ())}
    columns = [_rows(run, divided) for run in runs]
    names = dict.fromkeys(name for column in columns for name in column)
    if not names:
        return
    rows = [["check", *(run.target for run in runs)]]
    rows += [[name, *(column.get(name, "-") for column in columns)] for name in names]
    width = max(_NAME_WIDTH, *map(len, names)) + 2
    yield ""
    for name, *states in rows:
        yield f"{name:{width}}{''.join(f'{state:12}' for state in states)}".rstrip()
