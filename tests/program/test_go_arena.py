"""Faults are put into Go's own runtime with an overlay, as a maintainer would."""

import re
import signal
import subprocess
from pathlib import Path

import pytest

from support.builds import built_once
from support.go_faults import FAULTS, edited, guarded, overlay
from support.go_toolchains import arena_toolchain
from support.paths import COMMAND

LAST_BLOCK = r"if uintptr\(v\)\+n == bloc \{(.*?)bloc -= n"
DOUBLING = {
    "mem_sbrk.go": [
        (
            LAST_BLOCK,
            r"if twice := n + memRound(n); uintptr(v)+twice == bloc {\n\t\t\tbloc -= twice",
        )
    ]
}
# No free list, no high-water mark, and a size that is doubled where it should be rounded.
AS_IN_2015 = {
    "mem_sbrk.go": [
        (LAST_BLOCK, r"n += memRound(n)\n\t\tif uintptr(v)+n == bloc {\n\t\t\tbloc -= n"),
        (r"(func memFree\(.*?\{\n).*?\n\}\n", r"\1}\n"),
    ],
    "mem_plan9.go": [(r"if bl\+n > blocMax \{", "{")],
}
# Two faults that do not meet: freed neighbours are not merged, and the last block is not cleared.
CARELESS = {
    "mem_sbrk.go": [
        (r"if uintptr\(unsafe.Pointer\(p\)\)\+p.size == bpn \{", "if false {"),
        (r"memclrNoHeapPointers\(v, n\)", ""),
    ]
}
HOPEFUL = {"mem_plan9.go": [(r"blocMax = bl \+ n", "blocMax = bl + n + 4096")]}
LINK = "-ldflags=-checklinkname=0"


def patched(go, edits):
    """The arena program on an edited runtime, and the folder of the edited files."""

    def make(folder):
        folder.mkdir()
        for name, changes in edits.items():
            source = (go.runtime / name).read_text()
            for pattern, replacement in changes:
                source, made = re.subn(pattern, replacement, source, count=1, flags=re.DOTALL)
                assert made, f"{name} no longer has {pattern}"
            (folder / name).write_text(source)

    folder = built_once("overlay", (go.command, edits), make)
    return go.build("arena", LINK, *overlay(go, folder)), folder


def blamed_line(finding, folder):
    return (folder / Path(finding["file"]).name).read_text().splitlines()[finding["line"] - 1]


@pytest.mark.sampled
@pytest.mark.parametrize("use", ["trace", "logged", "neighbours", "odd", "reuse"])
def test_the_stock_runtime_is_clean(arena_go, run, use):
    done = run(arena_go.build("arena", LINK), use)
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
    assert "free-list" in done.stderr.rpartition("PASSED")[2]


@pytest.mark.slow
def test_the_2015_fault_is_found_before_the_program_dies(arena_go, run):
    program, folder = patched(arena_go, AS_IN_2015)
    done = run(program, "trace")
    assert done.checks[:2] == ["lost-memory", "live-above-break"]
    assert "refused-shrink" in done.checks
    assert blamed_line(done.run["findings"][1], folder).strip() == "bloc -= n"
    death = re.search("fatal error: .*(out of|cannot allocate) memory", done.stderr)
    assert done.stderr.index("live-above-break") < death.start()


@pytest.mark.slow
def test_doubling_alone_is_found_though_the_program_sees_no_error(arena_go, run):
    program, folder = patched(arena_go, DOUBLING)
    done = run(program, "logged")
    assert (done.returncode, done.stdout) == (1, "done\n")
    assert done.checks[0] == "live-above-break"
    assert blamed_line(done.run["findings"][0], folder).strip() == "bloc -= twice"
    assert "built from another version of this file" in done.stderr


@pytest.mark.slow
def test_an_unmerged_free_list_and_dirty_memory_are_found(run):
    program, _ = patched(arena_toolchain("386"), CARELESS)
    (finding,) = run(program, "neighbours").run["findings"]
    assert (finding["check"], finding["function"]) == ("free-list", "runtime.memFree")
    assert "was not merged" in finding["message"]
    done = run(program, "reuse")
    assert done.checks == ["not-zeroed"]
    assert "another version" not in done.stderr, "these edits move no line"


