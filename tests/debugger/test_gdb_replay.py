"""`replay --gdb`, driven by gdb itself."""

import csv
import json
import re
import shlex

import pytest

from support.debugging import frames
from support.paths import BUNDLED, FIRMWARE
from support.toolchains import arm_elf, glibc_elf, tool

FAULTS = BUNDLED / "faults"
SOUND = FAULTS / "heap-base.c"
LONG_COPY = FAULTS / "heap-long-copy.c", "a = alloc(16); b = alloc(16); c = realloc(a, 100)"
REUSE = "a = alloc(16); b = alloc(16); free(a); c = alloc(8); free(b)"
SLOW = pytest.mark.slow
THREE_CPUS = "386", "armv5", "cortex-m"
with (FAULTS / "expected.tsv").open() as table:
    SCRIPTS = {row["guest"]: row["script"] for row in csv.DictReader(table, delimiter="\t")}


@pytest.fixture(autouse=True)
def needs_gdb():
    tool("gdb-multiarch")


@pytest.mark.parametrize(
    "cpu",
    ["386", "cortex-m", *(pytest.param(t, marks=SLOW) for t in ("armv5", "armv7", "cortex-m0"))],
)
def test_break_print_step_and_continue_to_the_finding(replaying, cpu):
    command = replaying(*LONG_COPY, "--target", cpu)
    printed = command.gdb(
        "tbreak malloc", "continue", "print n", "next", "print size", "step",
        "continue", "backtrace", "continue",
    )  # fmt: skip
    assert "$1 = 16\n" in printed
    assert "$2 = 24\n" in printed
    assert "take (size=24) at " in printed
    assert "error[over-read]: realloc read byte 11 of b" in printed
    assert [name for name, _ in frames(printed)] == ["memmove", "move", "realloc"]
    assert frames(printed)[1][1] == "heap-long-copy.c:8"
    assert "exited with code 01" in printed
    assert command.finish() == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("guest", "cpu", "note"),
    [
        ("arena-unchecked-brk", "cortex-m", "in step 1: refused"),
        ("arena-brk-assert", "armv7", "in step 1"),
        ("arena-empty-rest", "cortex-m0", "in step 4: this store"),
        ("heap-header-wrap", "386", "in step 1: this wraps past 2^32"),
        ("heap-past-table", "386", "in step 2: this load"),
        ("heap-endless-doubling", "armv5", "in step 1"),
        ("heap-end-marker", "cortex-m", "in step 1: this store"),
        ("heap-dropped-holes", "armv5", "this overwrites the last link"),
        ("heap-spare-count", "armv7", "this went into the figure"),
        ("lock-missing", "cortex-m", "in step 3: this reads lists"),
        ("arena-loose-merge", "386", "in step "),
    ],
)
def test_the_guest_stops_on_the_blamed_line(replaying, guest, cpu, note):
    command = replaying(FAULTS / f"{guest}.c", SCRIPTS[guest], "--target", cpu)
    printed = command.gdb("continue", "backtrace")
    assert frames(printed)[0][1] == re.search(r"--> (\S+)", command.stdout)[1]
    assert note in printed


@pytest.mark.sampled
@pytest.mark.parametrize("cpu", THREE_CPUS)
def test_watchpoints_stop_just_after_the_access(replaying, cpu):
    printed = replaying(SOUND, REUSE, "--target", cpu).gdb(
        "watch holes", "continue", "backtrace 1", "delete",
        "rwatch *((char *)&holes + 3)", "continue", "backtrace 1",
    )  # fmt: skip
    assert "Old value = (struct chunk *) 0x0\nNew value = (struct chunk *) 0x11018\n" in printed
    assert [name for name, _ in frames(printed)] == ["sound_release", "sound_find_hole"]


@pytest.mark.sampled
@pytest.mark.parametrize("cpu", THREE_CPUS)
def test_gdb_can_call_a_function_and_go_on(replaying, cpu):
    printed = replaying(SOUND, REUSE, "--target", cpu).gdb(
        "tbreak free", "continue", "print sound_chunk_size(9)", "print sound_chunk_size(33)",
        "continue",
    )  # fmt: skip
    assert "$1 = 24\n$2 = 48\n" in printed
    assert "exited normally" in printed


