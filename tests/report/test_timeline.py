import zlib
from random import Random
from typing import get_args, get_type_hints

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from brklab._errors import BrklabError
from brklab._report.page import timeline, write_page
from brklab._report.page.folds import address_axis
from brklab._report.page.lifetimes import Lifetimes
from brklab._report.page.table import deflated
from brklab._trace.events import Brk, Call, Damage, Fault, Flagged, Interruption, Site
from brklab._trace.file import parse_trace
from brklab._trace.ops import CALLS
from brklab._words import MIB
from support import stories
from support.stories import K64, RESERVATION, START, call, header


def folds(events):
    return address_axis(timeline.read_timelines(events)).folds


def lifetimes(events):
    """Each block's offset from START, size, and age in moments when it ended, if it has."""
    (run,) = timeline.read_timelines(events)
    starts, ends = run.block_edges
    return list(zip(starts - START, ends - starts, run.blocks.table.column("age"), strict=True))


def lines(events):
    return [msgspec.json.encode(event) + b"\n" for event in events]


def test_only_the_reservation_is_folded():
    assert folds(stories.arena(doubling=True)) == ((START, START + RESERVATION),)


def test_gaps_between_static_break_and_mapped_memory_are_folded():
    events = [header(), *(call(1, "alloc", at, 64) for at in (0x10000, START, 0x40000000))]
    assert folds(events) == ((0x10040, START), (START + 64, 0x40000000))


@pytest.mark.parametrize("story", [stories.heap, stories.breaks_only, stories.partial_free])
def test_a_compact_run_is_not_folded(story):
    assert folds(story()) == ()


def test_realloc_ends_its_block_unless_it_fails():
    expected = [(8, 100, 3), (128, 120, 5), (256, 0, 0), (272, 300, 0), (512, 200, 0)]
    assert lifetimes(stories.heap()) == expected


def test_a_partial_free_leaves_the_rest_live():
    expected = [(0, 4 * K64, 1), (0, K64, 0), (2 * K64, 2 * K64, 2)]
    assert lifetimes(stories.partial_free()) == expected


@pytest.mark.parametrize("kind", get_args(get_type_hints(Damage)["kind"]))
def test_each_kind_of_damage_is_told(kind):
    (run,) = timeline.read_timelines([header(), Damage(1, kind, START), call(1, "alloc", START, 8)])
    assert run.notes.rows == 1


def test_a_call_cut_off_by_the_end_of_the_trace_keeps_its_brk():
    (run,) = timeline.read_timelines([header(), Brk(1, START + K64, START, START + K64)])
    assert (run.moments.rows, list(run.breaks.column("value"))) == (1, [START + K64])


def test_a_finding_between_calls_has_a_moment_unless_its_fault_has_one():
    events = [Flagged(0, "overrun", ""), Fault(0, "crash", ""), Flagged(0, "crash", "")]
    (run,) = timeline.read_timelines([header(), call(1, "alloc", START, 8), *events])
    assert (run.moments.rows, list(run.findings.column("moment"))) == (3, [1, 2])


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([call(1, "alloc", START, 8)], "does not start with a header"),
        ([header(), call(1, "alloc", 1 << 70, 8)], "event 2"),
        ([header(), call(1, "alloc", START, -8)], "negative size"),
        ([header()] * 1001, "limited to 1,000 runs"),
    ],
)
def test_bad_events_are_refused_and_leave_no_page(tmp_path, events, message):
    with pytest.raises(BrklabError, match=message):
        write_page(tmp_path / "page.html", events)
    assert not list(tmp_path.iterdir())


def test_a_go_block_at_a_negative_address_is_drawn():
    first = replace(header(), contract="go")
    assert lifetimes([first, call(1, "alloc", -K64, K64)]) == [(-K64 - START, K64, 0)]


def test_too_many_events_are_refused(monkeypatch):
    monkeypatch.setattr(timeline, "EVENT_LIMIT", 5)
    with pytest.raises(BrklabError, match="limited to 5 events"):
        timeline.read_timelines(stories.heap())


@settings(max_examples=150)
@given(st.randoms(use_true_random=True), st.booleans())
def test_a_damaged_trace_gives_a_page_or_an_error(tmp_path_factory, rng, cut_bytes):
    data = b"".join(lines(stories.absurd(rng, [*stories.ODD_NUMBERS, -1, 1 << 63, 10**400])))
    if cut_bytes:
        at = rng.randrange(len(data))
        data = data[:at] + rng.randbytes(rng.randrange(3)) + data[at + rng.randrange(40) :]
    output = tmp_path_factory.mktemp("damaged") / "page.html"
    try:
        write_page(output, parse_trace(data.splitlines(keepends=True), "trace"))
    except BrklabError:
        assert not output.exists()
    else:
        assert output.read_text().endswith("</html>")


def test_the_command_writes_a_page_and_never_replaces_its_trace(cli, tmp_path):
    (tmp_path / "t.jsonl").write_bytes(b"".join(lines(stories.heap())))
    assert cli("report", "t.jsonl", "-o", "page.html").returncode == 0
    assert "386, shared: overlap" in (tmp_path / "page.html").read_text()
    refused = cli("report", "t.jsonl", "-o", "t.jsonl")
    assert (refused.returncode, "is an input" in refused.stderr) == (2, True)


def crowded(rng):
    """Calls of every kind, on so few addresses that they often meet."""
    places, events = [0, *(START + K64 * n for n in range(4))], [header()]
    for step in range(1, 40):
        op = rng.choice(["alloc", "free"] * 4 + list(CALLS))
        made = Call(
            step,
            op,
            Site(0),
            rng.choice([None, *places * 3]),
            size=rng.choice([0, 8, K64, 1 << 40]),
            pointer=rng.choice(places) if op in ("free", "realloc") else 0,
            usable=rng.choice([None, 2 * K64]),
            name=rng.choice(["", "", "a", "b", "chosen"]),
        )
        if rng.random() < 0.1:
            events += [Interruption(made, ""), call(100 + step, "alloc", rng.choice(places), 8)]
        events.append(made)
    return events


def test_the_short_path_for_routine_blocks_changes_nothing(monkeypatch):
    def contents(seed):
        (run,) = timeline.read_timelines(crowded(Random(seed)))
        return run.moments.pack(), run.blocks.table.pack(), run.texts.listed()

    quick = [contents(seed) for seed in range(200)]
    monkeypatch.setattr(Lifetimes, "follow_routine", lambda *_: False)
    assert quick == [contents(seed) for seed in range(200)]


@pytest.mark.parametrize(("period", "most"), [(5000, 0.02), (2 * MIB, 0.51)])
def test_large_tables_pack_well_whether_or_not_they_repeat(period, most):
    piece = bytes(byte & 15 for byte in Random(1).randbytes(period))
    data = piece * (2 * MIB // period)
    packed = deflated(data)
    assert zlib.decompress(packed) == data and len(packed) < most * len(data)
