import pytest
from hypothesis import given
from hypothesis import strategies as st

from brklab._checks.rules.free_list import free_list_fault, read_free_list
from brklab._trace.blocks import Block, LiveBlocks
from brklab._words import Ranges


def fault(*blocks, last=0):
    """The verdict on a list in an arena 0x1000-0x10000, whose page at 0x8000 is live."""
    words, live = {}, LiveBlocks()
    for (start, size), following in zip(blocks, [*(b[0] for b in blocks[1:]), last], strict=True):
        words |= {start: following, start + 4: size}
    live.add(Block("a", 0x8000, 0x1000, None, placed=True))
    found = free_list_fault(read_free_list(blocks[0][0], words.get), 0x1000, 0x10000, live)
    return found and found[0]


def test_a_sound_list_may_touch_live_blocks_and_the_cursor():
    assert fault((0x1000, 0x1000), (0x3000, 0x5000), (0x9000, 0x7000)) is None


@pytest.mark.parametrize(
    ("blocks", "last", "message"),
    [
        ([(0x3000, 0x1000), (0x1000, 0x1000)], 0, "out of order"),
        ([(0x3000, 0x1000)], 0x3000, "out of order"),
        ([(0x1000, 0x3000), (0x3000, 0x1000)], 0, "overlaps the next"),
        ([(0x1000, 0x2000), (0x3000, 0x1000)], 0, "not merged"),
        ([(0x1000, 100)], 0, "whole number of pages"),
        ([(0x1008, 0x1000)], 0, "whole number of pages"),
        ([(0x1000, 0)], 0, "whole number of pages"),
        ([(0x7000, 0x2000)], 0, "0x8000, which is still in use"),
        ([(0xF000, 0x2000)], 0, "outside the arena"),
        ([(0x1000, 0x1000)], 0x70000, "no memory"),
    ],
)
def test_each_fault_is_named(blocks, last, message):
    assert message in fault(*blocks, last=last)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 20), st.integers(0, 20))))
def test_ranges_behave_as_a_set(changes):
    ranges, members = Ranges(), set()
    for adding, start, end in changes:
        (ranges.add if adding else ranges.remove)(start, end)
        (members.update if adding else members.difference_update)(range(start, end))
        assert [n for low, high in ranges for n in range(low, high)] == sorted(members)
        assert all(high not in members for _, high in ranges)