@pytest.mark.slow
def test_memory_taken_outside_any_known_function_is_accounted_for(arena_go, run):
    done = run(arena_go.build("arena", LINK), "unseen")
    assert done.returncode == 0, done.stderr
    assert "runtime.sbrk(65536) = " in done.stderr


@pytest.mark.slow
def test_a_high_water_mark_above_the_break_is_found(run):
    program, _ = patched(arena_toolchain("386"), HOPEFUL)
    (finding,) = run(program, "odd").run["findings"]
    assert (finding["check"], finding["function"]) == ("out-of-bounds", "runtime.sbrk")


@pytest.mark.slow
@pytest.mark.parametrize(("arch", "inlining"), [("386", "-l"), ("arm", "-l=4")])
def test_no_false_alarm_whatever_was_inlined(run, arch, inlining):
    program = arena_toolchain(arch).build("arena", LINK, f"-gcflags=runtime={inlining}")
    for use in "trace", "logged":
        done = run(program, use)
        assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
        assert done.run["calls"] >= 8


def test_a_pass_says_how_little_was_covered(run, system):
    output = run(system, "echo").stderr
    assert re.search(r"made \d+ allocations and 0 frees, and never ran .*sysFreeOS", output)
    assert "`brklab fuzz " in output


@pytest.mark.sampled
def test_a_death_inside_a_call_is_a_finding_in_that_call(arena_go, run):
    (finding,) = run(arena_go.build("arena", LINK), "wrap").run["findings"]
    assert finding["check"] == "size-wrap"
    assert "died, by write" in finding["message"]
    assert "reserve_aligned(0xffc00000, " in finding["steps"][-1]


@pytest.mark.slow
def test_out_of_memory_is_a_fix_for_a_request_that_cannot_be_served(go, cli):
    fixed = go.build("system", *overlay(go, guarded(go)))
    done = cli(
        "verify", "--cpus=2", "--budget=9G", go.build("system"), fixed, "--", "huge", 20, 4092
    )
    assert done.returncode == 0, done.stderr
    assert re.search(r"size-wrap +fixed", done.stdout)


@pytest.mark.slow
def test_another_program_on_the_same_runtime_is_no_fix(go, cli):
    done = cli("verify", go.build("system"), go.build("arena", LINK), "--", "huge", 20, 4092)
    assert done.returncode == 1
    assert re.search(r"size-wrap +remaining", done.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["free-keeps-lock", "merge-drops-size"])
def test_a_kept_lock_and_lost_memory_are_blamed_on_their_call(go, run, fault):
    check, edit = FAULTS[fault]
    done = run(go.build("arena", LINK, *overlay(go, guarded(go, edit))), "backwards")
    (finding,) = done.run["findings"]
    assert finding["check"] == check
    assert finding["steps"][-1].startswith("free(")
    assert abs(finding["line"] - edit.line((go.runtime / edit.file).read_text())) <= 3


@pytest.mark.slow
def test_a_trace_of_a_damaged_list_has_only_real_calls(go, run, cli):
    program, _ = patched(go, CARELESS)
    assert "and 2 frees" in run("--trace", "t", program, "neighbours").stderr
    assert "FAILED free-list" in cli("replay", program, "t").stdout
    assert cli("replay", edited(go), "t").returncode == 0


@pytest.mark.slow
def test_a_finding_prints_at_once_and_survives_ctrl_c(go):
    command = [COMMAND, "run", "--quiet", patched(go, CARELESS)[0], "spin"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        try:
            assert "found free-list" in child.stderr.readline()
            child.send_signal(signal.SIGINT)
            rest = child.stderr.read()
        finally:
            child.kill()
    assert "FAILED free-list in runtime.memFree" in rest
    assert rest.endswith("brklab: interrupted\n")
