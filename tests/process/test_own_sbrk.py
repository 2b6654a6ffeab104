"""The sbrk contract, and heaps that run over the guest's own sbrk."""

import random

import pytest

from brklab._checks.rules.sbrk import FAILURE, SbrkRule
from brklab._trace.events import Brk
from support.paths import FIRMWARE
from support.replays import checks, only, replay, traced
from support.toolchains import arm_elf

SOURCE = FIRMWARE / "sbrks.c"
SOUND = [
    "BELOW_STACK", "BETWEEN_SYMBOLS", "CONSTANT=0x3000", "CONSTANT=0x4000000", "ELSEWHERE",
    "STACK_POINTER", "ROUNDING", "ARRAY", "CLEARING", "CONSTRUCTED",
]  # fmt: skip


def increments():
    """Growth of every magnitude, to the last byte that is granted, mixed with shrinks."""
    dice = random.Random(4)
    sizes = [dice.choice((1, 1, -1)) * dice.getrandbits(dice.randrange(32)) for _ in range(150)]
    sizes += [1 << power for power in reversed(range(31))]
    return "\n".join(f"sbrk({size})" for size in [0, 100, -100, *sizes, -4096, 0])


@pytest.mark.sampled(4)
@pytest.mark.parametrize("style", SOUND)
def test_a_sound_sbrk_passes(style, target):
    run = replay(SOURCE, increments(), target, define=[style])
    assert checks(run) == []
    granted = [result for result in run.results if result != FAILURE]
    assert len(set(granted)) > 20
    assert FAILURE in run.results


@pytest.mark.parametrize("style", ["BETWEEN_SYMBOLS", "STACK_POINTER", "ARRAY"])
def test_the_limit_and_refusals_apply_to_a_sound_sbrk(style):
    script = "sbrk(4097); refuse_brk(); sbrk(1); sbrk(4096); sbrk(1)"
    run = replay(SOURCE, script, define=[style], brk_limit=4096)
    assert checks(run) == []
    assert [result != FAILURE for result in run.results] == [False, False, True, False]


@pytest.mark.parametrize(
    ("style", "script", "words"),
    [
        ("NO_LIMIT", "sbrk(17M)", "1,048,576 bytes past the end"),
        ("LATE_CHECK", "sbrk(16M); sbrk(8)", "8 bytes past the end"),
        ("ONE_OVER", "sbrk(16M); sbrk(1)", "past the end"),
        ("NULL_AT_STACK", "sbrk(32M)", "returned NULL"),
        ("DEAF_TO_SHRINKS", "sbrk(4096); sbrk(-4096)", r"after sbrk(-4096)"),
        ("ROUNDS_DOWN", "sbrk(13); sbrk(8)", "after sbrk(13)"),
        ("MOVES_ON_FAILURE", "sbrk(1M); sbrk(0)", "after sbrk(1048576) failed"),
    ],
)
def test_a_faulty_sbrk_is_found(style, script, words, target):
    [finding] = replay(SOURCE, script, target, define=[f"FAULTY_{style}"]).findings
    assert (finding.check, finding.function) == ("sbrk-contract", "_sbrk")
    assert words in finding.message
    assert len(finding.steps) == script.count("sbrk")


def test_the_limit_is_the_ram_of_an_sbrk_that_has_none():
    options = {"define": ["FAULTY_NO_LIMIT"]}
    assert checks(replay(SOURCE, "sbrk(65K)", **options)) == []
    assert checks(replay(SOURCE, "sbrk(65K)", brk_limit=64 << 10, **options)) == ["sbrk-contract"]


def test_the_limit_raises_the_ram_of_c_source():
    run = replay(SOURCE, "sbrk(40M); sbrk(40M)", define=["BELOW_STACK"], brk_limit=64 << 20)
    assert ([result != FAILURE for result in run.results], checks(run)) == ([True, False], [])


@pytest.mark.parametrize("segment", ["private", "shared"])
def test_the_runtimes_sbrk_is_sound(segment, target):
    script = "a = alloc(100K); free(a); refuse_brk(); b = alloc(200K); " + increments()
    run = replay("heap-base", script, target, sbrk="own", segment=segment, brk_limit=1 << 20)
    assert checks(run) == []
    assert run.results[0]


@pytest.mark.parametrize("style", ["BELOW_STACK", "STACK_POINTER", "ROUNDING"])
def test_newlib_runs_over_a_vendors_sbrk(style):
    path = arm_elf("newlib", "cortex-m3", ("idle.c", "sbrks.c"), board=True, flags=(f"-D{style}",))
    script = "a = alloc(200K); b = alloc(1M); free(a); c = alloc(10)"
    run, events = traced(path, script, "cortex-m", sbrk="own")
    assert ([bool(result) for result in run.results], checks(run)) == ([True, False, True], [])
    moves = only(events, Brk)
    assert [brk.step for brk in moves if brk.error] == [2]
    # newlib gives nothing back once the break is not exactly where it put it.
    assert [brk.step for brk in moves if brk.new < brk.old] == [3] * (style != "ROUNDING")
    assert max(brk.new for brk in moves) >= run.results[0] + (200 << 10)


def test_the_rule_allows_rounding_and_no_more():
    memory = range(0x1000, 0x2000)
    for answer, sound in (0x1004, False), (0x1005, True), (0x100C, True), (0x100D, False):
        rule = SbrkRule(0x1000, grain=8)
        assert rule.judge(5, 0x1000, memory) == ""
        assert (rule.judge(0, answer, memory) == "") == sound


def test_the_rule_excuses_a_shrink_that_the_kernel_refused():
    rule, memory = SbrkRule(None, grain=1), range(0x1000, 0x2000)
    assert rule.judge(64, 0x1000, memory) == ""
    assert rule.judge(-64, FAILURE, memory, excused=True) == ""
    assert rule.judge(-65, FAILURE, memory) == ""
    assert "gives back only" in rule.judge(-64, FAILURE, memory)
    assert "below the heap's start" in rule.judge(-65, 0x1040, memory)
