"""`brklab run` on Linux and bare-metal files."""

import subprocess
from pathlib import Path

import pytest

import brklab
from brklab._kernel.plan9 import limits
from support.paths import FIRMWARE
from support.replays import checks
from support.toolchains import arm_elf, glibc_elf, tool

GREET = ("greet.c",)
GREETING = "hello 42 1 3\n"
PROGRAMS = {
    "glibc": lambda: glibc_elf(GREET),
    "board": lambda: arm_elf("newlib", "cortex-m3", GREET, board=True),
    "rdimon": lambda: arm_elf("newlib-nano", "arm926", GREET, semihosting=True),
    "picolibc": lambda: arm_elf("picolibc", "cortex-m0", GREET, semihosting=True),
}


@pytest.fixture(params=PROGRAMS)
def program(request):
    return PROGRAMS[request.param]()


def run(program, *arguments, **options):
    [run] = brklab.run(program, arguments, **options).runs
    return run


@pytest.mark.sampled
def test_a_program_has_constructors_errno_and_a_console(program, cli):
    done = cli("run", "--quiet", program, "echo", input="typed\n")
    assert (done.returncode, done.stdout) == (0, f"{GREETING}typed\n")


@pytest.mark.sampled
def test_a_programs_status_is_reported(program):
    assert "'3'" in run(program, "fail").failure


@pytest.mark.sampled
def test_a_failed_assertion_is_blamed_on_its_caller(program):
    [finding] = run(program, "assert").findings
    assert (finding.check, finding.function) == ("abort", "main")
    assert 'strcmp(wish, "assert")' in finding.message


@pytest.mark.sampled
def test_a_double_free_shows_both_lines(program):
    [finding] = run(program, "twice").findings
    assert finding.check == "bad-free"
    stacks = [finding._evidence.stack, *(stack for _, stack in finding._evidence.related)]
    sites = [site for stack in stacks for site in stack if site.function == "main"]
    lines = "".join(Path(site.file).read_text().splitlines()[site.line - 1] for site in sites)
    assert "first free" in lines
    assert "second free" in lines


@pytest.mark.sampled
def test_a_program_that_spins_or_strays_is_stopped(program):
    assert checks(run(program, "spin", budget=1_000_000)) == ["hang"]
    assert checks(run(program, "device")) == ["crash"]


@pytest.mark.sampled
def test_output_is_bounded(program, monkeypatch):
    monkeypatch.setattr(limits, "OUTPUT_BYTES", 4)
    assert "passed the limit" in run(program).failure


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    "core", ["arm926-thumb", "cortex-m4f", "cortex-m7f", "cortex-m33f", "cortex-a9"]
)
def test_floating_point_and_semihosting_work_on_each_core(core, capfd):
    ran = run(arm_elf("picolibc", core, GREET, semihosting=True), sbrk="own")
    assert (ran.failure, checks(ran), capfd.readouterr().out) == ("", [], GREETING)


def test_a_stripped_linux_program_runs_but_stripped_firmware_cannot(capfd):
    assert run(glibc_elf(GREET, flags=("-static", "-s"))).failure == ""
    assert capfd.readouterr().out == GREETING
    with pytest.raises(brklab.BrklabError, match="stripped"):
        run(arm_elf("newlib", "arm926", flags=("-s",)))


def test_semihosted_output_is_what_qemu_gives(capfd):
    program = PROGRAMS["rdimon"]()
    run(program)
    theirs = subprocess.run([tool("qemu-arm"), program], capture_output=True, text=True)
    assert capfd.readouterr().out == theirs.stdout == GREETING


@pytest.mark.parametrize("style", ["STACK_POINTER", "BELOW_STACK"])
def test_c_source_runs_over_a_vendors_sbrk(style, target, capfd):
    options = {"sources": [FIRMWARE / "sbrks.c"], "define": [style, "NO_INPUT"], "sbrk": "own"}
    ran = run(FIRMWARE / "greet.c", targets=[target], **options)
    assert (ran.failure, checks(ran), ran.succeeded) == ("", [], 2)
    assert ran.peak_break
    assert capfd.readouterr().out.startswith("hello 42")
