"""The fast engine against the exact one, on the same seeded cases."""

import numpy as np
import pytest
from msgspec.structs import replace

from brklab._api.options import request_for
from brklab._api.searching import plans_of
from brklab._checks.catalog import CHECKS
from brklab._exact.replay import Replayer
from brklab._fast.batch import Kind, batch_of
from brklab._fast.driver import Flag
from brklab._fast.engine import FastEngine, Mode
from brklab._fast.suspects import FAST_TESTS, STOPPED, suspects
from brklab._machine.batch import BatchMachine
from brklab._search.executor import Executor
from brklab._search.generate.legal import Legaliser
from brklab._search.generate.loads import between_large_blocks
from brklab._search.generate.orders import random_orders
from brklab._search.generate.sizes import SizeChooser, size_table
from brklab._trace.case import Case, Conditions
from brklab._trace.events import Call
from brklab._trace.script import parse_script
from support.go_faults import guarded
from support.replays import collection, only
from support.toolchains import arm_elf, require_version

# Left out: what needs a memory hook, the watch on an own sbrk, or a view of many cycles.
FAULTS = [
    row
    for row in collection()
    if row.check and not CHECKS[row.check].exact_only
    if "--target" not in row.options and "repeat" not in row.script
]


def plan_of(guest, target, **options):
    return plans_of(request_for(guest, {"targets": [target], **options}))[0]


def engine_of(plan, *, guarded=False):
    return FastEngine(plan.guest, plan.driver, plan.reach, guarded=guarded)


def logged(plan, batch, conditions, mode):
    engine = engine_of(plan, guarded=mode is Mode.GUARDED)
    return engine.run(batch, Executor(plan).snapshot(conditions), mode)


def random_batch(plan, cases):
    rng = np.random.default_rng(1)
    table = size_table(rng, arena=plan.is_arena, capacity=64 << 10)
    shape = random_orders(rng, plan, cases, blocks=12, crowd=8)
    batch = SizeChooser(rng, shape, arena=plan.is_arena).choose(table)
    batch.size[shape.rows_of(Kind.ALLOC)[-1]] = 1 << 20  # so that at least one is refused
    return Legaliser(plan.guest.allocator).batch(batch)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("mode", [Mode.QUICK, Mode.GUARDED], ids=lambda mode: mode.name)
@pytest.mark.parametrize(
    ("guest", "segment"),
    [
        ("arena-freelist", "private"),
        ("arena-freelist", "shared"),
        ("heap-firstfit", "private"),
        ("heap-firstfit", "shared"),
        ("shape-threadx", "private"),
        ("shape-threadx-block", "private"),
        ("shape-layout", "private"),
        ("shape-tlsf", "private"),
    ],
)
def test_both_engines_give_the_same_results_and_no_suspect(guest, segment, target, mode):
    compare_engines(plan_of(guest, target), segment, mode)


@pytest.mark.slow
@pytest.mark.parametrize("mode", [Mode.QUICK, Mode.GUARDED], ids=lambda mode: mode.name)
def test_both_agree_on_gos_arena(go, target, mode):
    compare_engines(plan_of(guarded(go), target), "shared", mode)


def compare_engines(plan, segment, mode):
    conditions, batch = Conditions(segment, 64 << 10, plan.offsets[-1]), random_batch(plan, 30)
    log = logged(plan, batch, conditions, mode)
    replayer = Replayer(plan.guest, plan.counted, plan.reach)
    runs = [replayer.replay(Case(batch.case(i), conditions), watch=False).run for i in range(30)]

    calls = (batch.shape.kind <= Kind.REALLOC) & (batch.shape.kind != Kind.SPLIT)
    results = np.where(log.flags & Flag.KEPT.value, 0, log.block)[calls]
    assert results.tolist() == [result for run in runs for result in run.results]
    assert 0 in results or plan.guest.allocator.block_size
    counts = [(run.calls, run.succeeded, run.failed) for run in runs]
    assert log.calls == tuple(map(sum, zip(*counts, strict=True)))
    assert not suspects(batch, log, plan.counted)


