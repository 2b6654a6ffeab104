"""What a search says of the lines that it ran."""

import json
import subprocess

import brklab
from brklab._report.coverage import as_lcov, coverage_notes
from brklab._trace.events import Lines
from support.toolchains import glibc_elf, tool

SOURCE = """#include <stdlib.h>
static _Alignas(8) char memory[4096];
static size_t used;
volatile int never, seen;
void *malloc(size_t n)
{
    if (never)
        abort(); /* <b>unreached</b> */
    if (n >= sizeof memory - used)
        return NULL;
    char *block = memory + used;
    used += (n + 8) & -8;
    return block;
}
int main(void) { return seen; }
"""


def test_the_line_that_did_not_run_is_named(write, target):
    [run] = brklab.fuzz(write("heap.c", SOURCE), targets=[target], cases=0, jobs=1).runs
    assert "not run: heap.c:8" in run.notes
    assert run.lines == run.lines_run + 1 > 4
    assert f"{run.lines_run} of the allocator's {run.lines} lines ran" in run.notes


def test_genhtml_reads_the_file_and_the_page_marks_the_line(write, cli, tmp_path):
    outputs = "--coverage", "lines.info", "--html", "page.html", "--json", "result.json"
    assert cli("fuzz", write("heap.c", SOURCE), "--cases", "0", *outputs).returncode == 0
    records = (tmp_path / "lines.info").read_text().splitlines()
    assert "DA:8,0" in records and "DA:7,2" in records
    page = (tmp_path / "page.html").read_text()
    assert '"8" class="missed">        abort(); /* &lt;b&gt;unreached' in page
    run = json.loads((tmp_path / "result.json").read_text())["runs"][0]
    assert run["lines"] - run["lines_run"] == 1
    subprocess.run([tool("genhtml"), "-q", "lines.info", "-o", "html"], cwd=tmp_path, check=True)
    assert list(tmp_path.glob("html/**/heap.c.gcov.html"))


def test_set_up_and_an_sbrk_alone_count_too():
    [run] = brklab.fuzz("sbrk-base", targets=["386"], cases=0, jobs=1).runs
    assert run.lines_run == run.lines > 0


def test_without_a_line_table_it_says_so():
    [run] = brklab.explore(glibc_elf(), 2, jobs=1).runs
    assert run.lines is None and any("no line table" in note for note in run.notes)


def test_stretches_span_lines_without_code_and_a_long_list_is_cut():
    lines = Lines("/src/a.c", (1, 9), (3, 6, 12))
    assert list(coverage_notes([lines]))[1] == "not run: a.c:3-6, 12"
    many = Lines("b.c", tuple(range(1, 200, 2)), tuple(range(2, 200, 2)))
    assert "39 more stretches" in list(coverage_notes([many]))[-1]


def test_a_files_name_cannot_start_a_record():
    assert as_lcov([Lines("a\nDA:9,9", (1,), ())]).splitlines()[1:3] == [b"SF:a DA:9,9", b"DA:1,1"]
