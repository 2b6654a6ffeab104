from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from brklab._trace import placed
from brklab._trace.placed import Placed

ADDRESSES = st.integers(0, 120)


@given(st.lists(st.tuples(ADDRESSES, st.integers(0, 6)), min_size=30, max_size=150), ADDRESSES)
def test_rows_act_as_one_sorted_list(changes, address):
    """A size of 0 removes the lowest block at or above the address."""
    usual, placed._LONGEST_ROW = placed._LONGEST_ROW, 4
    rows, plain = Placed(), []
    try:
        for start, size in changes:
            if size:
                block = SimpleNamespace(start=start, size=size)
                is_clear = all(b.start + b.size <= start or start + size <= b.start for b in plain)
                assert rows.add(block) == is_clear
                plain = sorted(plain + [block] * is_clear, key=lambda each: each.start)
            elif block := next((each for each in plain if each.start >= start), None):
                rows.remove(block)
                plain.remove(block)
    finally:
        placed._LONGEST_ROW = usual
    assert (list(rows), len(rows)) == (plain, len(plain))
    assert list(rows.starting_from(address)) == [b for b in plain if b.start >= address]
    assert rows.starting_below(address, 5) == [b for b in plain if b.start < address][-5:]
