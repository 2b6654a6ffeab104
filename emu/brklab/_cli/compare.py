from typing import Any

import click

import brklab
from brklab._cli.options import FILE, guest_argument, guest_options, result_options
from brklab._cli.outputs import Outputs
from brklab._report.sizing.table import table_lines


@click.command("compare")
@click.argument("workload", type=FILE)
@guest_argument("guests", nargs=-1, required=True, metavar="GUEST...")
@guest_options
@result_options
def command(workload: str, guests: tuple[str, ...], **options: Any) -> int:
    """Size and time each GUEST's heap on one WORKLOAD.

    WORKLOAD is a trace, a call script, a saved case or a Go debug log. Times are counts of
    instructions, and not cycles.
    """
    outputs = Outputs(options, guests[0])
    result = brklab.compare(workload, guests, log=outputs.progress, **options)

    def page(output: str, _trace: str) -> None:
        from brklab._report.sizing.page import write_plots

        write_plots(output, workload, result)

    return outputs.deliver(result, table=["", *table_lines(result)], page=page)
