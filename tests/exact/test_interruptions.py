"""Replaying a call that another caller interrupts."""

import pytest

import brklab
from brklab._trace.events import Call, Clash, Flagged, Interruption
from support.paths import BUNDLED
from support.replays import checks, only, replay, traced

GUEST = "lock-early-unlock"
SCRIPT = "a = alloc(1); free(a); b = alloc(1); interrupted {} by c = alloc(1)"
LINES = (BUNDLED / f"faults/{GUEST}.c").read_text().splitlines()
FAULT = next(number for number, line in enumerate(LINES, 1) if "the fault" in line)


@pytest.mark.parametrize("place", ["anywhere", f"at {GUEST}.c:{FAULT}", "at take"])
def test_a_place_is_a_line_a_function_or_anywhere(place, target):
    run = replay(GUEST, SCRIPT.format(place), target)
    [finding] = run.findings
    assert (finding.check, finding.line) == ("race", FAULT)
    assert finding.steps[-1] == f"interrupted at {GUEST}.c:{FAULT} by c = alloc(1)"
    assert not any("other point" in note for note in run.notes)


def test_a_place_that_has_moved_stands_for_every_point():
    run = replay(GUEST, SCRIPT.format("at old.c:1"))
    assert checks(run) == ["race"]
    assert any("old.c:1 cannot come" in note for note in run.notes)


def test_a_caller_that_meets_the_lock_waits(target):
    run = replay("lock-base", SCRIPT.format("anywhere"), target)
    assert (run.findings, run.succeeded) == ((), 3)
    assert run.interleavings > 1


def test_calls_that_fail_in_any_order_are_no_race():
    run = replay("heap-header-wrap", "a = alloc(1); interrupted by b = alloc(0xffffffff)")
    assert checks(run) == ["size-wrap"]


def test_a_trace_holds_the_race_and_replays_it(tmp_path):
    run, events = traced(GUEST, SCRIPT.format("anywhere"))
    [interruption], [clash] = only(events, Interruption), only(events, Clash)
    assert (interruption.place, clash.step) == (f"{GUEST}.c:{FAULT}", interruption.call.step)
    assert clash.name.startswith("lists")
    assert [call.name for call in only(events, Call)] == ["a", "a", "c", "b"]
    assert [event.check for event in only(events, Flagged)] == ["race"]

    replay(GUEST, SCRIPT.format("anywhere"), trace=tmp_path / "race.jsonl")
    [again] = brklab.replay(GUEST, tmp_path / "race.jsonl", targets=["386"]).findings
    assert again.steps == run.findings[0].steps


def test_the_report_shows_both_callers_and_the_word(cli, write):
    done = cli("replay", GUEST, write("race.calls", SCRIPT.format("anywhere")), "--target", "386")
    assert done.returncode == 1
    for part in "error[race]", "lists[", f"{GUEST}.c:{FAULT}", "lock-base.h:", "second caller":
        assert part in done.stdout
