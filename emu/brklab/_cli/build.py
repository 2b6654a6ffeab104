from typing import Any

import click

import brklab
from brklab._cli.options import FILE, guest_argument, source_options


@click.command("build")
@guest_argument()
@click.option("-o", "--output", type=FILE, required=True, metavar="FILE", help="The ELF file.")
@source_options
def command(guest: str, output: str, **options: Any) -> None:
    """Build a guest's ELF file, for one --target."""
    brklab.build(guest, output, **options)
