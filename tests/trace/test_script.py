import pytest
from hypothesis import given
from hypothesis import strategies as st

from brklab import BrklabError
from brklab._trace.calls import read_calls
from brklab._trace.case import Case, Conditions
from brklab._trace.script import format_case, parse_script, parse_size, unrolled
from brklab._trace.steps import Step, block_name, format_step

CLEAN = "a = alloc(65536)\nb = calloc(2, 8)\nfree(a)\n"


def lines(script):
    return [format_step(step) for step in script.steps]


def parse(text):
    return parse_script(text, "my.calls")


@pytest.mark.parametrize(
    "text",
    ["65536", "0x10000", "0X1_0000", "64K", "64k", "64 KiB", "64KB", "65536UL", "65536 bytes"],
)
def test_ways_to_write_a_size(text):
    assert parse_size(text) == 65536


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("4G", "does not fit in 32 bits"),
        ("0x100000000", "does not fit in 32 bits"),
        ("-1", "is negative"),
        ("1.5K", "is not a size"),
        ("1e6", "is not a size"),
        ("", "is not a size"),
        ("9" * 5000, "is not a size"),
    ],
    ids=lambda value: value[:12],
)
def test_what_is_no_size(text, why):
    with pytest.raises(BrklabError, match=why):
        parse_size(text)


def test_the_ends_of_the_range():
    assert parse_size("0xffffffff") == 2**32 - 1
    assert parse_size("-2G", negative=True) == -(2**31)
    with pytest.raises(BrklabError, match="does not fit"):
        parse_size("2G", negative=True)


TYPED = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "latin-1 comment": f"# größe\n{CLEAN}".encode("latin-1"),
    "capitals": CLEAN.upper().encode(),
    "no-break spaces": CLEAN.replace(" ", "\xa0").encode(),
    "one line": b"a=malloc(64K); b=calloc(2,8); free(a)",
    "like C": b"a = malloc(0x10000);  // big\n\n\tb = calloc(2, 8);\nfree( a );",
    "quoted": b"> > a = alloc(64K)\n> > b = calloc(2, 8)\n> > sysFree(a)\n",
    "fenced": f"```text\n{CLEAN}```\n".encode(),
    "numbered": b"1. a = alloc(64K); b = calloc(2, 8)\n2) free(a)",
    "bullets": b"- a = alloc(64K)\n- b = calloc(2, 8)\n* free(a)",
    "titled": f"Check that the last block comes back\n\n{CLEAN}".encode(),
}


@pytest.mark.parametrize("form", TYPED)
def test_a_script_as_people_save_it(tmp_path, form):
    (tmp_path / "s").write_bytes(TYPED[form])
    script = read_calls(tmp_path / "s")[""]
    assert lines(script) == CLEAN.splitlines()
    assert script.check is None
    assert bool(script.notes) == (form == "titled")


def test_the_rows_of_a_finding_can_be_pasted():
    script = parse("""
      Shortest order found (6 steps, from 212):
        1  a = alloc(16)     0x22008   break 0x22000 -> 0x22020
           refuse_brk()
        2  b = alloc(4096)   nil       brk(0x23020) refused
           steal(8)          0x22020
           brk(0x30000)                break 0x22028 -> 0x30000
        3  free(a)   <- fails here
    """)
    assert lines(script) == [
        "a = alloc(16)", "refuse_brk()", "b = alloc(4096)", "steal(8)", "brk(0x30000)", "free(a)",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("free(b)", "free of unknown block 'b': no step allocates it"),
        ("free(a); free(a)", "it was freed on line 3"),
        ("b = realloc(c, 1)", "realloc of unknown block 'c'"),
        ("b = aloc(1)", r"unknown call aloc\(\)"),
        ("b = alloc(65,536)", r"the form is alloc\(size\)"),
        ("b = alloc(1", "cannot read"),
        ("b = alloc(1) c = alloc(2)", "cannot read"),
        ("b = alloc(big)", "'big' is not a size"),
        ("b = free(a)", "gives no block"),
        ("and then it crashed", "cannot read"),
        ("segment public", "segment is shared or private"),
        ("version 2", "format version 2; this brklab reads 1"),
    ],
)
def test_a_bad_line_is_named(line, why):
    with pytest.raises(BrklabError, match=rf"^my\.calls:3: .*{why}"):
        parse(f"a = alloc(1)\n\f\n{line}\n")


@pytest.mark.parametrize("line", ["a = alloc 1", "alloc 1", "free a", "void *a = malloc(1)"])
def test_a_mistyped_first_step_is_not_taken_for_a_title(line):
    with pytest.raises(BrklabError, match=":1: cannot read"):
        parse(f"{line}\nb = alloc(1)")


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("segmnt shared", "segment"),
        ("Segmnt: sharde", "segment"),
        ("shared segment", "segment"),
        ("seg shared", "segment"),
        ("--segment shared", "segment"),
        ("shared", "segment"),
        ("limt 64K", "limit"),
        ("heap limit is 64K", "limit"),
        ("brk-limit 0x4000", "limit"),
        ("limit", "limit"),
        ("ofset 1", "offset"),
        ("bsae 0x80000000", "base"),
        ("brk own", "sbrk"),
        ("targt armv7", "target"),
        ("chekc overlap", "check"),
        ("checks page-rounding", "check"),
        ("verison 1", "version"),
    ],
)
def test_a_mistyped_setting_is_not_taken_for_a_title(line, key):
    with pytest.raises(BrklabError, match=f":2: cannot read .*`{key} VALUE`"):
        parse(f"A title\n{line}\nb = alloc(1)")


