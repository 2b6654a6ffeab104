"""Faults that need a crowd, a long life, dirty memory, an odd pool or a full heap."""

from pathlib import Path

import pytest

import brklab
from support.paths import GUESTS
from support.replays import blamed_line, checks, replay
from support.reproducers import status

GUEST = GUESTS / "far_states.toml"


def search(fault, **options):
    define = [f"FAULT={fault}"]
    return brklab.fuzz(GUEST, define=define, targets=["armv5"], cases=0, jobs=1, **options).runs[0]


@pytest.mark.slow
def test_the_sound_twin_passes():
    run = search("NONE")
    assert (run.findings, run.failure) == ((), "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "check", "in_case"),
    [
        ("UNCLEARED_HEAD", "crash", "memory dirty\n"),
        ("ODD_START", "out-of-bounds", "\noffset "),
        ("MARKER_AFTER", "stray-write", "\n\na = alloc(1)\n"),
        ("FULL_WALK", "crash", "\na = alloc(1)\nrepeat("),
        ("NARROW_INDEX", "overlap", "\nrepeat(2048)\nfree(a)\n"),
        ("ROOMY", "corruption", "\n\na = alloc(1)\nb = alloc(1)\n"),
    ],
)
def test_it_is_found_saved_and_shown_by_a_program(fault, check, in_case, tmp_path):
    run = search(fault, out=tmp_path, only=[check, "statistics"], reproducer=tmp_path)
    case = Path(run.findings[0].case).read_text()
    assert in_case in case
    assert check in checks(replay(GUEST, case, "armv5", define=[f"FAULT={fault}"]))
    program, source = next(tmp_path.glob(f"{check}-*.c")), GUEST.with_suffix(".c")
    if fault != "FULL_WALK":  # qemu-user may map page 0
        assert status(program, source, f"-DFAULT={fault}") != 0
    assert status(program, source, "-DFAULT=NONE") == 0


@pytest.mark.slow
def test_a_counter_of_16_bits_wraps():
    [finding] = search("WRAPPED_STAMP", only=["overlap"]).findings
    assert len(finding.steps) < 12 and "repeat(32766)" in finding.steps


def test_the_read_of_memory_that_was_never_set_up_is_blamed():
    run = replay(GUEST, "memory dirty; alloc(1)", define=["FAULT=UNCLEARED_HEAD"])
    assert blamed_line(run, "crash").endswith("/* head */")


def test_a_pool_starts_on_a_page_unless_the_adapter_allows_less(write):
    text = GUEST.read_text().replace("far_states.c", str(GUEST.with_suffix(".c")))

    def first_block(adapter):
        return replay(write("a.toml", adapter), "offset 9; alloc(1)", define=["FAULT=NONE"]).results

    assert first_block(text)[0] % 4096 == 16 + 24
    assert first_block(text.replace("pool_alignment = 1", ""))[0] % 4096 == 24
    with pytest.raises(brklab.BrklabError, match=r"pool_alignment.*not a power of two"):
        first_block(text.replace("= 1", "= 3"))
