from typing import Any

import click

import brklab
from brklab._cli.options import FILE, guest_argument, source_options


@click.command("init")
@guest_argument("file")
@click.option("-o", "--output", type=FILE, metavar="OUT", help="Save the draft as a new file.")
@source_options
def command(file: str, output: str | None, **options: Any) -> None:
    """Draft an adapter for source or a binary whose functions no preset knows.

    The draft goes to standard output, unless -o names a file.
    """
    brklab.init(file, output or "-", **options)
