"""Every check has a guest that trips it, and the same calls pass on a sound guest."""

import pytest

import brklab
from brklab._checks.catalog import CHECKS
from support.go_faults import FAULTS as GO_FAULTS
from support.paths import BUNDLED, GUESTS
from support.replays import blamed_line, checks, collection, replay

FAULTY = [planted for planted in collection() if planted.check]
BAD_FREES = GUESTS / "bad_frees.c"


def test_the_table_has_every_guest_and_every_check_on_driven_calls():
    assert {row.guest for row in collection()} == {c.stem for c in BUNDLED.glob("faults/*.c")}
    in_go = {check for check, _ in GO_FAULTS.values()}
    assert {row.check for row in FAULTY} | in_go == {
        n for n, c in CHECKS.items() if not c.traced_only
    }


@pytest.mark.sampled(15)
@pytest.mark.parametrize("planted", FAULTY, ids=str)
def test_a_fault_trips_its_check_and_its_base_does_not(planted):
    run = replay(planted.guest, planted.script, planted.target)
    assert (planted.check, planted.steps) in [(f.check, len(f.steps)) for f in run.findings]
    base = planted.guest.partition("-")[0] + "-base"
    assert not replay(base, planted.script, planted.target).findings


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    ("guest", "script", "check"),
    [
        ("heap-short-count", "limit 64K; alloc(8M)", "size-wrap"),
        ("heap-header-wrap", "alloc(0xffffffff)", "size-wrap"),
        ("heap-realloc-wrap", "p = alloc(100); realloc(p, 3G)", "size-wrap"),
        ("heap-realloc-frees", "p = alloc(100); alloc(8); realloc(p, 8000); alloc(100)", "overlap"),
        ("heap-long-copy", "p = alloc(16); alloc(16); realloc(p, 4000)", "over-read"),
        ("heap-negative-increment", "alloc(8K); alloc(0xfffff000)", "size-wrap"),
    ],
)
def test_calls_like_those_in_real_reports(guest, script, check, target):
    assert checks(replay(guest, script, target)) == [check]


def test_only_arm_minds_a_misaligned_access():
    assert not replay("heap-odd-guard", "alloc(1)", "386").findings
    assert not replay("heap-odd-guard", "alloc(4)", "armv5").findings


def test_a_worse_hole_is_no_finding(target):
    script = (
        "a = alloc(64); alloc(1); b = alloc(96); alloc(1); free(a); free(b); alloc(72); alloc(8)"
    )
    best, worse = (replay(f"heap-{fit}-fit", script, target) for fit in ("best", "worse"))
    assert not best.findings and not worse.findings
    assert best.results[-1] > best.results[2]
    assert worse.results[-1] == worse.results[0]


def test_a_fault_is_reported_once_and_the_run_goes_on():
    run = replay("arena-half-fix", "a = alloc(1); free(a); repeat(9); alloc(0xffffffff)")
    assert checks(run) == ["page-rounding", "last-block-free", "size-wrap"]


def test_what_follows_from_a_wrapped_size_is_not_reported_again():
    script = "a = alloc(8K); b = alloc(0xfffff000); c = alloc(4K); free(a); d = alloc(1)"
    assert checks(replay("arena-rounded", script)) == ["size-wrap"]
    assert not replay("arena-rounded", script, skip=["size-wrap"]).findings


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        ("twice", "is freed twice"),
        ("inside", "is 8 bytes inside a"),
        ("never", "was never allocated"),
        ("size", "has 5,000 bytes, but is freed as 100"),
    ],
)
def test_a_bad_free_is_the_programs_fault(misuse, message, target):
    [run] = brklab.run(BAD_FREES, [misuse], targets=[target]).runs
    assert checks(run) == ["bad-free"]
    assert message in run.findings[0].message
    assert blamed_line(run, "bad-free").endswith(f"/* {misuse} */")


def test_a_free_with_the_rounded_size_is_good():
    assert brklab.run(BAD_FREES, ["rounded"]).passed
