import io
from xml.etree import ElementTree

from brklab._checks.findings import Evidence, Result, Run, Span
from brklab._image.places import place
from brklab._report.junit import as_junit
from brklab._report.picture import draw
from brklab._text import count, printable
from brklab._trace.events import Site
from support.replays import replay


def logged(guest, script):
    log = io.StringIO()
    replay(guest, script, log=log)
    return [" ".join(line.split("  arena-")[0].split()) for line in log.getvalue().splitlines()]


def test_the_log_shows_each_call_and_what_it_moved():
    script = "base 1M; a = alloc(1); refuse_brk(); alloc(1); free(a); brk(0x200001)"
    assert logged("arena-rounded", script) == [
        "arena-rounded on 386: private segment, heap from 0x100000",
        "1 sysAlloc(1) = 0x100000",
        "brk(0x101000) break 0x100000 -> 0x101000",
        "cursor 0x100000 -> 0x101000",
        "refuse_brk()",
        "2 sysAlloc(1) = NULL",
        "brk(0x102000) refused, break stays 0x101000: kernel allocate failed",
        "3 sysFree(0x100000, 1)",
        "cursor 0x101000 -> 0x100000",
        "brk(0x200001) break 0x101000 -> 0x201000",
    ]


def test_the_log_shows_a_heaps_arguments():
    script = "base 1M; a = calloc(2, 4); realloc(a, 1); free(a); memalign(8, 1); steal(3)"
    assert [line for line in logged("heap-base", script)[1:] if not line.startswith("brk")] == [
        "1 calloc(2, 4) = 0x100008",
        "2 realloc(0x100008, 1) = 0x100008",
        "3 free(0x100008)",
        "4 memalign(8, 1) = 0x100008",
        "steal(3) = 0x100010",
    ]


def test_a_long_log_is_cut_and_says_by_how_much():
    lines = logged("arena-rounded", "alloc(1); repeat(99)")
    shown = len(lines) - 2
    assert shown <= 200
    assert lines[-1] == f"... {300 - shown} more lines; --trace FILE saves every event"


def test_a_finding_is_logged_when_it_happens_even_past_the_cut():
    lines = logged("arena-rounded", "alloc(1); repeat(99); a = alloc(1); free(a); b = alloc(1)")
    assert lines[-2] == "found not-zeroed: b is not zero at byte 0"


def test_the_picture_shows_shared_bytes_and_keeps_marks_apart():
    spans = Span("a", 0x1000, 0x2000, "harmed"), Span("b", 0x2000, 0x2000, "new")
    marks = (0x1000, "cursor"), (0x1000, "refused"), (0x2000, "break")
    assert draw(Evidence(spans=spans, marks=marks)) == [
        "0x1000   0x2000           0x3000  0x4000",
        "| a LIVE | a LIVE + b NEW | b NEW |",
        "^ cursor, refused",
        "         ^ break",
    ]
    assert draw(Evidence(spans=(Span("a", 0x1000, 0, "new"),), marks=marks)) == []


def test_a_place_says_as_much_as_is_known():
    assert place(Site(0x1234, "free", 0x1C, "/src/heap.c", 41)) == "/src/heap.c:41"
    assert place(Site(0x1234, "free", 0x1C)) == "free+0x1c"
    assert place(Site(0x1234)) == "0x1234"


def test_names_cannot_steer_the_terminal():
    assert printable("größe\x1b[2J\r\u202e") == "größe\\x1b[2J\\r\\u202e"


def test_counts():
    assert [count(n, "call") for n in (0, 1, 1000)] == ["0 calls", "1 call", "1,000 calls"]


def test_a_junit_class_name_has_no_dot():
    [suite] = ElementTree.fromstring(
        as_junit(Result((Run(target="386", checks=("hang",)),)), "h.c")
    )
    assert suite.get("name") == "h.c on 386"
    assert [case.get("classname") for case in suite] == ["h_c on 386"] * 2
