"""`--max-instructions`, on `replay` and the searches."""

import re
from pathlib import Path

import pytest

import brklab
from support.paths import GUESTS
from support.replays import blamed_line, checks, replay
from support.workloads import churn

CONSTANT = GUESTS / "constant_time.c"
WORK = churn(300)


def counts(guest, write, target, script):
    [run] = brklab.compare(write("work.calls", script), guest, targets=[target]).runs
    return run.instructions


def fuzz(guest, bound, target="386", **options):
    options = {"cases": 0, "jobs": 1, "only": ["too-slow"], **options}
    [run] = brklab.fuzz(guest, targets=[target], max_instructions=bound, **options).runs
    return run


def slowest(run):
    [found] = filter(None, (re.search(r"with ([\d,]+) instructions", note) for note in run.notes))
    return int(found[1].replace(",", ""))


def test_a_replay_passes_at_its_worst_count_and_fails_just_below(write, target):
    worst = max(each["max"] for each in counts("heap-array", write, target, WORK).values())
    passing = replay("heap-array", WORK, target, max_instructions=worst)
    assert not passing.findings and "too-slow" in passing.checks
    [finding] = replay("heap-array", WORK, target, max_instructions=worst - 1).findings
    assert (finding.check, f"took {worst:,} instructions" in finding.message) == ("too-slow", True)


def test_the_loop_is_blamed():
    run = replay("heap-counted-size", "max-instructions 1K; alloc(4K)")
    assert "counted" in blamed_line(run, "too-slow")


def test_the_option_wins_over_a_scripts_setting():
    assert not replay("heap-base", "max-instructions 1; alloc(8)", max_instructions=999).findings


@pytest.mark.slow
def test_a_first_fit_is_driven_to_ten_times_its_median(write, tmp_path, target):
    bound = 10 * max(each["median"] for each in counts("heap-base", write, target, WORK).values())
    run = fuzz("heap-base", bound, target, out=tmp_path)
    assert set(checks(run)) == {"too-slow"}
    for finding in run.findings:
        assert "too-slow" in checks(replay("heap-base", Path(finding.case).read_text(), target))
    [order] = tmp_path.glob("slowest-*.calls")
    assert checks(replay("heap-base", order.read_text(), target, max_instructions=slowest(run) - 1))


@pytest.mark.slow
def test_a_constant_time_heap_passes_at_its_worst_path_and_not_below(write, target):
    worst = max(each["max"] for each in counts(CONSTANT, write, target, churn(99, 5)).values())
    run = fuzz(CONSTANT, worst, target)
    assert (run.findings, run.failure, slowest(run)) == ((), "", worst)
    [run] = brklab.explore(CONSTANT, 2, targets=[target], max_instructions=worst - 1, jobs=1).runs
    assert checks(run) == ["too-slow"]


@pytest.mark.slow
def test_a_search_allows_for_clearing_and_copying_and_a_replay_does_not():
    assert not fuzz("heap-array", 3000, cases=300).findings
    assert checks(replay("heap-base", "calloc(1, 64K)", max_instructions=3000)) == ["too-slow"]


@pytest.mark.slow
def test_verify_takes_the_bound_from_a_case(write):
    case = write("slow.case", "check too-slow\nmax-instructions 30000\nalloc(64K)")
    options = {"case_files": [case], "cases": 0, "targets": ["386"], "jobs": 1}
    [run] = brklab.verify("heap-counted-size", CONSTANT, **options).runs
    assert (run.fixed, run.findings) == (("too-slow",), ())


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["fuzz", "heap-base", "--also", "too-slow"], "give --max-instructions"),
        (["fuzz", "heap-base", "--max-instructions", "0"], "at least 1"),
        (["fuzz", "heap-base", "--max-instructions", "soon"], "is not a count"),
        (["run", "--max-instructions", "9", "heap-base"], "replay those"),
    ],
)
def test_bad_usage(refusal, words, cause):
    assert cause in refusal(*words)
