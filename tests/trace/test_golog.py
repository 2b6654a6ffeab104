import re
import textwrap

import pytest

from brklab import BrklabError
from brklab._trace.calls import read_calls
from brklab._trace.steps import format_step
from support.paths import LOG

TEXT = LOG.read_text()
CALLS = [
    ("a = reserve(536870912)", 0x1C4000),
    ("b = alloc(40000)", 0x201C4000),
    ("c = alloc(32768)", 0x201CE000),
    ("d = alloc(32768)", 0x201D6000),
    ("free(c)", None),
    ("e = alloc(8192)", 0),
]
DUMP = """
runtime stack:
runtime.throw(0x1a2b3c, 0x14)
runtime.sysAlloc(0x2000, 0x1b8a30, 0x0)
\t/sys/go/src/runtime/mem_plan9.go:44 +0x3b
runtime·sysFree(0x201ce000, 0x8000, 0x1b8a30)
runtime.(*mheap).sysAlloc(0x1b0000, 0x100000)
runtime.sbrk(0x2000)
"""
PASTED = {
    "as it is": TEXT,
    "stack dump": TEXT + DUMP,
    "indented": textwrap.indent(TEXT, "\t  "),
    "quoted": "On Monday, a tester wrote:\n" + textwrap.indent(TEXT + DUMP, "> > "),
    "fenced": f"Here is the log:\n```\n{TEXT}```\n",
    "stamped": textwrap.indent(TEXT, "Feb 12 10:31:07 builder: "),
    "remarks": f"Why does sbrk(8192) fail?\n{TEXT}The last sysAlloc(8192) has room.\n",
    "annotated": re.sub(r"(sysFree.*)", r"\1   <-- the culprit", TEXT),
    "after other output": TEXT.replace("Reuse\n", "Reuse "),
    "double spaced": TEXT.replace("\n", "\r\n\r\n"),
    "capitals": TEXT.upper(),
    "without sbrk lines": re.sub(r"sbrk\(.*\n|sbrk return.*\n(?=sysAlloc return)", "", TEXT),
}


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "my.log").write_bytes(text.encode())
        return read_calls(tmp_path / "my.log")[""]

    return read


@pytest.mark.parametrize("form", PASTED)
def test_a_log_as_people_paste_it(read, form):
    script = read(PASTED[form])
    assert [(format_step(step), step.expected) for step in script.steps] == CALLS
    assert (script.start, script.conditions.segment) == (0x1C4000, "shared")


def test_a_call_whose_result_was_cut_off_is_still_made(read):
    last = read(TEXT.partition("sbrk return nil")[0]).steps[-1]
    assert (last.size, last.expected) == (8192, None)


def test_a_script_that_quotes_a_log_in_a_comment_is_a_script(read):
    assert read("a = sysAlloc(1)  # sysAlloc return 0x0").conditions.segment == "private"


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("(0x201ce000,", "(0x201cf000,", ":18: free of unknown block 0x201cf000"),
        ("0x201ce000, 32768", "0x201ce000, 4096", ":18: .* as 4096 bytes, but line 10 allocated"),
        ("(40000, ", "(40000,\n", ":5: .*is the line cut or wrapped"),
        ("(40000, ", "(40000000000, ", ":5: 40000000000 does not fit in 32 bits"),
        (TEXT, "sbrk return nil\n", "has no sysAlloc or sysReserve call"),
    ],
    ids=["stranger", "size", "wrapped", "too large", "no call"],
)
def test_a_bad_log_is_refused_with_its_line(read, old, new, why):
    with pytest.raises(BrklabError, match=why):
        read(TEXT.replace(old, new))
