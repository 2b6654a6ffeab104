"""`verify`'s table of checks by target."""

from collections.abc import Iterator

from brklab._checks.findings import Result, Run


def _state(run: Run, check: str) -> str:
    states = {"fixed": run.fixed, "remaining": run.remaining, "introduced": run.introduced}
    return next((state for state, checks in states.items() if check in (checks or ())), "-")


def comparison_lines(result: Result) -> Iterator[str]:
    lists = (each for run in result.runs for each in (run.fixed, run.remaining, run.introduced))
    checks = dict.fromkeys(check for each in lists for check in each or ())
    if not checks:
        return
    rows = [["check", *(run.target for run in result.runs)]]
    rows += [[check, *(_state(run, check) for run in result.runs)] for check in checks]
    yield ""
    for name, *states in rows:
        yield f"{name:20}{''.join(f'{state:12}' for state in states)}".rstrip()
