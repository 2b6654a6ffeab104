"""Every call leaves its locks as it found them."""

import pytest

import brklab
from support.paths import GUESTS
from support.replays import blamed_line, checks, replay

TWO_CALLERS = GUESTS / "two_callers.c"
FILLS_THE_HEAP = "alloc(16K); alloc(16K); alloc(16K)"
TAKES_TWICE = """
#include <stddef.h>
int take(void), give(void);
void *malloc(size_t size)
{
    static _Alignas(8) char block[64];
    int taken = take() + take();
    give(), give();
    return taken == 2 && size <= 64 ? block : NULL;
}
"""


@pytest.mark.sampled(2)
@pytest.mark.parametrize("target", ["386", "armv5", "cortex-m"])
@pytest.mark.parametrize(
    ("guest", "left"), [("lock-kept", "a lock still held"), ("mask-kept", "interrupts masked")]
)
def test_a_failure_path_that_keeps_the_lock_is_blamed(guest, left, target):
    run = replay(guest, FILLS_THE_HEAP, target)
    assert checks(run) == ["lock-balance"]
    assert f"malloc returned with {left}" in run.findings[0].message
    assert blamed_line(run, "lock-balance").startswith("if (")


def test_a_plain_mutex_cannot_be_taken_twice(target):
    [finding] = replay(TWO_CALLERS, "alloc(8)", target, define=["NESTS"]).findings
    assert (finding.check, "already held" in finding.message) == ("lock-balance", True)


def test_a_search_also_frees_null():
    options = {"targets": ["386"], "cases": 0, "jobs": 1, "only": ["lock-balance"]}
    [finding] = brklab.fuzz(TWO_CALLERS, define=["UNLOCKS_FOR_NULL"], **options).findings
    assert (finding.steps, "not held" in finding.message) == (("free(NULL)",), True)


@pytest.mark.parametrize(
    ("kind", "found"),
    [("recursive", []), ("critical", []), ("mask", []), ("Mutex", ["lock-balance"])],
)
def test_an_adapter_says_whether_its_lock_nests(write, kind, found):
    write("twice.c", TAKES_TWICE)
    keys = f'sources = "twice.c"\nlock = "take = 1"\nunlock = "give"\nlock_kind = "{kind}"'
    run = replay(write("twice.toml", keys), "alloc(8)")
    assert checks(run) == found
    assert found or run.succeeded == 1


def test_a_pass_lists_the_check_only_where_a_lock_is_taken():
    assert "lock-balance" in replay("lock-base", "alloc(8)").checks
    assert "lock-balance" not in replay("heap-base", "alloc(8)").checks
