import re
from typing import Any

import click

import brklab
from brklab._cli.options import FILE, guest_argument, guest_options, output_options
from brklab._cli.outputs import Outputs

_MULTIPLES = {"K": 10**3, "M": 10**6, "G": 10**9}


def _variables(
    _ctx: click.Context, _param: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


def _instructions(_ctx: click.Context, _param: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if not (count := re.fullmatch(r"(\d[\d,_]{0,30})([KMG]?)", text.strip().upper())):
        raise click.BadParameter(f"{text!r} is not a count such as 5000000, 500M or 20G")
    return int(re.sub("[,_]", "", count[1])) * _MULTIPLES.get(count[2], 1)


@click.command("run", context_settings={"allow_interspersed_args": False})
@guest_argument("program")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARG]...")
@click.option(
    "--env",
    "environment",
    multiple=True,
    callback=_variables,
    metavar="NAME=VALUE",
    help="Set a variable in the guest's environment.",
)
@click.option(
    "--dir", "directory", type=FILE, metavar="PATH", help="Let the guest read this host folder."
)
@click.option("--writable", is_flag=True, help="Let it write there too.")
@click.option("--cpus", default=1, metavar="N", help="How many CPUs the guest has. Default: 1.")
@click.option("--seed", default=0, metavar="N", help="Choose another interleaving of its procs.")
@click.option(
    "--budget",
    callback=_instructions,
    metavar="N",
    help="Instructions before it counts as hung. Default: 100G for Go, else 300M.",
)
@click.option(
    "--heap-profile", type=FILE, metavar="FILE", help="Save every allocation, with its stack."
)
@click.option(
    "--heap-at",
    type=click.Choice(["exit", "peak"], case_sensitive=False),
    help="When to take it. Default: exit.",
)
@click.option(
    "--heap-format",
    type=click.Choice(["proto", "text"], case_sensitive=False),
    help="Default: text for a FILE that ends in .heap or .txt, else proto.",
)
@click.option(
    "--cpu-profile", type=FILE, metavar="FILE", help="Save samples of each proc's stack, for pprof."
)
@click.option(
    "--cpu-period",
    callback=_instructions,
    metavar="N",
    help="Instructions between samples. Default: 6421 for Go, else 487.",
)
@guest_options
@output_options
def command(program: str, arguments: tuple[str, ...], **options: Any) -> int:
    """Run a whole program under trace.

    brklab's options come before PROGRAM. The guest owns standard output, and brklab writes to
    standard error.
    """
    outputs = Outputs(options, program, guest_owns_stdout=True)
    result = brklab.run(program, arguments, trace=outputs.trace, log=outputs.log, **options)
    return outputs.deliver(result, lambda finding: [("explain", f"brklab explain {finding.check}")])
