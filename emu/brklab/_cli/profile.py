"""`brklab profile check` and `brklab profile repair`."""

import click

from brklab._api.repair_profile import repair_profile
from brklab._cli.outputs import guard_command
from brklab._files import write_bytes
from brklab._profile.changes import ProfileRepair
from brklab._profile.check import check_profile
from brklab._profile.findings import ProfileCheck
from brklab._report.profile import as_json, as_text

_json_option = click.option(
    "--json", "json_path", metavar="FILE", help="Save the result as JSON; - is standard output."
)
_quiet_option = click.option("--quiet", "-q", is_flag=True, help="Print findings only.")


@click.group("profile")
def command() -> None:
    """Check and repair heap and CPU profiles."""


@command.command()
@click.argument("file")
@click.option(
    "--against", metavar="TRACE", help="Also compare it with the trace of the run that it is from."
)
@_json_option
@_quiet_option
def check(file: str, against: str | None, json_path: str | None, quiet: bool) -> int:
    """Find what is wrong with a profile, why, and what to do.

    FILE is heap text from Go, gperftools, tcmalloc or jemalloc, or a heap or CPU profile in
    profile.proto; - is standard input. Errors exit 1; warnings and notes exit 0.
    """
    guard_command(json_path)
    result = check_profile(file, against=against)
    return _show(result, json_path, quiet, stdout_taken=json_path == "-")


@command.command()
@click.argument("file")
@click.option("--output", "-o", metavar="OUT", required=True, help="The file to write.")
@click.option("--estimate", is_flag=True, help="Also make inexact repairs, and mark them in OUT.")
@_json_option
@_quiet_option
def repair(file: str, output: str, estimate: bool, json_path: str | None, quiet: bool) -> int:
    """Write a repaired copy of a profile. FILE is never changed.

    Joined profiles are split: the second goes to OUT with .2 before its suffix, and so on. A
    profile that cannot be repaired exits 1, and nothing is written.
    """
    guard_command(json_path)
    result = repair_profile(file, output, estimate=estimate)
    return _show(result, json_path, quiet, stdout_taken="-" in (json_path, output))


def _show(
    result: ProfileCheck | ProfileRepair, json_path: str | None, quiet: bool, *, stdout_taken: bool
) -> int:
    if json_path:
        write_bytes(json_path, as_json(result))
    click.echo(as_text(result, quiet=quiet), nl=False, err=stdout_taken)
    return 0 if result.ok else 1
