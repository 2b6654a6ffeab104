"""Options that several commands share, so that each means the same everywhere."""

from collections.abc import Callable
from typing import Any

import click
from click.shell_completion import CompletionItem

from brklab._allocator.adapter import presets
from brklab._checks.catalog import CHECKS
from brklab._errors import BrklabError
from brklab._image.bundled import bundled_guests
from brklab._image.target import all_targets
from brklab._trace.script import parse_instructions, parse_size

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]
FILE = click.Path()


def _parsed(parse: Callable[[str], int], text: str) -> int:
    try:
        return parse(text)
    except BrklabError as error:
        raise click.BadParameter(str(error)) from None


def size(text: str) -> int:
    """As an option's type. The help shows this function's name."""
    return _parsed(parse_size, text)


def _variables(
    _ctx: click.Context, _param: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


def instructions(_ctx: click.Context, _param: click.Parameter, text: str | None) -> int | None:
    return None if text is None else _parsed(parse_instructions, text)


def completing(names: Callable[[], dict[str, Any]], *, files: bool = False) -> Completer:
    def complete(_ctx: click.Context, _param: click.Parameter, typed: str) -> list[CompletionItem]:
        done, comma, last = typed.rpartition(",")
        found = [CompletionItem(done + comma + name) for name in names() if name.startswith(last)]
        return [CompletionItem(typed, type="file")] if files and not (found and typed) else found

    return complete


def guest_argument(name: str = "guest", **more: Any) -> Decorator:
    return click.argument(name, shell_complete=completing(bundled_guests, files=True), **more)


def together(*decorators: Decorator) -> Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _many(*names: str, metavar: str, help: str, **more: Any) -> Decorator:
    return click.option(*names, multiple=True, metavar=metavar, help=help, **more)


def _file(*names: str, help: str) -> Decorator:
    return click.option(*names, type=FILE, metavar="FILE", help=help)


def _checks(name: str, *, help: str) -> Decorator:
    return _many(name, metavar="CHECK,...", shell_complete=completing(CHECKS.copy), help=help)


source_options = together(
    _many(
        "--target",
        "targets",
        metavar="|".join(all_targets()),
        shell_complete=completing(all_targets),
        help="Repeatable. Default: 386 and armv5 for source, its own for a binary.",
    ),
    _many("-I", "include", type=FILE, metavar="DIR", help="Look for headers in DIR."),
    _many("-D", "define", metavar="NAME[=VALUE]", help="Define a macro."),
    _many("--source", "sources", type=FILE, metavar="FILE", help="Build another file with it."),
    _many("--preinclude", type=FILE, metavar="FILE", help="Include FILE first, as -include does."),
    click.option(
        "--compile-commands",
        type=FILE,
        metavar="PATH",
        help="Take each file's flags from compile_commands.json.",
    ),
    click.option(
        "--preset",
        metavar="NAME",
        shell_complete=completing(presets),
        help="Which of several known allocators to test.",
    ),
    click.option("--brk-base", type=size, metavar="ADDR", help="Where the break starts."),
)

guest_options = together(
    source_options,
    click.option("--brk-limit", type=size, help="The heap's size: of its break, pool or array."),
    click.option(
        "--segment",
        type=click.Choice(["shared", "private"], case_sensitive=False),
        help="Whether other procs share the bss.",
    ),
    click.option(
        "--sbrk",
        type=click.Choice(["model", "own"], case_sensitive=False),
        help="Replace the guest's sbrk (the default), or run it and watch.",
    ),
    click.option(
        "--call-budget",
        callback=instructions,
        metavar="N",
        help="Instructions before one call is a hang. Default: from 3M, growing with the heap.",
    ),
    click.option(
        "--max-instructions",
        callback=instructions,
        metavar="N",
        help="Report a call that takes more instructions as too-slow.",
    ),
    _checks("--only", help="Count only these checks."),
    _checks("--skip", help="Do not count these checks."),
    _checks("--also", help="Count these opt-in checks too, such as errno."),
    _file("--baseline", help="Do not count the findings that FILE lists."),
    click.option(
        "--reproducer",
        type=click.Path(file_okay=False),
        metavar="DIR",
        help="Write a stand-alone program for each finding.",
    ),
)

launch_options = together(
    click.option(
        "--env",
        "environment",
        multiple=True,
        callback=_variables,
        metavar="NAME=VALUE",
        help="Set a variable in the guest's environment.",
    ),
    click.option(
        "--dir", "directory", type=FILE, metavar="PATH", help="Let the guest read this host folder."
    ),
    click.option("--writable", is_flag=True, help="Let it write there too."),
    click.option("--cpus", default=1, metavar="N", help="How many CPUs the guest has. Default: 1."),
    click.option(
        "--budget",
        callback=instructions,
        metavar="N",
        help="Instructions before it counts as hung. Default: 100G for Go, else 300M.",
    ),
)

budget_options = together(
    click.option("--seed", type=int, default=0, metavar="N", help="Which random cases to try."),
    click.option("--cases", type=int, metavar="N", help="Random cases for each target."),
    click.option("--time", "seconds", type=float, metavar="SECONDS", help="How long to search."),
    click.option("--foreign-sbrk", is_flag=True, help="Also move the break between calls."),
    click.option("--races", is_flag=True, help="Interrupt calls, even if they take no lock."),
)

effort_option = click.option(
    "--effort",
    callback=instructions,
    metavar="N",
    help="Work allowed for proving one call on one heap. Default: 10K, or about ten seconds.",
)

gdb_option = click.option(
    "--gdb", type=int, metavar="PORT", help="Wait for gdb on 127.0.0.1. 0 takes any free port."
)

worker_options = together(
    click.option(
        "-j", "--jobs", type=int, metavar="N", help="Workers. Default: one for each core."
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option(
        "--out",
        type=click.Path(file_okay=False),
        default="findings",
        metavar="DIR",
        help="Where findings and the corpus go. Default: findings.",
    ),
    _file("--coverage", help="Save the lines that ran, as LCOV."),
)

result_options = together(
    _file("--write-baseline", help="Save the findings as a baseline."),
    _file("--json", help="Save the result; - is standard output."),
    _file("--junit", help="Save the result as JUnit XML."),
    _file("--html", help="Save a page that shows the heap."),
    click.option("-q", "--quiet", is_flag=True, help="Print findings only."),
)

output_options = together(_file("--trace", help="Save the events."), result_options)
