"""The `brklab` command: one module for each subcommand, imported when it is used."""

import importlib
import io
import os
import signal
import sys
from types import FrameType

import click

from brklab._cli.streams import standard_streams
from brklab._errors import BrklabError
from brklab._machine.interrupts import on_interrupt
from brklab._text import printable_lines

_COMMANDS = (
    "run", "replay", "fuzz", "explore", "prove", "verify", "compare", "report",
    "profile", "build", "init", "list", "explain",
)  # fmt: skip
_BAD_INPUT = 2
_SIGNALLED = 128


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_COMMANDS]  # here, `list` may be the module of that command

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"brklab._cli.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="brklab")
def brklab() -> None:
    """Find bugs in 32-bit allocators and programs, on emulated 386 and ARM CPUs.

    Exit status: 0 nothing found, 1 a finding or a failed guest, 2 bad input or usage.
    """


def _end_on_termination() -> list[int]:
    """A request to stop cleans up as Ctrl-C does. The list gains each signal that arrives."""
    arrived: list[int] = []

    def terminate(number: int, frame: FrameType | None) -> None:
        arrived.append(number)
        on_interrupt(number, frame)

    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, terminate)
    return arrived


def main() -> None:
    # numpy does no linear algebra here, and its thread pool costs start-up time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signals, status = _end_on_termination(), _BAD_INPUT
    try:
        with standard_streams():
            verdict = brklab.main(prog_name="brklab", standalone_mode=False)
        sys.exit(verdict)
    except click.ClickException as error:
        error.show(usage := io.StringIO())
        text = usage.getvalue().rstrip()
    except (BrklabError, OSError) as error:
        text = f"brklab: {error}"
    except MemoryError:
        text = "brklab: the host ran out of memory"
    except (click.Abort, KeyboardInterrupt):
        text, status = "brklab: interrupted", _SIGNALLED + (signals or [signal.SIGINT])[0]
    with standard_streams():
        click.echo(printable_lines(text), err=True)
    sys.exit(status)
