from collections.abc import Iterator
from functools import partial
from typing import Any

import click

import brklab
from brklab._checks.findings import Result
from brklab._cli.options import (
    FILE,
    budget_options,
    effort_option,
    guest_argument,
    guest_options,
    launch_options,
    output_options,
    worker_options,
)
from brklab._cli.outputs import Outputs, case_advice
from brklab._report.comparison import comparison_lines
from brklab._trace.events import Event, Header
from brklab._trace.file import read_trace


@click.command("verify")
@guest_argument("before")
@guest_argument("after")
@click.argument("arguments", nargs=-1, metavar="[-- ARG...]")
@click.option(
    "--case",
    "case_files",
    multiple=True,
    type=FILE,
    metavar="FILE",
    help="Take BEFORE's failure from FILE, and do not search for it. Repeatable.",
)
@click.option("--program", is_flag=True, help="Run the two as whole programs, and do not search.")
@click.option("--refactor", is_flag=True, help="Fail only for faults that AFTER introduces.")
@click.option("--prove", is_flag=True, help="Also prove one call of each function, on both sides.")
@effort_option
@launch_options
@budget_options
@worker_options
@guest_options
@output_options
def command(
    before: str, after: str, arguments: tuple[str, ...], program: bool, **options: Any
) -> int:
    """Is it fixed, on every target, and did anything else break?

    It exits 0 only if BEFORE has a finding and AFTER has none. With --refactor, it exits 0 if
    AFTER has no fault that BEFORE lacks.
    """
    outputs = Outputs(options, after)
    result = brklab.verify(
        before,
        after,
        arguments=arguments if program or arguments else None,
        trace=outputs.trace,
        log=outputs.progress,
        **options,
    )
    advice = case_advice(after, options)
    page = partial(_side_by_side, result)
    return outputs.deliver(result, lambda f: advice(f)[:2], comparison_lines(result), page)


def _side(trace: str, side: int) -> Iterator[Event]:
    """The trace's runs alternate between before and after."""
    runs = -1
    for event in read_trace(trace):
        runs += isinstance(event, Header)
        if runs % 2 == side:
            yield event


def _side_by_side(result: Result, output: str, trace: str) -> None:
    from brklab._report.page import write_comparison

    write_comparison(output, _side(trace, 0), _side(trace, 1), result)
