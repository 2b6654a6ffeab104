"""`fuzz` finds and shrinks each planted fault, and passes the sound guests.

The guests take the two targets in turn. bench/fault_collection.py searches each on both.
"""

import re
from itertools import groupby
from pathlib import Path

import pytest

import brklab
from support.replays import checks, collection, replay

pytestmark = pytest.mark.slow


def each_guest(*, faulty):
    for turn, (_, rows) in enumerate(groupby(collection(), lambda row: row.guest)):
        rows = list(rows)
        row = rows[turn % len(rows)]
        if bool(row.check) == faulty and "--prove" not in row.options:
            yield pytest.param(row, id=str(row))


def search(row, cases, **options):
    steals = "--foreign-sbrk" in row.options or row.guest == "heap-base"
    options |= {"foreign_sbrk": steals, "races": "--races" in row.options}
    for bound in re.findall(r"--max-instructions (\d+)", row.options):
        options["max_instructions"] = int(bound)
    [run] = brklab.fuzz(row.guest, targets=[row.target], cases=cases, jobs=1, **options).runs
    return run


@pytest.mark.parametrize("row", list(each_guest(faulty=True)))
def test_a_fault_is_found_shrunk_and_saved(row, tmp_path):
    for cases in 0, 3000:
        if (run := search(row, cases, only=[row.check], out=tmp_path / str(cases))).findings:
            break
    assert row.check in checks(run)
    shortest = min(run.findings, key=lambda finding: len(finding.steps))
    assert len(shortest.steps) <= row.steps
    assert row.check in checks(replay(row.guest, Path(shortest.case).read_text(), row.target))


@pytest.mark.parametrize("row", list(each_guest(faulty=False)))
def test_a_sound_guest_passes(row):
    run = search(row, 500)
    assert (run.findings, run.failure) == ((), "")
    assert run.calls > 5000
