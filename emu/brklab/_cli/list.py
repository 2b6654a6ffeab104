import click

from brklab._checks.catalog import CHECKS
from brklab._image.bundled import bundled_guests, summary
from brklab._image.target import all_targets

_TABLES = {
    "guests": lambda: {name: summary(path) for name, path in bundled_guests().items()},
    "targets": lambda: {name: target.description for name, target in all_targets().items()},
    "checks": lambda: {name: check.rule for name, check in CHECKS.items()},
}


@click.command("list")
@click.argument("what", type=click.Choice(list(_TABLES), case_sensitive=False), required=False)
def command(what: str | None) -> None:
    """List the bundled guests, the targets or the checks."""
    for title in [what] if what else _TABLES:
        rows = _TABLES[title]()
        width = max(map(len, rows))
        if not what:
            click.echo(f"{title}:")
        for name, text in rows.items():
            click.echo(f"{'' if what else '  '}{name:{width}}  {text}")
