"""The fast engine against the exact one, on the same seeded cases."""

import csv

import numpy as np
import pytest

from brklab._api.options import request_for
from brklab._api.searching import plans_of
from brklab._exact.session import Session
from brklab._fast.batch import Kind, batch_of
from brklab._fast.driver import Flag
from brklab._fast.engine import FastEngine
from brklab._fast.suspects import calls_made, suspects
from brklab._image.bundled import guest_folder
from brklab._search.executor import Executor
from brklab._search.generate.orders import random_orders
from brklab._search.generate.sizes import SizeChooser, size_table
from brklab._trace.case import Conditions
from brklab._trace.script import parse_script

with (guest_folder() / "faults/expected.tsv").open() as table:
    # Left out: what needs a memory hook, the watch on an own sbrk, or a view of many cycles.
    FAULTS = [
        row
        for row in csv.DictReader(table, delimiter="\t")
        if row["check"] not in ("-", "over-read", "sbrk-contract")
        and "--target" not in row["options"]
        and "repeat" not in row["script"]
    ]


def plan_of(guest, target):
    return plans_of(request_for(guest, {"targets": [target]}))[0]


def engine_of(plan, *, guarded=False):
    return FastEngine(plan.guest, plan.driver, plan.reach, guarded=guarded)


def random_batch(plan, cases):
    rng = np.random.default_rng(1)
    table = size_table(rng, arena=plan.is_arena, capacity=64 << 10)
    shape = random_orders(rng, plan, cases, blocks=12, crowd=8)
    return SizeChooser(rng, shape, arena=plan.is_arena).choose(table)


@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("guest", ["arena-freelist", "heap-firstfit", "shape-tlsf"])
def test_both_engines_give_the_same_results_and_no_suspect(guest, target, guarded):
    plan = plan_of(guest, target)
    conditions, batch = Conditions("private", 64 << 10, plan.offsets[-1]), random_batch(plan, 30)
    log = engine_of(plan, guarded=guarded).run(
        batch, Executor(plan).snapshot(conditions), whole=guarded
    )
    session = Session(plan.guest, plan.reach, watch=False)
    runs = [replay_steps(session, batch.case(i), conditions, plan.counted).run for i in range(30)]
    results = np.where(log.flags & Flag.KEPT.value, 0, log.block)[batch.shape.kind <= Kind.REALLOC]
    assert results.tolist() == [result for run in runs for result in run.results]
    assert 0 in results
    assert calls_made(batch, log) == (sum(r.calls for r in runs), sum(r.succeeded for r in runs))
    assert not suspects(batch, log, plan.counted)


@pytest.mark.parametrize("row", FAULTS, ids=lambda row: row["guest"])
def test_the_fast_engine_flags_every_fault_that_needs_no_memory_hook(row):
    plan, script = plan_of(row["guest"], "386"), parse_script(row["script"], "the table")
    conditions = Conditions(
        script.segment or "private", script.limit or 16 << 20, script.offset or 0
    )
    batch = batch_of([script.steps])
    guarded = row["check"] == "crash"
    log = engine_of(plan, guarded=guarded).run(
        batch, Executor(plan).snapshot(conditions), whole=True
    )
    expected = "stopped" if row["check"] in ("crash", "abort", "hang") else row["check"]
    flagged = {signature.check for signature in suspects(batch, log, plan.counted)}
    # Blocks are read back only when they are freed, and a guest may die of the damage first.
    assert expected in flagged or (expected, flagged) == ("corruption", {"stopped"})


@pytest.mark.parametrize("guest", ["arena-rounded", "arena-stale-header", "heap-short-copy"])
def test_no_case_is_changed_by_those_before_it(guest, target):
    plan = plan_of(guest, target)
    batch, engine, snapshot = (
        random_batch(plan, 40),
        engine_of(plan),
        Executor(plan).snapshot(plan.usual),
    )
    log = engine.run(batch, snapshot, whole=False)
    together = np.stack((log.block, log.flags))
    assert (together[1] & (Flag.DIRTY | Flag.CHANGED).value).any()
    for index in range(40):
        rows = slice(*batch.shape.starts[index : index + 2])
        alone = engine.run(batch_of([batch.case(index)]), snapshot, whole=False)
        assert np.array_equal(
            np.stack((alone.block, alone.flags))[:, : rows.stop - rows.start], together[:, rows]
        )
