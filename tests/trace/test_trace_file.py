import json

import pytest

import brklab
from brklab._trace.calls import read_calls
from brklab._trace.events import Header
from brklab._trace.file import read_trace, trace_writer
from brklab._trace.steps import format_step
from support.paths import LOG
from support.replays import checks, replay

EVERY_STEP = [
    "a = alloc(10)", "b = calloc(3, 5)", "steal(5)", "c = memalign(64, 1)", "refuse_brk()",
    "d = realloc(a, 9000)", "e = realloc(a, 9000)", "f = realloc(NULL, 1)", "free(b)", "free(NULL)",
    "brk(0x40000)", "free(e)",
]  # fmt: skip


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("trace") / "log.jsonl"
    brklab.replay("arena-doubling", LOG, trace=path)
    return path


def test_a_trace_holds_calls_moves_lines_and_reasons(recorded):
    events = [json.loads(line) for line in recorded.read_text().splitlines()]
    assert [(e["version"], e["target"]) for e in events if e["event"] == "header"] == [
        (1, "386"),
        (1, "armv5"),
    ]
    refused, call, flagged = events[-3:]
    [site, caller] = refused.pop("stack")
    assert refused == {
        "event": "brk",
        "step": 6,
        "request": 0x201D0000,
        "old": 0x201DE000,
        "new": 0x201DE000,
        "error": "device or object already in use",
    }
    assert (site["function"], caller["function"]) == ("sbrk", "sysAlloc")
    assert site["file"].endswith("arena-doubling.c") and site["line"] > 0
    assert (call["event"], call["op"], call["size"], call["result"]) == ("call", "alloc", 8192, 0)
    assert (flagged["event"], flagged["check"]) == ("flagged", "refused-shrink")
    fall = [event for event in events if event["event"] == "cursor"][-1]
    assert (fall["step"], fall["old"], fall["new"]) == (5, 0x201DE000, 0x201CE000)


def test_replaying_a_trace_gives_the_same_trace(recorded, tmp_path):
    brklab.replay("arena-doubling", recorded, trace=tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == recorded.read_bytes()


def test_every_step_and_setting_comes_back_from_a_trace(tmp_path):
    replay("heap-base", "; ".join(["limit 1M; offset 3", *EVERY_STEP]), trace=tmp_path / "t")
    script = read_calls(tmp_path / "t")["386"]
    assert [format_step(step) for step in script.steps] == EVERY_STEP
    assert (script.conditions.limit, script.conditions.offset) == (1 << 20, 3)


def test_a_programs_trace_replays_on_another_guest_and_target(tmp_path):
    brklab.run("arena-doubling", targets=["386"], trace=tmp_path / "t")
    for run in brklab.replay("arena-freelist", tmp_path / "t").runs:
        assert (run.calls, run.succeeded, checks(run)) == (11, 8, [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_trace_that_went_through_windows(recorded, tmp_path, encoding):
    (tmp_path / "t").write_text(recorded.read_text() + "\n", encoding, newline="\r\n")
    assert read_calls(tmp_path / "t")["armv5"].steps == read_calls(recorded)["armv5"].steps


def test_a_cut_trace_reads_up_to_its_last_whole_line(recorded, tmp_path):
    (tmp_path / "t").write_bytes(recorded.read_bytes()[:-20])
    assert list(read_trace(tmp_path / "t")) == list(read_trace(recorded))[:-1]


def test_ctrl_c_keeps_the_events_so_far(recorded, tmp_path):
    header = next(read_trace(recorded))
    with pytest.raises(KeyboardInterrupt), trace_writer(tmp_path / "t") as write:
        write(header)
        raise KeyboardInterrupt
    assert [type(event) for event in read_trace(tmp_path / "t")] == [Header]


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ('"version":1', '"version":2', ":1: the trace has format version 2"),
        ('"header"', '"heading"', ":1: not a brklab trace"),
        ('"event":"brk"', '"event":"break"', ":2: not a trace event"),
        ('"size":40000', '"size":-1', "outside 32 bits"),
        ('"pointer":', '"pointer":1', "call 5 frees unknown block"),
    ],
)
def test_a_bad_trace_is_refused(recorded, tmp_path, old, new, why):
    (tmp_path / "t").write_text(recorded.read_text().replace(old, new))
    with pytest.raises(brklab.BrklabError, match=why):
        read_calls(tmp_path / "t")
