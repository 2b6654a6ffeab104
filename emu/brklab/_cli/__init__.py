"""The `brklab` command: one module for each subcommand, imported when it is used."""

import importlib
import os
import sys

import click

from brklab._errors import BrklabError

_COMMANDS = (
    "run", "replay", "fuzz", "explore", "verify", "report", "profile",
    "build", "init", "list", "explain",
)  # fmt: skip
_BAD_INPUT = 2
_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"brklab._cli.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="brklab")
def brklab() -> None:
    """Run, trace, fuzz and verify 386 and ARM allocators on an emulated brk.

    Exit status: 0 nothing found, 1 a finding or a failed guest, 2 bad input or usage.
    """


def main() -> None:
    # numpy does no linear algebra here, and its thread pool costs start-up time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        status = brklab.main(prog_name="brklab", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = _BAD_INPUT
    except BrklabError as error:
        click.echo(f"brklab: {error}", err=True)
        status = _BAD_INPUT
    except MemoryError:
        click.echo("brklab: the host ran out of memory", err=True)
        status = _BAD_INPUT
    except click.Abort:
        click.echo("brklab: interrupted", err=True)
        status = _INTERRUPTED
    sys.exit(status)
