import click

from brklab._checks.catalog import CHECKS, check_named
from brklab._cli.options import completing


@click.command("explain")
@click.argument("name", metavar="CHECK", shell_complete=completing(CHECKS.copy))
def command(name: str) -> None:
    """Give a check's rule, usual cause and remedy."""
    check = check_named(name)
    always = ", ".join(contract for contract in check.contracts if contract != "none")
    option = "--max-instructions is given" if check.name == "too-slow" else "--also names it"
    asked = check.opt_in and f"{', '.join(check.opt_in)} only when {option}"
    applies = "; ".join(filter(None, (always, asked or "")))
    click.echo(f"{check.name}: {check.rule}\n")
    rows = {"Usual cause": check.cause, "Remedy": check.remedy, "Contracts": applies}
    for title, text in rows.items():
        click.echo(click.wrap_text(text, 88, f"{title + ':':13}", " " * 13))
