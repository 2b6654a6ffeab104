"""What is legal, however odd, gives no finding."""

import random

import pytest

from support.paths import GUESTS
from support.replays import checks, replay

QUIRKY = GUESTS / "quirky.c"
ODDITIES = {
    "malloc(0)": "a = alloc(0); b = alloc(0); c = alloc(8); free(a); free(b); free(NULL)",
    "realloc to 0": "a = alloc(9); b = realloc(a, 0); c = alloc(9); free(b)",
    "tiny blocks": "alloc(1); alloc(1); alloc(2); alloc(3)",
    "an odd break": "offset 5; a = alloc(100); steal(3); b = alloc(100); free(b)",
    "a refusal on the way": "refuse_brk(); a = alloc(100); b = alloc(100)",
    "a full heap": "limit 6000; alloc(100); repeat(70)",
    "no room at all": "limit 0; alloc(8)",
    "a failed realloc": "limit 4K; a = alloc(99); realloc(a, 8K); realloc(a, 4095M); alloc(99)",
    "slack is copied": "a = alloc(61); alloc(8); b = realloc(a, 4000); c = realloc(b, 3)",
    "memalign of 24": "a = memalign(24, 100); b = memalign(0, 8)",
    "realloc drops alignment": "a = memalign(256, 8); alloc(300); b = realloc(a, 999)",
    "a balanced cycle": "a = alloc(4K); b = alloc(8K); free(a); free(b); repeat(40)",
}


@pytest.mark.sampled(16)
@pytest.mark.parametrize("guest", [QUIRKY, "heap-base"], ids=["quirky", "heap-base"])
@pytest.mark.parametrize("oddity", ODDITIES)
def test_a_heaps_oddities(guest, oddity, target):
    assert not replay(guest, ODDITIES[oddity], target).findings


def test_the_arena_rules_count_for_a_heap_only_when_asked_for():
    script, rules = "a = alloc(100); free(a)", ["page-rounding", "last-block-free"]
    assert not replay("heap-base", script).findings
    assert checks(replay("heap-base", script, only=rules)) == rules
    assert checks(replay("heap-base", f"check page-rounding; {script}")) == ["page-rounding"]


def test_an_arena_may_leak_its_inner_blocks():
    script = "a = alloc(4K); b = alloc(8K); free(a); free(b); repeat(40)"
    assert not replay("arena-rounded", script, skip=["not-zeroed"]).findings


def test_an_arenas_empty_blocks_own_no_bytes():
    assert not replay("arena-rounded", "a = alloc(0); b = alloc(0); alloc(1); free(a)").findings


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    "guest", ["arena-base", "heap-base", "heap-array", "heap-best-fit", "heap-worse-fit"]
)
def test_a_sound_guest_under_random_calls(guest, target):
    rng, live, steps = random.Random(guest), [], ["limit 200K", "offset 3"]
    forms = ["alloc({})"] + ["calloc(3, {})", "memalign(64, {})"] * guest.startswith("heap")
    for number in range(300):
        size = rng.choice([0, 1, 8, 24, rng.randrange(300), rng.randrange(9000), 2**32 - 1])
        if rng.random() < 0.05:
            steps.append("refuse_brk()")
        if not live or rng.random() < 0.5:
            live.append(f"b{number}")
            steps.append(f"{live[-1]} = {rng.choice(forms).format(size)}")
        elif guest.startswith("heap") and rng.random() < 0.3:
            steps.append(f"realloc({rng.choice(live)}, {size})")
        else:
            steps.append(f"free({live.pop(rng.randrange(len(live)))})")
    run = replay(guest, "\n".join(steps), target)
    assert run.succeeded > 50
    assert not run.findings
