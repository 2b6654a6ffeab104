from typing import Any

import click

import brklab
from brklab._cli.options import (
    effort_option,
    guest_argument,
    guest_options,
    output_options,
    worker_options,
)
from brklab._cli.outputs import Outputs, case_advice


@click.command("prove")
@guest_argument()
@effort_option
@click.option(
    "--time", "seconds", type=float, metavar="SECONDS", help="Raise the effort until time is up."
)
@worker_options
@guest_options
@output_options
def command(guest: str, **options: Any) -> int:
    """Prove one call of each function for every size.

    It follows every path of the call on each of a few heaps, and shrinks and saves each fault. It
    exits 0 if it finds none, even where a proof is unfinished; the verdict says which.
    """
    outputs = Outputs(options, guest)
    result = brklab.prove(guest, trace=outputs.trace, log=outputs.progress, **options)
    return outputs.deliver(result, case_advice(guest, options))
