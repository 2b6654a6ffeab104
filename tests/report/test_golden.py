"""Findings as the terminal shows them. BRKLAB_UPDATE_GOLDEN=1 writes the files anew."""

import os
import re

import pytest

import brklab
from brklab._checks.findings import Result
from brklab._report.finding import by_fault, finding_text
from support.paths import GUESTS, TESTS
from support.replays import collection, replay

SAMPLE = [
    "arena-odd-start", "arena-round-down", "arena-highest-hole", "arena-late-shrink",
    "arena-unchecked-brk", "arena-cursor-wrap", "heap-odd-guard", "arena-word-count",
    "arena-empty-rest", "heap-long-copy", "arena-assumed-shrink", "heap-last-only",
    "sbrk-null-failure", "arena-extra-page", "arena-brk-assert", "arena-stuck-search",
]  # fmt: skip
PLANTED = [row for row in collection() if row.guest in SAMPLE and row.target == "armv5"]


def normalised(text):
    """Without what an edit or another compiler would change. Addresses keep their widths."""
    text = re.sub(r"(\.[ch]):\d+", r"\1:LL", text)
    text = re.sub(r"[\d,]+ instructions", "N instructions", text)
    text = re.sub(r"(?m)^ *\d+ \|", "LL |", text)
    text = re.sub(r"(?m)^ {2,3} \|( *\^.*)?$", r"   |\1", text)
    return re.sub(r"0x[0-9a-f]{5,6}\b", lambda match: "0x".ljust(len(match[0]), "_"), text) + "\n"


def compare(run, check):
    [sightings] = [each for each in by_fault(Result((run,))) if each[0][1].check == check]
    text, golden = normalised(finding_text(sightings)), TESTS / f"report/golden/{check}.txt"
    if os.environ.get("BRKLAB_UPDATE_GOLDEN"):
        golden.write_text(text)
    assert text == golden.read_text()


@pytest.mark.parametrize("planted", PLANTED, ids=lambda planted: planted.check)
def test_a_finding_of_each_check(planted):
    compare(replay(planted.guest, planted.script, planted.target), planted.check)


def test_a_double_free():
    program = GUESTS / "bad_frees.c"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(program.parent)
        compare(brklab.run(program, ["twice"], targets=["armv5"]).runs[0], "bad-free")
