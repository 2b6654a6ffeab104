"""`brklab report`."""

import click

import brklab


@click.command("report")
@click.argument("trace")
@click.option("--output", "-o", metavar="PAGE.html", required=True, help="The page to write.")
def command(trace: str, output: str) -> int:
    """Draw a trace as one offline page.

    TRACE was saved with --trace; - is standard input. Address runs up and time runs across. The
    exit status is 0 once the page is written, whatever findings it shows.
    """
    brklab.report(trace, output)
    return 0
