"""How a test fails: with the finding as the terminal shows it, and none of brklab's frames."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from brklab._checks.findings import Result
from brklab._errors import BrklabError
from brklab._report.finding import by_fault, finding_text
from brklab._report.summary import verdict_lines

__tracebackhide__ = True

_Parameters = ParamSpec("_Parameters")
_Returned = TypeVar("_Returned")


def failure_text(result: Result) -> str:
    findings = []
    for sightings in by_fault(result):
        first = sightings[0][1]
        saved = [("saved", first.case)] if first.case else []
        findings.append(
            finding_text(sightings, [*saved, ("explain", f"brklab explain {first.check}")])
        )
    return "\n\n".join([*findings, "\n".join(verdict_lines(result))])


class FindingsError(AssertionError):
    pass


def require_pass(result: Result) -> None:
    if not result.passed:
        raise FindingsError(failure_text(result))


def frameless(function: Callable[_Parameters, _Returned]) -> Callable[_Parameters, _Returned]:
    """Findings and bad input are raised as if from the caller's line. Our own bugs are not."""

    @wraps(function)
    def call(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Returned:
        try:
            return function(*arguments, **keywords)
        except FindingsError as error:
            raise AssertionError(str(error)) from None
        except BrklabError as error:
            raise error.with_traceback(None) from None

    return call
