import json

import pytest

import brklab
from support.paths import GUESTS

OLDER_FAULTS = {"refused-shrink", "size-wrap", "not-zeroed"}


def verify(before, after, target="386", **options):
    return brklab.verify(before, after, targets=[target], cases=0, jobs=1, **options)


def test_the_half_fix_leaves_the_last_block_fault():
    [run] = verify("arena-doubling", "arena-half-fix", "armv5").runs
    assert "last-block-free" in run.remaining
    assert run.fixed == ("live-above-break", "overlap")


def test_the_rounded_fix_mends_both_invariants_and_no_more(cli, tmp_path):
    arguments = "verify", "arena-doubling", "arena-rounded", "--target", "386", "--cases", 0
    done = cli(*arguments, "--json", "r.json", "--html", "page.html")
    assert done.returncode == 1
    [run] = json.loads((tmp_path / "r.json").read_text())["runs"]
    assert {"page-rounding", "last-block-free"} <= set(run["fixed"])
    assert (set(run["remaining"]), run["introduced"]) == (OLDER_FAULTS, [])
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["check", "386"] in rows
    assert ["page-rounding", "fixed"] in rows
    assert ["size-wrap", "remaining"] in rows
    assert (tmp_path / "page.html").stat().st_size
    assert cli(*arguments, "--only", "page-rounding,last-block-free").returncode == 0


@pytest.fixture
def case(tmp_path):
    path = tmp_path / "inner.case"
    path.write_text("a = alloc(4096)\nb = alloc(4096)\nfree(a)\n")
    return path


def test_a_sound_fix_passes(case, target):
    result = verify("arena-doubling", "arena-freelist", target, case_files=[case])
    assert result.passed
    assert result.runs[0].fixed == ("live-above-break",)


def test_faults_that_were_there_before_are_not_called_new(case):
    [run] = verify("arena-doubling", "arena-rounded", case_files=[case]).runs
    assert "size-wrap" in run.remaining
    assert "size-wrap" not in run.introduced


def test_a_fix_that_refuses_everything_fails(case):
    result = verify("arena-doubling", GUESTS / "refuses.c", case_files=[case])
    [run] = result.runs
    assert not result.passed
    assert (run.fixed, run.introduced) == ((), ("no-progress",))
    hidden = verify("arena-doubling", GUESTS / "refuses.c", case_files=[case], skip="no-progress")
    assert not hidden.passed


def test_there_must_have_been_something_to_fix(case):
    result = verify("arena-freelist", "arena-freelist", case_files=[case])
    [run] = result.runs
    assert not result.passed
    assert "has no finding" in run.failure
    assert f"{case} does not fail before the change" in run.notes
    assert run.placement_changed is False


def test_only_the_comparison_shows_a_worse_fit(target):
    [run] = verify("heap-best-fit", "heap-worse-fit", target).runs
    assert not run.findings
    assert run.placement_changed
    assert any(note.startswith("block placement changed: after `a = ") for note in run.notes)


def test_a_heap_places_blocks_as_it_does_itself():
    [run] = verify("heap-best-fit", "heap-best-fit").runs
    assert (run.placement_changed, run.findings) == (False, ())


def test_whole_programs_are_run_and_compared():
    result = brklab.verify("arena-doubling", "arena-freelist", arguments=[], targets=["386"])
    assert result.passed
    assert "live-above-break" in result.runs[0].fixed
