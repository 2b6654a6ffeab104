"""The fast engine against the exact one, on the same seeded cases."""

import csv

import numpy as np
import pytest

from brklab._api.options import set_up
from brklab._api.searching import spaces_of
from brklab._engine.fast.batch import Kind, batch_of
from brklab._engine.fast.driver import Flag
from brklab._engine.fast.engine import FastEngine
from brklab._engine.fast.flags import calls_made, suspects
from brklab._engine.replay import replay_steps
from brklab._engine.session import Session
from brklab._image.bundled import guest_folder
from brklab._search.orders import random_orders
from brklab._search.rig import Rig
from brklab._search.sizes import Painter, size_table
from brklab._trace.script import parse_script
from brklab._trace.settings import Settings

with (guest_folder() / "faults/expected.tsv").open() as table:
    # Left out: what needs a memory hook, the watch on an own sbrk, or a view of many cycles.
    FAULTS = [
        row
        for row in csv.DictReader(table, delimiter="\t")
        if row["check"] not in ("-", "over-read", "sbrk-contract")
        and "--target" not in row["options"]
        and "repeat" not in row["script"]
    ]


def space_of(guest, target):
    return spaces_of(set_up(guest, {"targets": [target]}))[0]


def engine_of(space, *, guarded=False):
    return FastEngine(space.subject, space.driver, space.reach, guarded=guarded)


def random_batch(space, cases):
    rng = np.random.default_rng(1)
    table = size_table(rng, arena=space.is_arena, capacity=64 << 10)
    orders = random_orders(rng, space, cases, blocks=12, crowd=8)
    return Painter(rng, orders, arena=space.is_arena).paint(table)


@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("guest", ["arena-freelist", "heap-firstfit", "shape-tlsf"])
def test_both_engines_give_the_same_results_and_no_suspect(guest, target, guarded):
    space = space_of(guest, target)
    settings, batch = Settings("private", 64 << 10, space.offsets[-1]), random_batch(space, 30)
    log = engine_of(space, guarded=guarded).run(batch, Rig(space).snapshot(settings), whole=guarded)
    session = Session(space.subject, space.reach, watch=False)
    runs = [replay_steps(session, batch.case(i), settings, space.counted).run for i in range(30)]
    results = np.where(log.flags & Flag.KEPT.value, 0, log.block)[batch.orders.kind <= Kind.REALLOC]
    assert results.tolist() == [result for run in runs for result in run.results]
    assert 0 in results
    assert calls_made(batch, log) == (sum(r.calls for r in runs), sum(r.succeeded for r in runs))
    assert not suspects(batch, log, space.counted)


@pytest.mark.parametrize("row", FAULTS, ids=lambda row: row["guest"])
def test_the_fast_engine_flags_every_fault_that_needs_no_memory_hook(row):
    space, script = space_of(row["guest"], "386"), parse_script(row["script"], "the table")
    settings = Settings(script.segment or "private", script.limit or 16 << 20, script.offset or 0)
    batch = batch_of([script.steps])
    guarded = row["check"] == "crash"
    log = engine_of(space, guarded=guarded).run(batch, Rig(space).snapshot(settings), whole=True)
    expected = "stopped" if row["check"] in ("crash", "abort", "hang") else row["check"]
    flagged = {signature.check for signature in suspects(batch, log, space.counted)}
    # Blocks are read back only when they are freed, and a guest may die of the damage first.
    assert expected in flagged or (expected, flagged) == ("corruption", {"stopped"})


@pytest.mark.parametrize("guest", ["arena-rounded", "arena-stale-header", "heap-short-copy"])
def test_no_case_is_changed_by_those_before_it(guest, target):
    space = space_of(guest, target)
    batch, engine, snapshot = (
        random_batch(space, 40),
        engine_of(space),
        Rig(space).snapshot(space.usual),
    )
    log = engine.run(batch, snapshot, whole=False)
    together = np.stack((log.block, log.flags))
    assert (together[1] & (Flag.DIRTY | Flag.CHANGED).value).any()
    for index in range(40):
        rows = slice(*batch.orders.starts[index : index + 2])
        alone = engine.run(batch_of([batch.case(index)]), snapshot, whole=False)
        assert np.array_equal(
            np.stack((alone.block, alone.flags))[:, : rows.stop - rows.start], together[:, rows]
        )
