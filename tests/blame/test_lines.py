"""The line that a finding names."""

import pytest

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
