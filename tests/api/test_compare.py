"""`compare`, heaps that a macro sizes, and the count of failed allocations."""

import json
import math
from pathlib import Path

import pytest

import brklab
from brklab._search.sizing.smallest import SizeSearch
from support.paths import GUESTS
from support.replays import replay
from support.toolchains import arm_elf
from support.workloads import churn

CONSTANT = GUESTS / "constant_time.c"
WORK = churn(400)


def compare(write, guest, script=WORK, target="386", **options):
    [run] = brklab.compare(write("work.calls", script), guest, targets=[target], **options).runs
    return run


def assert_is_smallest(guest, run, script=WORK):
    at, below = (
        replay(guest, script, run.target, brk_limit=run.smallest_heap - less) for less in (0, 64)
    )
    assert at.failed == 0 < below.failed
    assert run.overhead == pytest.approx(run.smallest_heap / at.peak_live - 1)


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    "guest",
    ["heap-firstfit", "arena-freelist", "shape-freertos", "shape-tlsf", "shape-umm", "heap-base"],
)
def test_the_smallest_heap_serves_and_a_smaller_one_does_not(write, guest, target):
    assert_is_smallest(guest, compare(write, guest, target=target))


@pytest.mark.slow
@pytest.mark.parametrize("library", ["newlib", "newlib-nano", "picolibc"])
def test_firmware_is_sized_too(write, library):
    firmware = arm_elf(library, "cortex-m3")
    assert_is_smallest(firmware, compare(write, firmware, target="cortex-m"))


def test_calls_that_only_the_exact_engine_makes_are_sized_too(write):
    script = "reserve(5000); alloc(5000)"
    assert_is_smallest("heap-base", compare(write, "heap-base", script), script)


@pytest.mark.slow
def test_a_macro_is_set_even_where_the_file_defines_it(write):
    run = compare(write, CONSTANT, script := "alloc(100); alloc(8); alloc(30000)")
    assert (run.smallest_heap, run.failed) == (128 + 16 + 32768, 1)
    assert f"the smallest heap has POOL_BYTES = {run.smallest_heap}" in run.notes
    assert run.instructions == compare(write, CONSTANT, script, brk_limit=1 << 20).instructions


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("declaration", "setting"),
    [
        ("#define WORDS 512\nstatic unsigned pool[WORDS];", "WORDS = 1024"),
        ("#define N 9\n#define BLOCK_SIZE 512\nstatic char pool[BLOCK_SIZE * N];", "N = 8"),
        ("#define N 9\n#define BYTES (N * 32)\nstatic char\n  pool[BYTES];", "N = 128"),
        ("#define DECLARE(n, s) char n[s]\n#define SIZE 99\nDECLARE(pool, SIZE);", "SIZE = 4096"),
        ("#define N 9\n#define M (N - 1)\nstatic char pool[N];", "N = 4096"),
        ("\n" * 96 + "#define N 9\nstatic char pool[N];", "N = 4096"),
        ("#define N 9\ntypedef char bytes[N];\nstatic bytes pool;", "N = 4096"),
        ("#define N 9\nunion {\nint i;\nchar bytes[N];\n} u;\n#define pool u.bytes", "N = 4096"),
        ("#define BITS 12\nstatic char pool[1 << BITS];", None),
        ("static char pool[4096];", None),
    ],
)
def test_the_limit_sets_the_macro_that_sizes_the_array(write, declaration, setting):
    guest = write(
        "bump.c",
        f"{declaration}\nstatic unsigned used;\nvoid *malloc(unsigned n) {{\n"
        "return n > sizeof pool - used ? 0 : (char *)pool + (used += n) - n; }",
    )
    run = replay(guest, "alloc(4096); alloc(8)", brk_limit=4096, only=["overlap"])
    assert (run.succeeded, run.failed) == (1, 1)
    assert run.notes[0].startswith(f"built with {setting}" if setting else "--brk-limit changes")


@pytest.mark.slow
def test_a_search_names_no_heap_sizes_for_a_region_that_the_linker_set_aside(write):
    guest = write(
        "region.c",
        "extern char __heap_start[], __heap_end[];\nstatic unsigned used;\n"
        "void *malloc(unsigned n) { unsigned left = __heap_end - __heap_start - used;\n"
        "return n > left ? 0 : __heap_start + (used += n) - n; }",
    )
    options = {"targets": ["cortex-m"], "only": ["overlap"], "cases": 1, "jobs": 1}
    [run] = brklab.fuzz(guest, **options).runs
    assert run.succeeded and not any(note.startswith("heaps of") for note in run.notes)


def test_a_stored_limit_resizes_no_array_but_a_stored_array_size_does():
    assert replay(CONSTANT, "limit 16M; alloc(20000)").failed == 1
    assert replay(CONSTANT, "array-size 32K; alloc(20000)").failed == 0


def test_a_case_keeps_the_size_of_its_array(tmp_path):
    options = {"targets": ["386"], "brk_limit": 512, "max_instructions": 5, "jobs": 1}
    finding, *_ = brklab.explore(CONSTANT, 1, out=tmp_path, **options).findings
    assert "array-size 512\n" in Path(finding.case).read_text()


@pytest.mark.parametrize(
    ("guest", "script", "note"),
    [
        ("heap-array", "alloc(100)", "its heap was not sized"),
        ("heap-base", "alloc(8); refuse_brk(); alloc(1M)", "none served"),
        ("shape-umm", "alloc(1M)", "none served"),
        ("shape-threadx-block", "alloc(51)", "no heap can serve it"),
    ],
)
def test_a_heap_with_no_smallest_size_says_why(write, guest, script, note):
    run = compare(write, guest, script)
    assert (run.smallest_heap, run.overhead) == (None, None)
    assert note in " ".join(run.notes)


