"""`run --heap-profile` and `run --cpu-profile`, and the kernel's tick."""

import os
import subprocess
from collections import Counter

import pytest

import brklab
from brklab._profile.parse import load, parse
from brklab._profile.reader import read_profile
from brklab._profile.recorder import HeapRecorder
from brklab._trace.events import Call, Samples
from brklab._trace.file import read_trace
from support.go_toolchains import oldest_go
from support.paths import GUESTS
from support.toolchains import arm_elf, glibc_elf

PROFILED = GUESTS / "profiled"
TREE = PROFILED / "tree.c"
TREE_BLOCKS = {
    "push fill main": (1, 24, 1, 24),
    "descend descend descend main": (1, 100, 1, 100),
    "burst main": (2, 6000, 0, 0),
}
BUILDS = {
    "386": lambda: (TREE, ["386"]),
    "armv5": lambda: (TREE, ["armv5"]),
    "cortex-m": lambda: (TREE, ["cortex-m"]),
    "firmware": lambda: (arm_elf("newlib-nano", "cortex-m0", (TREE,), semihosting=True), []),
    "linux": lambda: (glibc_elf((TREE,)), []),
}


def by_stack(path):
    """The sums for each stack, as its function names up to main."""
    sums = {}
    for sample in read_profile(parse(load(path))).samples:
        names = " ".join(line.function for frame in sample.stack for line in frame.lines)
        key = "".join(names.partition(" main")[:2]) if not names.startswith("main") else "main"
        sums[key] = tuple(map(sum, zip(sample.values, sums.get(key, (0,) * 4), strict=False)))
    return sums


def without_samples(trace):
    return [event for event in read_trace(trace) if not isinstance(event, Samples)]


@pytest.mark.slow
@pytest.mark.parametrize("build", BUILDS)
def test_stacks_are_right_and_profiling_changes_nothing(traced, tmp_path, build):
    (guest, targets), heap, cpu = BUILDS[build](), tmp_path / "heap", tmp_path / "cpu"
    own, trace = traced(guest, targets=targets)
    before = own.read_bytes(), without_samples(trace)
    traced(guest, targets=targets, heap_profile=heap, cpu_profile=cpu, cpu_period=31)
    assert (own.read_bytes(), without_samples(trace)) == before
    assert by_stack(heap).items() >= TREE_BLOCKS.items()
    # These samples fall on every instruction of both, from prologue to return.
    assert {key for key in by_stack(cpu) if key.startswith(("leaf", "middle"))} == {
        "leaf middle main",
        "middle main",
    }
    for profile in heap, cpu:
        assert brklab.check_profile(profile, against=trace).findings == ()


@pytest.mark.parametrize(
    ("name", "form", "kind"),
    [("p.pb.gz", None, "proto"), ("p.HEAP", None, "gperftools"), ("p.txt", "proto", "proto")],
)
def test_the_peak_in_each_format(traced, tmp_path, name, form, kind):
    path = tmp_path / name
    _, trace = traced(TREE, heap_profile=path, heap_at="peak", heap_format=form)
    assert by_stack(path) == {"push fill main": (1, 24, 1, 24), "burst main": (2, 6000, 1, 5000)}
    result = brklab.check_profile(path, against=trace)
    assert kind in result.format
    assert result.findings == ()


def test_pprof_names_functions_and_has_the_totals_of_the_trace(
    traced, tmp_path, target, pprof, pprof_totals
):
    heap, cpu = tmp_path / "heap", tmp_path / "cpu"
    _, trace = traced(TREE, targets=[target], heap_profile=heap, cpu_profile=cpu, cpu_period=100)
    events = list(read_trace(trace))
    sizes = [e.wanted for e in events if isinstance(e, Call) and e.result]
    assert list(pprof_totals(heap).values()) == [len(sizes), sum(sizes), 2, 124]
    samples = sum(e.count for e in events if isinstance(e, Samples))
    assert pprof_totals(cpu) == {"samples": samples, "instructions": 100 * samples}
    assert "push (inline)" in pprof(heap, "-top")
    assert "middle" in pprof(cpu, "-top")


def test_an_arenas_calls_are_profiled(traced, tmp_path):
    traced("arena-freelist", heap_profile=tmp_path / "heap")
    assert by_stack(tmp_path / "heap")["new_trace_buffer main"] == (4, 4 << 16, 1, 1 << 16)