@pytest.mark.slow
def test_a_fault_made_in_gdb_stops_the_guest_but_changes_no_verdict(replaying):
    command = replaying(SOUND, REUSE, "--target", "386")
    printed = command.gdb("set var holes = 8", "continue", "backtrace 1")
    assert "error[crash]: read in the page at 0x0" in printed
    assert frames(printed)[0][0] == "sound_find_hole"
    assert command.finish() == 0


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["continue", "detach", "kill"])
def test_the_result_is_the_same_as_without_gdb(replaying, cli, tmp_path, ending):
    options = "--target", "armv5", "--json", "result.json", "--trace", "trace.jsonl"
    command = replaying(*LONG_COPY, *options)
    command.gdb("stepi 5", ending, ending)
    debugged = [(tmp_path / name).read_text() for name in options[3::2]]
    plain = cli("replay", *options, LONG_COPY[0], tmp_path / "steps.calls")
    assert debugged == [(tmp_path / name).read_text() for name in options[3::2]]
    assert (command.finish(), command.stdout) == (plain.returncode, plain.stdout)


@pytest.mark.slow
def test_source_is_debugged_on_the_first_default_target(replaying, tmp_path):
    replaying(SOUND, REUSE, "-q", "--json", "result.json").gdb("continue")
    [run] = json.loads((tmp_path / "result.json").read_text())["runs"]
    assert run["target"] == "386"
    assert "armv5 was not run: gdb debugs one --target" in run["notes"]


@pytest.mark.slow
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    ("library", "core"),
    [
        ("newlib", "arm926"),
        ("newlib", "arm926-thumb"),
        ("newlib", "cortex-a9"),
        ("newlib-nano", "cortex-m0"),
        ("picolibc", "cortex-m4f"),
        ("glibc", "386"),
    ],
)
def test_a_library_in_a_binary(replaying, library, core, named):
    elf = glibc_elf() if library == "glibc" else arm_elf(library, core)
    printed = replaying(elf, REUSE).gdb(
        "tbreak *free", "continue", "stepi", "info symbol $pc", "continue",
        file=elf if named else None,
    )  # fmt: skip
    assert re.search(r"^\w*free \+ \d in section", printed, re.MULTILINE)
    assert ("from remote target" in printed) != named
    assert "exited normally" in printed


@pytest.mark.slow
def test_stops_inside_an_it_block_leave_later_code_alone(replaying):
    elf = arm_elf("newlib", "cortex-m3", [FIRMWARE / "it_block.c"], keep=("malloc", "free"))
    printed = replaying(elf, "a = alloc(8)").gdb(
        "rwatch *(int *)heap", "continue", "delete", "finish", "print $r0 - (unsigned)heap"
    )
    assert re.search(r"^\$\d = 8$", printed, re.MULTILINE)


@pytest.mark.slow
def test_a_go_binary_has_function_names_and_brklabs_backtrace(replaying, arena_go):
    printed = replaying(arena_go.build("system"), "a = alloc(1)").gdb(
        "tbreak 'runtime.memAlloc'", "continue", "monitor where", "continue"
    )
    assert re.search(r"in step 1\n#0 +0x\w+ in runtime.memAlloc at .*mem_sbrk.go:\d+", printed)
    assert "exited normally" in printed


@pytest.mark.slow
@pytest.mark.parametrize("search", [False, True])
def test_the_printed_command_reaches_the_finding(cli, waiting, write, search):
    guest, script = LONG_COPY
    words = ("fuzz", "--cases", 0, guest) if search else ("replay", guest, write("a.calls", script))
    done = cli(*words, "--target", "cortex-m", "--only", "over-read")
    _, name, *arguments = shlex.split(re.search(r"^  debug +(.*)", done.stdout, re.MULTILINE)[1])
    assert arguments[:4] == ["--target", "cortex-m", "--gdb", "1234"]
    printed = waiting(name, *arguments[:2], *arguments[4:]).gdb("continue")
    assert "error[over-read]" in printed
