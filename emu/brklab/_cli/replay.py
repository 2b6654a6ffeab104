from typing import Any

import click

import brklab
from brklab._cli.options import FILE, gdb_option, guest_argument, guest_options, output_options
from brklab._cli.outputs import Outputs, command_line
from brklab._text import as_argument


@click.command("replay")
@guest_argument()
@click.argument("file", type=FILE)
@gdb_option
@guest_options
@output_options
def command(guest: str, file: str, **options: Any) -> int:
    """Make the calls in FILE, and check each one.

    FILE is a call script, a saved case, a trace or a Go debug log; - is standard input.
    """
    outputs = Outputs(options, guest)
    result = brklab.replay(guest, file, trace=outputs.trace, log=outputs.log, **options)
    return outputs.deliver(
        result,
        lambda finding: [
            ("explain", f"brklab explain {finding.check}"),
            (
                "shrink",
                command_line(["fuzz", as_argument(guest), "--only", finding.check], options),
            ),
        ],
    )
