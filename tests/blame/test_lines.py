"""The line that a finding names."""

import pytest

from brklab._loader.spec import locate
from brklab._report.finding import finding_text
from support.replays import blamed_line, collection, replay


@pytest.mark.parametrize(
    ("guest", "source"),
    [
        ("arena-highest-hole", "void retreat("),
        ("arena-unchecked-brk", "brk_("),
        ("arena-brk-assert", "assert(result == 0)"),
        ("arena-empty-rest", "*rest ="),
        ("arena-extra-page", "memset(block, 0, n)"),
        ("heap-greedy-trim", "sbrk(-(chunk->size + HEADER))"),
        ("heap-long-copy", "memmove(moved, block, n)"),
        ("heap-header-wrap", "round_up("),
    ],
)
def test_the_line_to_blame(guest, source, target):
    planted = next(row for row in collection() if row.guest == guest)
    assert source in blamed_line(replay(guest, planted.script, target), planted.check)


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    ("old", "new", "script", "check"),
    [
        (
            "below->size += block->size;",
            "below->size -= block->size;",
            "a = alloc(1); b = alloc(9); c = alloc(1); free(a); free(b); d = alloc(100)",
            "overlap",
        ),
        (
            "(*link)->size >= size - block->size",
            "(*link)->size < size - block->size",
            "a = alloc(1); b = alloc(1); c = alloc(1); free(b); d = realloc(a, 33)",
            "overlap",
        ),
    ],
)
def test_a_slip_is_blamed_where_it_is_and_not_where_it_shows(
    write, old, new, script, check, target
):
    source = locate("heap-firstfit").read_text().replace(old, new)
    run = replay(write("slip.c", source), script, target)
    [finding] = run.findings
    assert finding.check == check and "the case passes if" in finding._evidence.label
    assert abs(finding.line - source[: source.index(new)].count("\n") - 1) <= 3


def test_a_store_in_an_earlier_call_is_blamed_as_a_guess(target):
    planted = next(row for row in collection() if row.guest == "heap-dropped-holes")
    run = replay(planted.guest, planted.script, target)
    assert blamed_line(run, "lost-memory") == "holes = hole->next;"
    assert "the line is a guess" in finding_text([(target, run.findings[0])])


def test_a_store_that_was_seen_is_no_guess(target):
    [finding] = replay("heap-end-marker", "alloc(1)", target).findings
    assert "guess" not in finding_text([(target, finding)])
