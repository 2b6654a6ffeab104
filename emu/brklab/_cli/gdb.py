"""`--gdb`, and the commands that repeat a finding under it."""

import shlex
import sys
from collections.abc import Iterator
from typing import Any

import click

from brklab._checks.findings import Finding
from brklab._text import as_argument

_PORT = "1234"
_NOT_REPEATED = {
    "gdb", "targets", "fail_alloc", "write_baseline", "trace", "json", "junit", "html",
    "reproducer", "heap_profile", "heap_at", "heap_format", "cpu_profile", "cpu_period",
}  # fmt: skip

gdb_option = click.option(
    "--gdb", type=int, metavar="PORT", help="Wait for gdb on 127.0.0.1. 0 takes any free port."
)


def gdb_flags(target: str) -> list[str]:
    return ["--target", target, "--gdb", _PORT]


def debug_advice(target: str, finding: Finding) -> tuple[str, str]:
    """The command that is running, as the user typed it, but under gdb and with no output files."""
    context = click.get_current_context()
    name = context.info_name or ""
    typed = sys.argv[sys.argv.index(name, 1) + 1 :] if name in sys.argv[1:] else []
    values, _, order = context.command.make_parser(context).parse_args(typed)
    options, arguments = gdb_flags(target), list[str]()
    # `--fail-alloc each` makes many runs, and gdb debugs one.
    if number := finding._evidence.made_to_fail:
        options += "--fail-alloc", str(number)
    for parameter in dict.fromkeys(order):
        value = values.get(parameter.name or "")
        if not isinstance(parameter, click.Option):
            arguments += _texts(value) if parameter.nargs < 0 else map(as_argument, _texts(value))
        elif parameter.name not in _NOT_REPEATED:
            options += _option_words(parameter, value)
    return "debug", shlex.join(["brklab", name, *options, *arguments])


def _texts(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value]
    return list(value) if isinstance(value, list | tuple) else []


def _option_words(option: click.Option, value: Any) -> Iterator[str]:
    flag = option.opts[0]
    yield from [flag] if option.is_flag else (w for text in _texts(value) for w in (flag, text))
