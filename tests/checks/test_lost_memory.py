"""Freed memory must come back, in whatever way a heap's design keeps it."""

import pytest

import brklab
from support.paths import BUNDLED, GUESTS
from support.replays import checks, replay

ODD_HEAPS = GUESTS / "odd_heaps.c"
DESIGNS = ["CACHED", "SLABS", "CHUNKED", "BUDDY", "RING", "RESET", "SHUFFLED", "STACK", "TOP_APART"]
UNMERGED = "a = alloc(17); free(a); b = alloc(1); c = alloc(1); free(c); free(b)"


def search(design, *more, **options):
    define = [f"DESIGN={design}", *more]
    [run] = brklab.fuzz(
        ODD_HEAPS, define=define, targets=["386"], cases=2048, jobs=1, **options
    ).runs
    return run


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_an_odd_design_passes(design):
    run = search(design)
    assert (run.findings, run.failure) == ((), "")
    assert "lost-memory" in run.checks


@pytest.mark.slow
@pytest.mark.parametrize("design", [each for each in DESIGNS if each != "SHUFFLED"])
def test_its_twin_that_forgets_some_sizes_fails(design):
    assert checks(search(design, "LEAK=1", only=["lost-memory"])) == ["lost-memory"]


def test_a_heap_that_never_frees_passes_unless_the_user_objects():
    run = search("NEVER_FREES")
    assert (run.findings, run.failure) == ((), "")
    assert any("free is empty" in note for note in run.notes)
    script, define = "a = alloc(64); free(a); repeat(600)", ["DESIGN=NEVER_FREES"]
    assert checks(replay(ODD_HEAPS, script, define=define)) == []
    assert checks(replay(ODD_HEAPS, script, define=define, also=["no-progress"])) == ["no-progress"]


def test_a_heap_that_is_seen_to_merge_must_always_merge(target):
    [finding] = replay("heap-one-merge", UNMERGED, target).findings
    assert "needs more memory for 17 bytes, which it served before" in finding.message


def test_an_adapter_can_take_that_promise_back(write):
    source = BUNDLED / "faults/heap-one-merge.c"
    assert not replay(write("a.toml", f'sources = "{source}"\nmerges = false'), UNMERGED).findings


def test_a_heap_with_a_live_block_is_not_judged():
    assert not replay("heap-one-merge", f"{UNMERGED}; d = alloc(1)").findings


def test_the_calls_that_ask_for_the_memory_are_no_part_of_the_run():
    run = replay("heap-base", UNMERGED)
    assert (run.calls, len(run.results), run.peak_live) == (6, 3, 17)
