from typing import Any

import click

import brklab
from brklab._cli.options import (
    budget_options,
    guest_argument,
    guest_options,
    output_options,
    worker_options,
)
from brklab._cli.outputs import Outputs, case_advice


@click.command("fuzz")
@guest_argument()
@budget_options
@worker_options
@guest_options
@output_options
def command(guest: str, **options: Any) -> int:
    """Search for faults, and shrink and save each one.

    A fixed sweep of boundary sizes comes first, then coverage-guided orders of calls. With no
    budget it takes about ten seconds, and longer only to finish a slow sweep.
    """
    outputs = Outputs(options, guest)
    result = brklab.fuzz(guest, trace=outputs.trace, log=outputs.progress, **options)
    return outputs.deliver(result, case_advice(guest, options))
