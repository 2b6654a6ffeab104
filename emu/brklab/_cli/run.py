from typing import Any

import click

import brklab
from brklab._checks.findings import Finding
from brklab._cli.options import (
    FILE,
    gdb_option,
    guest_argument,
    guest_options,
    instructions,
    launch_options,
    output_options,
)
from brklab._cli.outputs import Outputs


def _allocation(context: click.Context, option: click.Parameter, text: str | None) -> object:
    if text and text.strip().lower() == "each":
        return "each"
    if text is not None and not text.strip()[:1].isdigit():
        raise click.BadParameter(f"{text!r} is neither the number of an allocation nor each")
    return instructions(context, option, text)


@click.command("run", context_settings={"allow_interspersed_args": False})
@guest_argument("program")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARG]...")
@launch_options
@click.option("--seed", default=0, metavar="N", help="Choose another interleaving of its procs.")
@click.option(
    "--memcheck", is_flag=True, help="Also find uses after free, overruns and leaks in the program."
)
@click.option(
    "--fail-alloc",
    callback=_allocation,
    metavar="N|each",
    help="Fail the Nth allocation; or run again for each allocating stack, and fail its first.",
)
@click.option(
    "--mmio",
    multiple=True,
    metavar="START+SIZE[=VALUE]",
    help="Add devices that ignore writes, and read as VALUE. Default: 0.",
)
@click.option(
    "--stop-after", callback=instructions, metavar="N", help="End normally after N allocator calls."
)
@gdb_option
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
    callback=instructions,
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
    with outputs.keeping_findings(_advice):
        result = brklab.run(
            program,
            arguments,
            trace=outputs.trace,
            log=outputs.stream,
            quiet=outputs.quiet,
            **options,
        )
    return outputs.deliver(result, _advice)


def _advice(finding: Finding) -> list[tuple[str, str]]:
    return [("explain", f"brklab explain {finding.check}")]