def test_counters_pass_32_bits_and_part_of_a_block_can_be_freed(new_story):
    story, recorder = new_story("go"), HeapRecorder()
    for _ in range(5):
        story.call("reserve", ["grow"], 1 << 20, size=1 << 30)
        story.free(1 << 20, 1 << 30)
    story.call("reserve", ["grow"], 0, size=1 << 30)
    story.call("reserve", ["trim"], 1 << 20, size=4 << 12)
    for page in 1, 0:
        story.free((1 << 20) + (page << 12), 1 << 12)
    for event in story.events:
        recorder.observe(event)
    samples = recorder.profile((), at_peak=False, by_size=True).samples
    assert [s.values for s in samples] == [(5, 5 << 30, 0, 0), (1, 4 << 12, 1, 2 << 12)]


def by_thread(path):
    counts = Counter()
    for sample in read_profile(parse(load(path))).samples:
        counts[sample.labels[0].value] += sample.values[0]
    return counts


@pytest.mark.sampled(2)
@pytest.mark.parametrize("cpus", [1, 2])
def test_samples_follow_the_work_and_a_sleeper_gets_none(traced, tmp_path, target, cpus):
    traced("profiler-tick-first", targets=[target], cpus=cpus, cpu_profile=tmp_path / "cpu")
    threads = by_thread(tmp_path / "cpu")
    assert threads["proc-101"] / threads["proc-102"] == pytest.approx(3, rel=0.02)
    assert not any("wait_all" in stack for stack in by_stack(tmp_path / "cpu"))


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["386", "arm"])
def test_a_go_program(traced, tmp_path, pprof, arch):
    program, heap, cpu = tmp_path / "work", tmp_path / "go.heap", tmp_path / "cpu"
    variables = os.environ | {"GOOS": "plan9", "GOARCH": arch, "GOARM": "5"}
    build = [oldest_go(), "build", "-o", program, PROFILED / "work.go"]
    subprocess.run(build, env=variables, check=True, timeout=600)
    before = without_samples(traced(program)[1])
    _, trace = traced(program, heap_profile=heap, cpu_profile=cpu)
    assert without_samples(trace) == before
    (_, heavy), (_, light) = by_thread(cpu).most_common(2)
    assert heavy / light == pytest.approx(3, rel=0.02)
    assert "main.heavy" in pprof(cpu, "-top")
    assert "\tmain.hoard\t" in heap.read_text()
    for profile in heap, cpu:
        assert brklab.check_profile(profile, against=trace).findings == ()


@pytest.mark.parametrize(
    ("action", "ending"),
    [
        ("return", "many"),
        ("sleep", "many"),
        ("off", "one"),
        ("mask", "none"),
        ("no handler", "none"),
        ("crash", "crash"),
        ("loop", "hang"),
        ("default", "the program ended with status 'sys: tick'"),
    ],
)
def test_a_tick_handler_can_do_anything(capsys, target, action, ending):
    [run] = brklab.run(PROFILED / "ticks.c", [action], targets=[target], budget=10**6).runs
    said = capsys.readouterr().out.strip()
    assert (run.findings[0].check if run.findings else run.failure or said) == ending


@pytest.mark.slow
def test_a_profile_is_of_one_target(cli):
    done = cli("run", "--heap-profile", "p", "--cpu-profile", "c", "--cpu-period", "1K", TREE)
    assert done.returncode == 0
    for words in "wrote p: 4 blocks", "every 1,000 instr", "armv5 was not run", "PASSED on 386;":
        assert words in done.stderr
    assert cli("run", "--heap-profile", "p", "--json", "p", TREE).returncode == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"heap_profile": "p", "targets": ["386", "armv5"]}, "only one --target"),
        ({"heap_profile": "p", "cpu_profile": "p"}, "same name"),
        ({"heap_profile": "app.c"}, "is an input"),
        ({"cpu_profile": "missing/p"}, "cannot write"),
        ({"heap_at": "peak"}, "need a file"),
        ({"cpu_period": 100}, "needs a file"),
        ({"cpu_profile": "p", "cpu_period": 0}, "must be from 1"),
    ],
)
def test_a_bad_request_is_refused(saved, tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(brklab.BrklabError, match=words):
        brklab.run(saved(TREE.read_text(), "app.c"), **options)
    assert [path.name for path in tmp_path.iterdir()] == ["app.c"]


@pytest.mark.parametrize("linux", [False, True])
def test_aligned_blocks_are_traced(traced, tmp_path, linux):
    source = PROFILED / "aligned.c"
    traced(glibc_elf((source,)) if linux else source, heap_profile=tmp_path / "heap")
    assert by_stack(tmp_path / "heap")["main"] == ((3, 174, 0, 0) if linux else (2, 74, 0, 0))
