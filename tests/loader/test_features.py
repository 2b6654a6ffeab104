import pytest

import brklab
from support.paths import GUESTS
from support.replays import replay

SOMETIMES = {"alignment", "live-above-break", "not-zeroed", "refused-shrink", "sbrk-contract"}


@pytest.mark.parametrize(
    ("guest", "target", "possible"),
    [
        ("arena-freelist", "386", "live-above-break not-zeroed refused-shrink"),
        ("arena-freelist", "armv5", "alignment live-above-break not-zeroed refused-shrink"),
        ("heap-base", "386", "alignment live-above-break not-zeroed"),
        (GUESTS / "array_overrun.c", "386", "alignment"),
    ],
)
def test_a_pass_lists_only_checks_that_the_guest_could_break(guest, target, possible):
    run = replay(guest, "alloc(8)", target, define=["SLACK=0"])
    assert SOMETIMES.intersection(run.checks) == set(possible.split())


def test_an_sbrk_is_checked_only_when_it_runs():
    assert "sbrk-contract" in replay("sbrk-base", "sbrk(8)").checks


def test_a_whole_program_does_not_claim_the_checks_on_contents():
    [run] = brklab.run("arena-freelist", targets=["386"]).runs
    assert "overlap" in run.checks
    assert not {"corruption", "over-read"}.intersection(run.checks)


def test_a_pass_of_no_check_says_so(cli):
    done = cli("run", "--target", "386", "--only", "corruption", "arena-freelist")
    assert "checked nothing: no chosen check can fire here" in done.stderr
