from typing import Any

import click

import brklab
from brklab._cli.options import guest_argument, guest_options, output_options, worker_options
from brklab._cli.outputs import Outputs, case_advice
from brklab._trace.script import parse_size


@click.command("explore")
@guest_argument()
@click.option("--depth", type=int, required=True, metavar="N", help="The most calls in an order.")
@click.option("--sizes", default="", metavar="A,B,C", help="The sizes to allocate.")
@worker_options
@guest_options
@output_options
def command(guest: str, depth: int, sizes: str, **options: Any) -> int:
    """Try every order of up to N allocations and frees."""
    outputs = Outputs(options, guest)
    parsed = [parse_size(size) for size in sizes.split(",") if size.strip()]
    result = brklab.explore(
        guest, depth, parsed, trace=outputs.trace, log=outputs.progress, **options
    )
    return outputs.deliver(result, case_advice(guest, options))
