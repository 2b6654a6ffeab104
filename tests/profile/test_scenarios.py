"""The bundled guests that profile themselves, faulty and fixed."""

from pathlib import Path

import pytest

from brklab import check_profile
from brklab._profile.parse import load, parse
from brklab._profile.reader import read_profile

STALE, COLLECTION, WRAP = "stale-entry", "last-collection", "wrapped-count"
BOTH_MISSED = ["missed-free", "missed-alloc"]
# The guest and its argument; its header and second record; and the errors that the trace shows.
HEAPS = [
    (f"{STALE}-fixed", "", "4: 4288 [7: 5504]", "3: 192 [4: 256]", []),
    (STALE, "", "4: 3328 [6: 4480]", "3: -768 [4: 256]", BOTH_MISSED),
    (STALE, "256", "4: 4096 [6: 4480]", "3: 0 [4: 256]", BOTH_MISSED),
    (STALE, "96", "4: 4256 [6: 4480]", "3: 160 [4: 256]", BOTH_MISSED),
    (STALE, "8192", "4: -3840 [6: 4480]", "3: -7936 [4: 256]", BOTH_MISSED),
    ("missed-free", "", "5: 4352 [5: 4352]", "4: 256 [4: 256]", ["missed-free"]),
    (f"{COLLECTION}-fixed", "", "257: 73728 [1025: 98304]", "256: 8192 [1024: 32768]", []),
    (COLLECTION, "", "1: 65536 [1: 65536]", "0: 0 [0: 0]", ["stale-snapshot"]),
    (COLLECTION, "32768", "257: 40960 [1025: 65536]", "256: 8192 [1024: 32768]", []),
    ("part-stale", "", "129: 53248 [513: 65536]", "128: 4096 [512: 16384]", ["stale-snapshot"]),
    (f"{WRAP}-fixed", "", "10: 320 [2147484000: 44719488000]", "10: 320 [647484000: 2071", []),
    (WRAP, "", "10: 320 [-2147483296: 44719488000]", "10: 320 [647484000: 20719488000]", []),
    (WRAP, "2200000000", "10: 320 [-1447483296: 55919488000]", "10: 320 [647484000: 2071", []),
]


def errors(result):
    return [finding for finding in result.findings if finding.level == "error"]


@pytest.mark.sampled(7)
@pytest.mark.parametrize(("guest", "argument", "header", "record", "checks"), HEAPS)
def test_heap_profilers(traced, target, guest, argument, header, record, checks):
    own, trace = traced(f"profiler-{guest}", *argument.split(), targets=[target])
    lines = own.read_text().splitlines()
    assert lines[0].startswith(f"heap profile: {header} @ ")
    assert lines[2].startswith(record)
    alone, compared = check_profile(own), check_profile(own, against=trace)
    assert [f.check for f in errors(compared) if f not in alone.findings] == checks
    assert alone.ok == (guest not in (STALE, WRAP) or argument == "96")


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("guest", "call", "statement"),
    [("missed-free", 6, "free(block);"), ("part-stale", 898, "void *block = malloc(size);")],
)
def test_the_first_missed_call_is_named_with_its_line(traced, target, guest, call, statement):
    own, trace = traced(f"profiler-{guest}", targets=[target])
    [finding] = check_profile(own, against=trace).findings
    file, _, line = finding.source.rpartition(":")
    assert Path(file).read_text().splitlines()[int(line) - 1].strip() == statement
    assert (finding.call, finding.line) == (call, 3)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("cpu", ["386", "armv5", "cortex-m"])
@pytest.mark.parametrize(
    ("guest", "samples", "wronged"),
    [
        ("fixed", {"spin_a": 300, "spin_b": 100}, []),
        ("first", {"wait_all": 400}, [101, 102]),
        ("unmasked", {"spin_a": 400}, [102]),
    ],
)
def test_cpu_profilers(traced, cpu, guest, samples, wronged):
    own, trace = traced(f"profiler-tick-{guest}", targets=[cpu])
    profile = read_profile(parse(load(own)))
    assert {s.stack[0].lines[0].function: s.values[0] for s in profile.samples} == samples
    assert check_profile(own).findings == ()
    found = check_profile(own, against=trace).findings
    assert [(f.check, f.level, f.thread) for f in found] == [
        ("wrong-thread", "error", pid) for pid in wronged
    ]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("guest", ["fixed", "first"])
def test_the_verdict_on_ticks_holds_in_other_interleavings(traced, guest, seed):
    own, trace = traced(f"profiler-tick-{guest}", targets=["386"], seed=seed, cpus=2)
    assert check_profile(own, against=trace).ok == (guest == "fixed")


@pytest.mark.slow
def test_sampling_changes_no_tick_and_both_profiles_pass(traced, tmp_path):
    plain = traced("profiler-tick-fixed", targets=["386"])[0].read_bytes()
    own, trace = traced("profiler-tick-fixed", cpu_profile=tmp_path / "cpu", cpu_period=73)
    assert own.read_bytes() == plain
    for profile in own, tmp_path / "cpu":
        assert check_profile(profile, against=trace).findings == ()


def test_pprof_opens_a_guests_own_cpu_profile(traced, pprof):
    own, _ = traced("profiler-tick-fixed", targets=["386"])
    assert "300000 75.00%  spin_a" in pprof(own, "-top")


@pytest.mark.slow
def test_the_command_line_needs_only_a_trace(cli, saved):
    saved(cli("run", "--target", "386", "--trace", "t", "profiler-missed-free").stdout)
    assert cli("profile", "check", "in.heap").returncode == 0
    done = cli("profile", "check", "in.heap", "--against", "t")
    assert done.returncode == 1
    assert "missed call 6, free of 64 bytes" in done.stdout
    assert cli("profile", "check", "in.heap", "--against", "t", "--json", "t").returncode == 2


def test_output_from_two_targets_is_explained(traced):
    own, trace = traced("profiler-stale-entry-fixed")
    assert "give one --target" in check_profile(own, against=trace).findings[0].message
    second = own.read_text().rpartition("heap profile:")
    own.write_text("".join(second[1:]))
    result = check_profile(own, against=trace)
    assert (result.findings, result.against) == ((), "profiler-stale-entry-fixed on armv5")
