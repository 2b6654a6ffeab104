import re

import pytest

import brklab
from brklab._errors import BrklabError
from brklab._trace.events import Call
from support.paths import GUESTS, MISBEHAVING
from support.replays import blamed_line, checks, only, replay, traced

BARE = GUESTS / "bare.c"
DEATHS = {
    "endless loop": (1, "hang", "still running after", "spins++"),
    "wild store": (2, "crash", "write .*0x7eadb", "0x7eadbee0"),
    "missing instruction": (3, "crash", "(cmove|rev) .* is not an instruction of", "__asm__"),
    "null pointer": (4, "crash", "through a null pointer", "*nothing"),
    "recursion": (5, "crash", "past the end of the stack", ""),
    "store to text": (6, "crash", "read-only", "sysAlloc = 0"),
    "wild jump": (7, "crash", "jump to 0x0", "nothing)()"),
}


@pytest.mark.sampled(10)
@pytest.mark.parametrize("how", ["replay", "run"])
@pytest.mark.parametrize("death", DEATHS)
def test_a_death_is_a_finding_on_its_line(death, how, target):
    size, check, message, source = DEATHS[death]
    if how == "replay":
        run = replay(MISBEHAVING, f"alloc({size})", target)
    else:
        [run] = brklab.run(MISBEHAVING, [str(size)], targets=[target], budget=3_000_000).runs
    assert checks(run) == [check]
    assert re.search(message, run.findings[0].message)
    assert source in blamed_line(run, check)


def test_an_allocator_that_exits_has_aborted():
    [finding] = replay(MISBEHAVING, "alloc(8)").findings
    assert (finding.check, "status '3'" in finding.message) == ("abort", True)


def test_the_steps_after_a_death_are_not_made():
    run, events = traced(MISBEHAVING, "alloc(2)\nalloc(4096)")
    assert [call.result for call in only(events, Call)] == [None]
    assert run.notes == ("the guest died, so the steps from line 2 were not made",)


def test_a_death_fails_the_run_even_if_its_check_is_skipped():
    run = replay(MISBEHAVING, "alloc(2)", skip=["crash"])
    assert not run.findings
    assert "died" in run.failure


@pytest.mark.slow
def test_a_guests_output_is_bounded_and_stays_text(capsys):
    replay(MISBEHAVING, "alloc(9)")
    assert capsys.readouterr().err == "\\x1b[2Jspinning\n"
    replay(MISBEHAVING, "alloc(10); repeat(3)")
    assert 1 << 19 < len(capsys.readouterr().err) < 5 << 20


@pytest.mark.parametrize(("define", "found"), [([], []), (["KEEP"], ["last-block-free"])])
def test_an_arena_needs_only_two_functions(define, found, target):
    script = "a = reserve(5000); b = alloc(1); free(b); c = alloc(1)"
    run = replay(BARE, script, target, include=[BARE.with_name("include")], define=define)
    assert (run.succeeded, checks(run)) == (3, found)


def test_a_call_that_the_guest_lacks_is_bad_input():
    with pytest.raises(brklab.BrklabError, match=r":2: .*has no realloc function"):
        replay("arena-freelist", "a = alloc(1)\nb = realloc(a, 2)")


def test_the_free_of_a_failed_allocation_is_left_out():
    run = replay("arena-freelist", "refuse_brk(); a = alloc(1); free(a); b = alloc(1)")
    assert (run.calls, run.succeeded, run.results[0], checks(run)) == (2, 1, 0, [])


def test_a_block_keeps_its_old_name_through_realloc():
    script = "limit 4K; a = alloc(8); alloc(8); b = realloc(a, 8K); c = realloc(b, 99); free(a)"
    run, events = traced("heap-base", script)
    assert run.results[2] == 0
    assert only(events, Call)[-1].pointer == run.results[3] != run.results[0]


def test_the_users_options_win_over_a_cases_settings():
    case = "segment shared; limit 8K; base 0x500000; a = alloc(8K); free(a); alloc(1); alloc(1M)"
    assert replay("arena-rounded", case).results == (0x500000, 0, 0)
    run = replay("arena-rounded", case, segment="private", brk_limit=2 << 20, brk_base=0x700000)
    assert run.results == (0x700000, 0x700000, 0x701000)


def test_a_large_block_is_still_seen_to_be_dirty(target):
    script = "a = alloc(500M); free(a); b = alloc(500M)"
    assert checks(replay("arena-rounded", script, target)) == ["not-zeroed"]


def test_the_budget_grows_with_the_block_that_is_cleared(target):
    assert not replay("arena-freelist", "a = alloc(24M); free(a)", target).findings


def test_corruption_is_seen_among_many_live_blocks():
    script = "alloc(1); repeat(300); a = alloc(1); b = alloc(1); alloc(1); free(a); alloc(1)"
    assert checks(replay("arena-empty-rest", script)) == ["corruption"]


def test_the_summary_figures():
    run = replay("arena-freelist", "base 1M; a = alloc(4K); b = alloc(4K); free(a); alloc(8K)")
    assert (run.calls, run.peak_break, run.peak_live) == (4, 16384, 12288)
    assert run.fragmentation == 0.25


@pytest.mark.parametrize("limit", ["", "limit 4K"])
def test_a_large_offset_is_a_late_start_or_an_error(limit):
    [usual] = replay("heap-base", f"{limit}; alloc(8)").results
    late = replay("heap-base", f"{limit}; offset 64M; alloc(8)")
    assert (late.findings, late.results) == ((), (usual + (64 << 20),))
    with pytest.raises(BrklabError, match="offset 4,000,000,000 starts the break past the end"):
        replay("heap-base", f"{limit}; offset 4000000000; alloc(8)")
