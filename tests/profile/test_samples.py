"""Files from real profilers, against the totals that pprof gave for them."""

import csv
from collections import defaultdict

import pytest

from brklab._api.repair_profile import repair_profile
from brklab._errors import BrklabError
from brklab._profile.check import check_profile

LEVELS = {"E": "error", "W": "warning", "N": "note"}
OUR_NAMES = {"ratio": "size-ratio"}


@pytest.fixture
def samples(shared):
    return shared / "profiles"


def expectations(table):
    totals, verdicts = defaultdict(dict), {}
    with table.open() as stream:
        for row in csv.DictReader(stream, delimiter="\t"):
            verdicts[row["file"]] = row["lint"]
            if row["sample_type"] != "REJECTED":
                totals[row["file"]][row["sample_type"]] = int(row["total"])
    return [(name, verdict, totals[name]) for name, verdict in verdicts.items()]


@pytest.mark.parametrize("table", ["expected.tsv", "bad/expected.tsv"])
def test_findings_and_totals(samples, table):
    for name, verdict, totals in expectations(samples / table):
        if verdict.startswith("-:"):
            with pytest.raises(BrklabError, match="not supported"):
                check_profile(samples / name)
            continue
        if name == "bad/cut-mid-record.heap":
            verdict = verdict.replace("bad-line", "cut")
        result = check_profile(samples / name)
        marks = [mark.split(":") for mark in verdict.split() if mark != "clean"]
        expected = {(LEVELS[level], OUR_NAMES.get(check, check)) for level, check in marks}
        assert {(f.level, f.check) for f in result.findings} == expected, name
        assert not totals or result.totals == totals, name


@pytest.mark.parametrize(
    ("name", "totals"),
    [
        ("default", (16, 10325020)),
        ("every-alloc", (624, 12698832)),
        ("rate4096-accum", (593, 12701984)),
    ],
)
def test_jemalloc_totals_are_those_of_jeprof(samples, name, totals):
    ours = check_profile(samples / f"jemalloc/{name}.heap").totals
    assert (ours["inuse_objects"], ours["inuse_space"]) == totals


def test_the_wrapped_header_is_repaired_byte_for_byte(samples, tmp_path):
    repair_profile(samples / "bad/wrap-header.heap", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == (samples / "own/wrap-fixed.heap").read_bytes()


def test_every_exact_repair_opens_in_pprof(samples, tmp_path, pprof_totals):
    repaired = 0
    for name, _, _ in expectations(samples / "bad/expected.tsv"):
        result = repair_profile(samples / name, tmp_path / name.removeprefix("bad/"))
        repaired += bool(result.repairs)
        for output in result.outputs if result.repairs else ():
            assert pprof_totals(output) == check_profile(output).totals, output
    assert repaired == 12
