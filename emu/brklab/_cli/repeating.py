"""The commands that repeat a finding: alone, or under gdb."""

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


def gdb_flags(target: str) -> list[str]:
    return ["--target", target, "--gdb", _PORT]


def repeat_advice(target: str, finding: Finding) -> list[tuple[str, str]]:
    """`--fail-alloc each` makes many runs, and only one of them had the finding."""
    if not (number := finding._evidence.made_to_fail):
        return [("debug", _this_command(gdb_flags(target)))]
    failure = "--fail-alloc", str(number)
    return [
        ("repeat", _this_command(["--target", target, *failure])),
        ("debug", _this_command([*gdb_flags(target), *failure])),
    ]


def _this_command(options: list[str]) -> str:
    """As the user typed it, but with these options first and with no output files."""
    context = click.get_current_context()
    name = context.info_name or ""
    typed = sys.argv[sys.argv.index(name, 1) + 1 :] if name in sys.argv[1:] else []
    values, _, order = context.command.make_parser(context).parse_args(typed)
    arguments: list[str] = []
    for parameter in dict.fromkeys(order):
        value = values.get(parameter.name or "")
        if not isinstance(parameter, click.Option):
            arguments += _texts(value) if parameter.nargs < 0 else map(as_argument, _texts(value))
        elif parameter.name not in _NOT_REPEATED:
            options += _option_words(parameter, value)
    return shlex.join(["brklab", name, *options, *arguments])


def _texts(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value]
    return list(value) if isinstance(value, list | tuple) else []


def _option_words(option: click.Option, value: Any) -> Iterator[str]:
    flag = option.opts[0]
    yield from [flag] if option.is_flag else (w for text in _texts(value) for w in (flag, text))