@pytest.mark.parametrize(
    "line", ["Case 1", "Test 12", "Check the last block", "Basic calls", "Out of memory", "Notes"]
)
def test_a_short_title_is_still_a_title(line):
    assert "taken for a title" in parse(f"{line}\nb = alloc(1)").notes[0]


@pytest.mark.parametrize("text", ["", "# nothing\n", "segment shared", "Dear all"])
def test_a_script_needs_a_call(text):
    with pytest.raises(BrklabError, match="has no calls"):
        parse(text)


def test_the_steps_of_gos_arena():
    script = parse(
        "a = Reserve_At(CURSOR - 4K, 1); b = sysReserveAligned(8K, 64K); c = split(b, 4K); free(c)"
    )
    assert lines(script) == [
        "a = reserve_at(cursor-4096, 1)",
        "b = reserve_aligned(8192, 65536)",
        "c = split(b, 4096)",
        "free(c)",
    ]


@pytest.mark.parametrize(
    "line",
    ["reserve_aligned(100, 8K)", "reserve_aligned(8K, 12K)", "split(a, 100)", "reserve_at(7, 1)"],
)
def test_a_call_that_the_runtime_could_not_make_is_refused(line):
    with pytest.raises(BrklabError, match=r"^my\.calls:2: "):
        parse(f"a = alloc(8K)\nb = {line}\n")


def test_repeat_makes_the_steps_since_the_last_one_again():
    steps = parse("alloc(1); repeat(0); alloc(2); alloc(3); repeat(2); repeat(9); alloc(4)").steps
    made = [(index, step.size) for index, step in unrolled(steps)]
    assert made == [(0, 1), (2, 2), (3, 3), (4, 2), (4, 3), (4, 2), (4, 3), (6, 4)]


def test_block_names_never_repeat():
    assert len({block_name(index) for index in range(1000)}) == 1000


WORDS = st.integers(0, 2**32 - 1)
STEPS = st.one_of(
    st.builds(Step, st.sampled_from(["alloc", "reserve"]), WORDS, st.just("b")),
    st.builds(Step, st.sampled_from(["calloc", "memalign"]), WORDS, st.just("b"), extra=WORDS),
    st.builds(Step, st.just("reserve_at"), WORDS, st.just("b"), extra=WORDS),
    st.builds(Step, st.just("realloc"), WORDS, st.just("b"), st.sampled_from(["a", ""])),
    st.builds(Step, st.sampled_from(["brk", "steal"]), WORDS),
    st.builds(Step, st.just("sbrk"), st.integers(-(2**31), 2**31 - 1)),
    st.builds(Step, st.sampled_from(["trim", "refuse_brk", "free"])),
    st.builds(Step, st.just("repeat"), st.integers(0, 99)),
)


@given(
    steps=st.lists(STEPS, max_size=8),
    settings=st.fixed_dictionaries(
        {},
        optional={
            "conditions": st.builds(
                Conditions,
                st.sampled_from(["shared", "private"]),
                st.none() | WORDS,
                st.integers(0, 7),
            ),
            "base": st.integers(1, 2**32 - 1),
            "own_sbrk": st.booleans(),
            "target": st.sampled_from(["386", "cortex-m"]),
            "check": st.just("size-wrap"),
        },
    ),
    title=st.text("a(=;\r\n", max_size=9),
)
def test_a_saved_case_reads_back(steps, settings, title):
    saved = Case((Step("alloc", 1, "a"), *steps, Step("free", block="a")), **settings)
    read = parse(format_case(saved, title))
    assert lines(read) == lines(saved)
    assert {key: getattr(read, key) for key in settings} == settings
    assert not read.notes


@pytest.mark.parametrize(
    "text",
    [
        "a = alloc(1)\ninterrupted at heap.c:27 by b = alloc(8)\nand by free(b)",
        "a = alloc(1) interrupted at heap.c:27 by b = alloc(8), and then by free(b)",
        "1. a = alloc(1)\r\n2.   Interrupted At HEAP.C:27 By: b = malloc(8); And By free(b)\r\n",
    ],
)
def test_ways_to_write_an_interruption(text):
    case = parse_script(text, "race.calls")
    assert [step.interrupts for step in case.steps] == ["", "heap.c:27", "heap.c:27"]
    assert format_case(case, "title").splitlines()[-2:] == [
        "interrupted at heap.c:27 by b = alloc(8)",
        "and by free(b)",
    ]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("and by alloc(8)", "cannot read"),
        ("interrupted alloc(8)", "cannot read"),
        ("interrupted by free(a)", "block a belongs to the call that is interrupted"),
        ("interrupted by steal(8)", "only an allocator's calls"),
        ("interrupted by alloc(8); repeat(2)", "cannot be repeated"),
        ("interrupted by alloc(8); alloc(1); interrupted by alloc(8)", "only one call"),
        ("interrupted by alloc(8)" + "; and by alloc(8)" * 16, "at most 16 others"),
    ],
)
def test_an_interruption_that_cannot_be_made(text, why):
    with pytest.raises(BrklabError, match=f"race.calls:2: .*{why}"):
        parse_script(f"a = alloc(1)\n{text}", "race.calls")
