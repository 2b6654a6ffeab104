"""`run`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, TextIO, Unpack

from msgspec.structs import replace

from brklab._api.options import Options, Request, as_list, request_for
from brklab._api.outputs import guarding
from brklab._api.recording import recording
from brklab._blame import explain_traced
from brklab._checks.catalog import MEMCHECKS
from brklab._checks.findings import Interrupted, Result, Run
from brklab._errors import BrklabError
from brklab._files import PathLike, note_read
from brklab._loader.guest import Guest
from brklab._program.firmware.devices import parse_device
from brklab._program.launch import Launch
from brklab._program.one_run import INTERRUPTED
from brklab._program.run import run_program
from brklab._program.sampler import GO_PERIOD, PERIOD
from brklab._trace.events import Emit


def run(
    program: PathLike,
    arguments: Sequence[str] = (),
    *,
    environment: Mapping[str, str] | None = None,
    directory: PathLike | None = None,
    writable: bool = False,
    cpus: int = 1,
    seed: int = 0,
    budget: int | None = None,
    memcheck: bool = False,
    fail_alloc: int | Literal["each"] | None = None,
    mmio: Sequence[str] = (),
    stop_after: int | None = None,
    gdb: int | None = None,
    heap_profile: PathLike | None = None,
    heap_at: Literal["exit", "peak"] | None = None,
    heap_format: Literal["proto", "text"] | None = None,
    cpu_profile: PathLike | None = None,
    cpu_period: int | None = None,
    trace: PathLike | None = None,
    log: TextIO | None = None,
    quiet: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Run a whole program, and check the allocator calls that it makes.

    The guest uses this process's standard input and output. Events are saved to `trace`, and
    printed readably on `log`; if `quiet`, only findings are, as they happen. The guest sees no host
    variable but those in `environment`, and no host file outside `directory`. `cpus` and `seed`
    choose how its procs interleave, and `budget` is how many instructions it may run.

    `memcheck` also checks the program's use of its blocks. `fail_alloc` fails the allocation with
    that number, or one in "each" of several runs. Each of `mmio` is a device, as START+SIZE=VALUE,
    and the program ends normally after `stop_after` calls. `gdb` is a port on which to wait for it.

    `heap_profile` and `cpu_profile` are files for pprof. A profile describes one binary, so with
    either of them or with `gdb`, source runs only on the first of the default targets.
    """
    if heap_at not in (None, "exit", "peak") or heap_format not in (None, "proto", "text"):
        raise BrklabError("heap_at is exit or peak, and heap_format is proto or text")
    if (heap_at or heap_format) and not heap_profile:
        raise BrklabError("--heap-at and --heap-format need a file from --heap-profile")
    if cpu_period and not (cpu_profile or trace):
        raise BrklabError("--cpu-period needs a file from --cpu-profile or --trace")
    if not (fail_alloc in (None, "each") or isinstance(fail_alloc, int)):
        raise BrklabError("--fail-alloc takes the number of an allocation, or each")
    if fail_alloc == "each" and (heap_profile or cpu_profile):
        raise BrklabError("a profile describes one run, so give --fail-alloc a number")
    launch = Launch(
        tuple(arguments),
        dict(environment or {}),
        budget=budget,
        cpus=cpus,
        seed=seed,
        directory=None if directory is None else Path(directory),
        writable=writable,
        cpu_period=cpu_period,
        memcheck=memcheck,
        fail_alloc=None if fail_alloc == "each" else fail_alloc,
        fails_each=fail_alloc == "each",
        devices=tuple(map(parse_device, as_list(mmio))),
        stop_after=stop_after,
        gdb=gdb,
    )
    with guarding(trace, heap_profile, cpu_profile):
        request = request_for(program, options).traced()
        if memcheck:
            request = request.with_memcheck()
        if gdb is not None:
            from brklab._debugger import check_port

            check_port(gdb)
        profiling = None
        if heap_profile or cpu_profile:
            from brklab._api.profiling import Profiling

            at_peak = heap_at == "peak"
            profiling = Profiling(heap_profile, cpu_profile, at_peak=at_peak, form=heap_format)
        why_one = "a profile describes" if profiling else "gdb debugs" if gdb is not None else ""
        if why_one and len(set(request.spec.targets)) > 1:
            raise BrklabError(f"{why_one} one binary, so give only one --target")
        guests, runs = request.load(), []
        if cpu_profile and not cpu_period:
            launch = replace(launch, cpu_period=GO_PERIOD if guests[0].image.is_go else PERIOD)
        with recording(trace, log, quiet=quiet) as sink:
            for guest in guests[: 1 if why_one else None]:
                ran = run_on(guest, launch, request, profiling.before(sink) if profiling else sink)
                notes = profiling.write(guest.image, launch.cpu_period) if profiling else ()
                left = [each.image.target.name for each in guests[1:] if why_one]
                why = "a profile is of" if profiling else "gdb debugs"
                advice = [f"{name} was not run: {why} one --target" for name in left]
                runs.append(replace(ran, notes=(*ran.notes, *notes, *advice)))
    return Result(tuple(runs))


def run_on(guest: Guest, launch: Launch, request: Request, sink: Emit | None) -> Run:
    note_read("-")  # the guest has our standard input
    if request.selection.names_any(MEMCHECKS):
        launch = replace(launch, memcheck=True)
    ran = run_program(guest, request.case().conditions, launch, request.selection, sink)
    findings = tuple(explain_traced(finding, guest) for finding in ran.findings)
    ran = request.finish(replace(ran, findings=findings), guest)
    if ran.failure == INTERRUPTED:
        raise Interrupted(Result((ran,)))
    return ran
