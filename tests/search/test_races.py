"""Which allocators are searched for races, and which of them fail."""

import pytest

import brklab
from support.paths import GUESTS
from support.replays import checks

TWO_CALLERS = GUESTS / "two_callers.c"
PORT_LOCK = 'lock = "port_lock"\nunlock = "port_unlock"'


def search(guest, *macros, target="386", **options):
    [run] = brklab.fuzz(guest, targets=[target], define=macros, cases=0, jobs=1, **options).runs
    return run


@pytest.fixture
def adapter(write):
    return lambda keys: write("heap.toml", f'sources = "{TWO_CALLERS}"\n{keys}')


@pytest.mark.sampled(2)
@pytest.mark.parametrize("guard", ["MUTEX", "PER_THREAD", "ONCE", "TRIES"])
def test_a_heap_that_locks_is_raced_and_passes(guard, target):
    run = search(TWO_CALLERS, guard, target=target)
    assert (run.findings, run.interleavings > 20) == ((), True)
    assert {"race", "lock-balance"} <= set(run.checks)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["BARE_FREE", "OTHER_LOCK", "TWO_ORDERS"])
def test_a_heap_that_locks_wrongly_fails(fault, target):
    run = search(TWO_CALLERS, fault, target=target)
    assert set(checks(run)) == {"race"}
    assert ("waits for the other" in run.findings[0].message) == (fault == "TWO_ORDERS")


@pytest.mark.slow
def test_a_heap_that_promises_nothing_is_raced_only_on_request(adapter):
    run = search(TWO_CALLERS, "NO_LOCK")
    assert (run.findings, run.interleavings, "race" in run.checks) == ((), None, False)
    assert any("--races" in note for note in run.notes)
    assert "race" in checks(search(TWO_CALLERS, "NO_LOCK", races=True))
    assert "race" in checks(search(adapter("thread_safe = true"), "NO_LOCK"))


def test_an_adapter_may_withdraw_the_promise(adapter):
    assert not search(adapter("thread_safe = false"), "BARE_FREE").findings


@pytest.mark.slow
def test_a_spin_lock_of_its_own_keeps_the_second_caller_out(target):
    assert not search(TWO_CALLERS, "SPIN", target=target, races=True).findings
    assert "race" in checks(search(TWO_CALLERS, "SPIN", "BARE_FREE", target=target, races=True))


@pytest.mark.slow
def test_basepri_is_a_lock():
    assert search(TWO_CALLERS, "BASEPRI", target="cortex-m").findings == ()
    assert "race" in checks(search(TWO_CALLERS, "BASEPRI", "BARE_FREE", target="cortex-m"))


@pytest.mark.slow
@pytest.mark.parametrize("port", ["PORT", "PORT_IN_FILE"])
def test_an_adapters_lock_is_modelled_and_never_runs(adapter, port):
    run = search(adapter(PORT_LOCK), port)
    assert (run.findings, run.interleavings > 20) == ((), True)
    assert "race" in checks(search(adapter(PORT_LOCK), port, "BARE_FREE"))


def test_an_adapters_lock_does_not_run_when_no_check_needs_it(adapter):
    options = {"targets": ["386"], "define": ["PORT_IN_FILE"], "cases": 500, "jobs": 1}
    [followed], [ignored] = (
        brklab.fuzz(adapter(PORT_LOCK), skip=skip, **options).runs
        for skip in (["race"], ["race", "lock-balance"])
    )
    assert (ignored.findings, ignored.calls) == ((), followed.calls)


def test_a_lock_that_is_only_a_stub_brings_no_false_race(adapter):
    run = search(adapter('stubs = ["port_lock", "port_unlock"]\nthread_safe = true'), "PORT")
    assert not run.findings
    assert any("no race was sought" in note and "port_lock" in note for note in run.notes)


def test_a_call_is_interrupted_inside_a_conditional_block():
    assert "race" in checks(search(GUESTS / "conditional_bump.c", target="cortex-m", races=True))


@pytest.mark.slow
@pytest.mark.parametrize("target", ["386", "armv5", "armv7", "cortex-m0", "cortex-m"])
def test_a_tag_mends_a_lock_free_stack_on_every_target(target):
    assert not search("stack-base", target=target, races=True).findings
    assert set(checks(search("stack-untagged", target=target, races=True))) == {"race"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("after", "outcome"), [("lock-base", "fixed"), ("lock-missing", "remaining")]
)
def test_verify_searches_the_new_code_afresh(after, outcome):
    [run] = brklab.verify("lock-early-unlock", after, targets=["386"], cases=0, jobs=1).runs
    assert "race" in getattr(run, outcome)
    assert bool(run.findings) == (outcome == "remaining")


@pytest.mark.slow
def test_the_same_race_is_found_by_any_number_of_workers():
    one, two = (brklab.fuzz("lock-retaken", cases=600, jobs=jobs).findings for jobs in (1, 2))
    assert [finding.steps for finding in one] == [finding.steps for finding in two] != []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "check"), [("lock-held.c", "lock-balance"), ("race-unlocked.c", "race")]
)
def test_faults_that_others_wrote(shared, name, check, target):
    guest = shared / "inputs/missed" / name
    assert check in checks(search(guest, "BUG=1", target=target))
    assert not search(guest, "BUG=0", target=target).findings
