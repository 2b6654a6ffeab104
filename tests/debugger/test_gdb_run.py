"""`run --gdb`, driven by gdb itself."""

import re

import pytest

from support.debugging import Client, frames
from support.paths import GUESTS
from support.toolchains import arm_elf, glibc_elf, tool

PROGRAM = GUESTS / "debugged.c"
BINARIES = {
    "newlib": lambda: arm_elf("newlib", "arm926-thumb", [PROGRAM]),
    "picolibc": lambda: arm_elf("picolibc", "cortex-m4f", [PROGRAM]),
    "glibc": lambda: glibc_elf([PROGRAM]),
}


@pytest.fixture(autouse=True)
def needs_gdb():
    tool("gdb-multiarch")


@pytest.mark.sampled(2)
@pytest.mark.parametrize("kind", [*BINARIES, "386", "armv5", "armv7", "cortex-m0", "cortex-m"])
def test_a_use_after_free_stops_before_the_access(waiting, kind):
    program = [BINARIES[kind]()] if kind in BINARIES else ["--target", kind, PROGRAM]
    command = waiting("run", "--memcheck", *program, "u")
    printed = command.gdb(
        "tbreak main", "continue", "print argc", "continue", "backtrace 2",
        "print block[12] == 1", "stepi", "print block[12] == 1", "continue",
    )  # fmt: skip
    assert re.findall(r"^\$\d = (.*)", printed, re.MULTILINE) == ["2", "0", "1"]
    assert "error[use-after-free]: a write of 1 byte" in printed
    assert frames(printed) == [("poke", "debugged.c:8"), ("main", "debugged.c:17")]
    assert command.finish() == 1


@pytest.mark.sampled
@pytest.mark.parametrize("cpu", ["386", "cortex-m"])
def test_a_double_free_stops_at_the_call(waiting, cpu):
    command = waiting("run", "--memcheck", "--target", cpu, PROGRAM, "d")
    printed = command.gdb("continue", "backtrace 2", "continue")
    assert "error[bad-free]" in printed
    assert [name for name, _ in frames(printed)] == ["free", "main"]
    assert "exited with code 03" in printed


@pytest.mark.slow
def test_the_advice_names_the_allocation_that_failed(cli, waiting):
    done = cli("run", "--fail-alloc", "each", "--target", "armv5", PROGRAM, "n", "-x")
    advice = f"  debug   brklab run --target armv5 --gdb 1234 --fail-alloc 1 {PROGRAM} n -x\n"
    assert advice in done.stderr
    command = waiting("run", "--target", "armv5", "--fail-alloc", 1, PROGRAM, "n")
    printed = command.gdb("continue", "backtrace 1", "continue")
    assert "SIGSEGV" in printed
    assert frames(printed) == [("poke", "debugged.c:8")]


@pytest.mark.slow
@pytest.mark.parametrize("cpu", ["386", "cortex-m"])
def test_stops_use_none_of_the_budget(waiting, cli, tmp_path, cpu):
    words = "--target", cpu, "--budget", "20M", "--trace", "trace.jsonl", PROGRAM, "l"
    laps = []
    for detour in [], ["watch laps", "continue", "continue", "delete", "stepi 50"]:
        printed = waiting("run", *words).gdb(*detour, "continue", "print laps", "continue")
        assert "error[hang]" in printed
        laps += re.findall(r"^\$1 = (\d+)", printed, re.MULTILINE)
    assert int(laps[0]) == int(laps[1]) > 1000
    debugged = (tmp_path / "trace.jsonl").read_text()
    cli("run", *words)
    assert debugged == (tmp_path / "trace.jsonl").read_text()


@pytest.mark.sampled
@pytest.mark.parametrize("cpu", ["386", "cortex-m"])
def test_an_endless_program_can_be_interrupted_and_killed(waiting, cpu):
    command = waiting("run", "--target", cpu, "--budget", "100G", PROGRAM, "l")
    gdb = Client(command.port)
    with gdb.socket:
        for _ in range(2):
            gdb.send("c")
            gdb.socket.sendall(b"\x03")
            assert gdb.reply().startswith("T02")
        assert gdb.ask("vKill;1") == "OK"
    assert command.finish() == 130
    assert "gdb killed the guest" in command.stderr


@pytest.mark.slow
def test_a_go_program_runs_as_it_does_without_gdb(waiting, cli, tmp_path, arena_go):
    words = "--trace", "trace.jsonl", arena_go.build("system")
    printed = waiting("run", *words).gdb(
        "tbreak 'main.main'", "continue", "stepi 200", "monitor where", "continue"
    )
    assert re.search(r"in main.main at .*main.go:\d+", printed)
    debugged = (tmp_path / "trace.jsonl").read_text()
    cli("run", *words)
    assert debugged == (tmp_path / "trace.jsonl").read_text()
