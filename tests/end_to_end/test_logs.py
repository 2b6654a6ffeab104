"""Go's "out of memory" logs, replayed on the four arenas."""

import re

import pytest

import brklab
from support.paths import LOG
from support.replays import blamed_line, checks, replay

LOGS = ["own", "trace.log", "double-start.log", "whole-suite.log"]


@pytest.fixture
def log(request):
    if request.param == "own":
        return LOG
    return request.getfixturevalue("shared") / "logs" / request.param


def logged_results(log):
    words = re.findall(r"sbrk return (\w+)", log.read_text())
    return tuple(0 if word == "nil" else int(word, 16) for word in words)


@pytest.mark.parametrize("log", LOGS, indirect=True)
def test_the_doubling_arena_gives_every_logged_address(log, target):
    run, results = replay("arena-doubling", log.read_text(), target), logged_results(log)
    assert (run.results, run.matched) == (results, len(results))
    assert run.notes[0] == f"{len(results)} of {len(results)} results match the log"
    assert blamed_line(run, "live-above-break") == "bloc -= n;"
    assert {f.function for f in run.findings if f.check == "live-above-break"} == {"sysFree"}
    assert ("refused-shrink" in checks(run)) == (0 in results)


@pytest.mark.parametrize(
    ("log", "reused"), [("own", 0x201CE000), ("trace.log", 0x30493000)], indirect=["log"]
)
def test_a_private_segment_reuses_the_wrong_memory(log, reused, target):
    run = replay("arena-doubling", log.read_text(), target, segment="private")
    assert run.results[-1] == reused
    assert "refused-shrink" not in checks(run)
    assert run.notes[0].endswith(f"gave {reused:#x} where the log has nil")


def test_the_upstream_fix_passes_the_test_with_dirty_memory(shared, target):
    run = replay("arena-rounded", (shared / "logs/trace.log").read_text(), target)
    assert (run.results[-1], checks(run)) == (0x304A3000, ["not-zeroed"])


@pytest.mark.parametrize("log", LOGS, indirect=True)
def test_the_free_list_arena_is_clean(log, target):
    run = replay("arena-freelist", log.read_text(), target)
    assert all(run.results)
    assert not run.findings


@pytest.mark.parametrize(
    ("guest", "script", "found"),
    [
        ("arena-half-fix", "a = alloc(100); free(a)", ["page-rounding", "last-block-free"]),
        ("arena-rounded", "a = alloc(100); free(a)", []),
        ("arena-rounded", "segment shared; a = alloc(8192); free(a); alloc(1)", ["refused-shrink"]),
        ("arena-rounded", "a = alloc(0xffffffff)", ["size-wrap"]),
        ("arena-rounded", "a = alloc(1); free(a); alloc(1)", ["not-zeroed"]),
    ],
)
def test_what_each_fix_leaves(guest, script, found, target):
    assert checks(replay(guest, script, target)) == found


def test_a_binary_whose_start_is_fixed_is_compared_by_offsets(tmp_path, target):
    brklab.build("arena-doubling", tmp_path / "a.elf", targets=[target])
    run = replay(tmp_path / "a.elf", LOG.read_text(), target)
    assert run.results[0] != logged_results(LOG)[0]
    assert run.notes[0].startswith("5 of 5 results match the log, as offsets")