def test_a_smaller_size_is_found_below_some_that_fail():
    search = SizeSearch(lambda size: size >= 3000 or 1500 <= size < 1700, 8, 1 << 20)
    search.run(1000, 32)
    assert search.smallest == 1504
    assert any(size > 1700 and not served for size, served in search.tried.items())


@pytest.mark.parametrize("step", [8, 24, 64, 72, 4096])
def test_the_smallest_size_is_found_whatever_the_step(step):
    for needed in (1, step, step + 1, 7 * step):
        search = SizeSearch(needed.__le__, step, 1 << 20)
        search.run(1, 2, guess=needed)
        assert search.smallest == math.ceil(needed / step) * step


@pytest.mark.slow
def test_one_large_unit_of_a_macro_can_be_the_smallest_heap(write):
    guest = write(
        "pages.c",
        "#define PAGES 9\nstatic _Alignas(16) char pool[PAGES][512];\nstatic unsigned used;\n"
        "void *malloc(unsigned n) {\n"
        "return n > sizeof pool - used ? 0 : (char *)pool + (used += n) - n; }",
    )
    run = compare(write, guest, "alloc(16)")
    assert run.smallest_heap == 512
    assert "the smallest heap has PAGES = 1" in run.notes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "smallest"), [("sbrk(n)", 8), ("n > 8 ? sbrk(n) : spare", None)]
)
def test_a_heap_that_serves_at_every_size_is_sized_only_if_it_needs_one(write, source, smallest):
    guest = write(
        "bump.c",
        "void *sbrk(int); _Alignas(16) char spare[8];\n"
        f"void *malloc(unsigned n) {{ void *p = {source}; return p == (void *)-1 ? 0 : p; }}",
    )
    assert compare(write, guest, "alloc(8)").smallest_heap == smallest


def test_what_an_allocator_lacks_is_made_of_alloc_and_free(write, tmp_path):
    script = "a = calloc(2, 4); realloc(a, 100); realloc(a, 500); free(a); memalign(64, 8)"
    run = compare(write, "shape-o1heap", script)
    assert (run.calls, run.succeeded, run.peak_live) == (7, 4, 600)
    assert run.overhead == pytest.approx(run.smallest_heap / 500 - 1)
    replay("heap-base", script, trace=(trace := tmp_path / "trace.jsonl"))
    [again] = brklab.replay("shape-o1heap", trace, targets=["386"]).runs
    assert (again.calls, again.notes[0]) == (7, run.notes[0])
    assert brklab.compare(trace, "shape-o1heap", targets=["386"]).runs[0].overhead == run.overhead


def test_the_command_gives_a_table_json_and_a_page(cli, write, tmp_path):
    guest = write("<b>.c", CONSTANT.read_text().replace("pool[POOL_BYTES]", "pool[16384]"))
    words = write("w.calls", "a = alloc(90); alloc(8); free(a)"), "heap-base", guest.name
    done = cli("compare", *words, "--target", "386", "--json", "r.json", "--html", "p.html")
    first, second = json.loads((tmp_path / "r.json").read_text())["runs"]
    assert (done.returncode, first["guest"], second["guest"]) == (0, "heap-base", "<b>.c")
    assert (first["smallest_heap"], first["failed"], second["smallest_heap"]) == (120, 0, None)
    alloc = first["instructions"]["alloc"]
    row = ["heap-base", "386", "120", "22.4%", "0", f"{first['code_size']:,}", "alloc"]
    row += [str(alloc[key]) for key in ("median", "p99", "max")]
    assert row in [line.split() for line in done.stdout.splitlines()]
    page = (tmp_path / "p.html").read_text()
    assert "&lt;b&gt;.c" in page and "<b>" not in page and page.count("<polyline") == 4


def test_code_size_is_that_of_the_functions_that_the_workload_needs(write):
    plain, more = (compare(write, "heap-array", s) for s in ("alloc(8)", "realloc(NULL, 8)"))
    assert 0 < plain.code_size < more.code_size


def test_a_fault_fails_the_comparison_and_names_its_guest(cli, write):
    calls = write("w.calls", "alloc(8); alloc(0xffffffff)")
    done = cli("compare", calls, "heap-base", "heap-header-wrap", "--target", "386")
    assert done.returncode == 1
    assert done.stdout.rstrip().endswith("on heap-header-wrap on 386")


def test_a_summary_counts_what_failed(cli, write):
    calls = write("w.calls", "a = alloc(30000); alloc(16); free(a); alloc(40000); repeat(2)")
    printed = cli("replay", "heap-base", calls, "--brk-limit", "64K", "--target", "386").stdout
    assert "6 gave a block, 3 failed" in printed and "% at a failure" in printed
    assert "`brklab compare`" in printed


def test_a_workload_must_allocate(refusal, write):
    assert "allocates nothing" in refusal("compare", write("w.calls", "trim()"), "heap-base")


@pytest.mark.parametrize(
    ("script", "failed", "fragmented"),
    [
        ("a = alloc(30000); alloc(16); free(a); alloc(40000)", 1, True),
        ("a = alloc(30000); alloc(16); free(a); alloc(70000)", 1, False),
        ("a = alloc(30000); alloc(16); free(a); refuse_brk(); alloc(31000)", 1, False),
        ("a = alloc(30000); alloc(0); realloc(a, 1M); calloc(1M, 1M)", 2, False),
    ],
)
def test_fragmentation_is_that_at_a_failure_which_it_caused(script, failed, fragmented):
    run = replay("heap-base", script, brk_limit=64 << 10)
    assert run.failed == failed
    assert run.fragmentation == pytest.approx(float(fragmented), abs=0.01)