@pytest.mark.parametrize("guest", ["heap-array", "shape-tlsf", "shape-freertos"])
def test_both_engines_count_the_same_instructions(guest, target):
    """The second also has a self-check and a usable size, and the third a lock."""
    plan, events = plan_of(guest, target, max_instructions=10**6), []
    batch = batch_of([random_batch(plan, 1).case(0)])
    log = logged(plan, batch, plan.usual, Mode.THOROUGH)
    Replayer(plan.guest).replay(Case(batch.case(0), plan.usual), sink=events.append)
    exact = [call.instructions for call in only(events, Call)]
    assert log.instructions[log.instructions > 0].tolist() == exact != []


def test_each_driven_check_has_a_fast_test_or_says_why_not():
    for check in CHECKS.values():
        reasons = check.name in FAST_TESTS, check.exact_only, check.stops_guest, check.traced_only
        assert reasons.count(True) == 1, check.name


@pytest.mark.sampled(25)
@pytest.mark.parametrize("row", FAULTS, ids=str)
def test_the_fast_engine_flags_every_fault_that_needs_no_memory_hook(row):
    case = parse_script(row.script, "the table")
    plan = plan_of(row.guest, row.target, max_instructions=case.max_instructions)
    conditions = replace(case.conditions, limit=case.conditions.limit or 16 << 20)
    batch = batch_of([case.steps])
    if row.check == "lost-memory":
        [(limit, size), *_] = plan.refills
        batch, conditions = between_large_blocks(batch, size), replace(conditions, limit=limit)
    log = logged(plan, batch, conditions, Mode.GUARDED if row.check == "crash" else Mode.THOROUGH)
    stops_driver = CHECKS[row.check].stops_guest or row.check == "lock-balance"
    expected = STOPPED if stops_driver else row.check
    flagged = {key.check for key in suspects(batch, log, plan.counted)}
    # Blocks are read back only when they are freed, and a guest may die of the damage first.
    assert expected in flagged or (expected, flagged) == ("corruption", {STOPPED})


@pytest.mark.parametrize("guest", ["arena-rounded", "arena-stale-header", "heap-short-copy"])
def test_no_case_is_changed_by_those_before_it(guest, target):
    plan = plan_of(guest, target)
    batch, engine, snapshot = (
        random_batch(plan, 40),
        engine_of(plan),
        Executor(plan).snapshot(plan.usual),
    )
    log = engine.run(batch, snapshot, Mode.QUICK)
    together = np.stack((log.block, log.flags))
    assert (together[1] & (Flag.DIRTY | Flag.CHANGED).value).any()
    for index in range(40):
        rows = slice(*batch.shape.starts[index : index + 2])
        alone = engine.run(batch_of([batch.case(index)]), snapshot, Mode.QUICK)
        assert np.array_equal(
            np.stack((alone.block, alone.flags))[:, : rows.stop - rows.start], together[:, rows]
        )


@pytest.mark.parametrize("mode", [Mode.QUICK, Mode.THOROUGH], ids=lambda mode: mode.name)
@pytest.mark.parametrize("size", ["8K", "4M"])
def test_a_heap_of_any_size_is_clear_at_the_start_of_each_case(size, mode):
    plan = plan_of("arena-rounded", "386")
    steps = parse_script(f"a = alloc({size}); free(a); b = alloc({size})", "the test").steps
    log = logged(plan, batch_of([steps, steps]), plan.usual, mode)
    # This arena does not clear what it takes back. Each case has a last row that looks at b.
    assert log.having(Flag.DIRTY).tolist() == [2, 6]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("core", ["arm926", "arm926-thumb", "cortex-m0", "cortex-m3"])
def test_a_lock_too_short_for_a_jump_is_counted_with_no_hook(core, monkeypatch):
    require_version("newlib", "3.3.0")
    monkeypatch.setattr(BatchMachine, "on_busy_block", lambda *_: None)
    [plan] = plans_of(request_for(arm_elf("newlib", core), {}))
    scripts = "a = alloc(1); b = realloc(a, 99); free(b)", "a = alloc(1); realloc(a, 0x7ffffff5)"
    batch = batch_of([parse_script(script, "the test").steps for script in scripts])
    log = logged(plan, batch, plan.usual, Mode.QUICK)
    assert log.having(Flag.STOPPED).tolist() == [4]
