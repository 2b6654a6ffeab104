"""Each folder in released/ holds files that one release wrote, and its public surface.

Only the folders in their file names were cut. Never edit them: add a folder for a new release.
"""

import json
from pathlib import Path

import msgspec
import pytest

import brklab
from brklab._report.json_result import as_json
from brklab._trace.file import read_trace
from support.replays import checks
from support.surface import surface

RELEASES = sorted(Path(__file__).with_name("released").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request):
    return request.param


def test_every_flag_and_name_is_still_there(stored):
    assert set((stored / "surface.txt").read_text().splitlines()) - surface() == set()


@pytest.mark.parametrize("name", ["replay.jsonl", "run.jsonl"])
def test_a_trace_opens_whole(stored, name, tmp_path):
    written = [json.loads(line) for line in (stored / name).read_text().splitlines()]
    assert [json.loads(msgspec.json.encode(e)) for e in read_trace(stored / name)] == written
    brklab.report(stored / name, tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size


def test_a_trace_replays_on_the_adapters_heap(stored):
    runs = brklab.replay(stored / "adapter.toml", stored / "replay.jsonl").runs
    assert [(run.calls, checks(run)) for run in runs] == [(4, ["out-of-bounds"])] * 2


def test_each_case_fails_and_the_baseline_excuses_it(stored):
    cases = sorted(stored.glob("*.case"))
    assert cases
    for case in cases:
        options = {"targets": ["386"], "baseline": stored / "baseline.json"}
        [run] = brklab.replay(stored / "adapter.toml", case, **options).runs
        assert (run.findings, [each.check for each in run.known]) == ((), [case.stem[:-5]])


@pytest.mark.slow
def test_a_search_resumes_from_the_corpus(stored, tmp_path):
    def search():
        options = {"targets": ["386"], "only": ["out-of-bounds"], "out": tmp_path}
        return brklab.fuzz(stored / "adapter.toml", seconds=1e-6, jobs=1, **options)

    search()
    [corpus] = (tmp_path / "corpus").iterdir()
    corpus.write_bytes((stored / "corpus.json").read_bytes())
    before = json.loads(corpus.read_text())
    assert f"resumed from a corpus of {len(before['cases'])}" in search().runs[0].notes[0]
    assert json.loads(corpus.read_text()) == before


def test_a_corpus_is_found_though_this_release_builds_another_image(stored, tmp_path):
    (tmp_path / "corpus").mkdir()
    (tmp_path / f"corpus/386-{'0' * 24}.json").write_bytes((stored / "corpus.json").read_bytes())
    options = {"targets": ["386"], "only": ["out-of-bounds"], "out": tmp_path}
    [run] = brklab.fuzz(stored / "adapter.toml", seconds=1e-6, jobs=1, **options).runs
    assert "resumed from a corpus of" in run.notes[0]


def test_a_result_keeps_its_keys(stored):
    result = brklab.replay(stored / "adapter.toml", stored / "replay.jsonl", targets=["386"])
    then, now = json.loads((stored / "result.json").read_text()), json.loads(as_json(result))
    assert then.keys() <= now.keys()
    assert then["runs"][0].keys() <= now["runs"][0].keys()
    assert then["runs"][0]["findings"][0].keys() <= now["runs"][0]["findings"][0].keys()
