import pytest

import brklab
from brklab._trace.events import Brk
from support.paths import GUESTS
from support.replays import blamed_line, checks, only, traced

IN_USE = "device or object already in use"


def test_growth_is_zero_a_shrink_releases_and_above_the_break_faults(target):
    [run] = brklab.run(GUESTS / "break_probe.c", targets=[target]).runs
    assert checks(run) == ["crash"]
    assert "above the break" in run.findings[0].message
    assert blamed_line(run, "crash") == "return second[0];"


@pytest.mark.parametrize(
    ("segment", "moves"),
    [
        ("private", [(0x20000000, ""), (0x10000000, ""), (0x15000000, "")]),
        ("shared", [(0x20000000, ""), (0x20000000, IN_USE), (0x20000000, IN_USE)]),
    ],
)
def test_only_a_private_segment_shrinks(target, segment, moves):
    script = "brk(0x20000000); brk(0x10000000); brk(0x15000000)"
    run, events = traced("arena-freelist", script, target, segment=segment)
    assert [(brk.new, brk.error) for brk in only(events, Brk)] == moves
    assert not run.findings


@pytest.mark.parametrize(
    ("cpu", "error"), [("386", "virtual memory allocation failed"), ("armv5", "segments overlap")]
)
def test_386_meets_the_size_cap_and_arm_meets_the_stack(cpu, error):
    _, events = traced("arena-freelist", "brk(1985M)", cpu)
    assert [brk.error for brk in only(events, Brk)] == [error]
