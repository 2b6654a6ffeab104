"""Calls that are not shaped like malloc's, in searches, traces and reproducers."""

import re
import shutil

import pytest

import brklab
from brklab import BrklabError
from brklab._trace.events import Call
from brklab._trace.file import read_trace
from support.paths import BUNDLED
from support.replays import checks, only, replay
from support.reproducers import status

SHAPES = BUNDLED / "shapes"
NARROW = """
#include <stdint.h>
static _Alignas(8) char heap[4096];
static unsigned used;
void *take(TYPE size)
{
    ROUNDED length = (ROUNDED)size + 7 & ~7;
    return length > sizeof heap - used ? 0 : heap + (used += length) - length;
}
"""
BOUNDED = """
#include <assert.h>
void *sbrk(int);
void *take(unsigned size)
{
    assert(size >= 8 && size <= 1000);
    char *block = sbrk(size);
    return block == (char *)-1 ? 0 : block;
}
"""
TWO_POOLS = """
static char *next[2], *end[2];
static int pools;
int add(char *pool, unsigned size)
{
    next[pools] = pool, end[pools] = pool + size + SLACK * pools;
    return size < LEAST ? -12 : (pools++, 0);
}
void *take(unsigned size)
{
    for (int i = 0; i < pools; i++)
        if (size <= end[i] - next[i])
            return (next[i] += size) - size;
    return 0;
}
"""
ADD_BOTH = 'init = ["add(pool, pool_size) == 0", "add(pool2, pool2_size) == 0"]'


@pytest.fixture
def adapter(write):
    def adapter(source, *keys, alloc="take(size)"):
        write("heap.c", source)
        return write(
            "a.toml", "\n".join(['sources = "heap.c"', *keys, f'functions.alloc = "{alloc}"'])
        )

    return adapter


def search(guest, target="armv5", **options):
    return brklab.fuzz(guest, targets=[target], cases=200, jobs=1, **options).runs[0]


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("kind", "rounded"),
    [("uint8_t", "unsigned"), ("uint64_t",) * 2, ("int", "unsigned"), ("uint16_t", "unsigned")],
)
def test_a_size_gets_only_values_of_its_type(adapter, kind, rounded, target):
    run = search(adapter(NARROW), target, define=[f"TYPE={kind}", f"ROUNDED={rounded}"])
    assert (run.findings, run.failure) == ((), "")


def test_a_wrap_within_a_narrow_type_is_found_and_declared_truly(adapter, tmp_path):
    path, macros = adapter(NARROW), ["TYPE=uint16_t", "ROUNDED=uint16_t"]
    [finding] = search(path, define=macros, reproducer=tmp_path / "out").findings
    assert (finding.check, finding.steps) == ("size-wrap", ("a = alloc(65529)",))
    [program] = (tmp_path / "out").iterdir()
    assert "void *take(uint16_t size);" in program.read_text()
    assert status(program, tmp_path / "heap.c", "-DTYPE=uint16_t", "-DROUNDED=uint16_t") == 1
    assert status(program, tmp_path / "heap.c", "-DTYPE=uint16_t", "-DROUNDED=unsigned") == 0


def test_a_script_makes_no_illegal_call_and_says_so(adapter):
    run = replay(adapter(NARROW), "alloc(64K); alloc(8)", define=["TYPE=uint16_t", "ROUNDED=int"])
    assert (run.calls, checks(run)) == (1, [])
    assert "illegal calls were not made: take takes no size above 65,535" in run.notes


@pytest.mark.slow
def test_declared_sizes_bound_every_request(adapter):
    assert not search(
        adapter(BOUNDED, "alignment = 1", "min_size = 8", 'max_size = "1000"')
    ).findings
    [finding] = search(
        adapter(BOUNDED, "alignment = 1", "min_size = 8", 'max_size = "1K"')
    ).findings
    assert finding.steps == ("a = alloc(1001)",)


@pytest.mark.slow
def test_each_pool_has_its_own_bounds(adapter, tmp_path):
    path = adapter(TWO_POOLS, "alignment = 1", ADD_BOTH)
    assert not search(path, define=["SLACK=0", "LEAST=0"]).findings
    run = search(path, define=["SLACK=1", "LEAST=0"], reproducer=tmp_path / "out")
    assert checks(run) == ["out-of-bounds"]
    [program] = (tmp_path / "out").iterdir()
    for slack in 0, 1:
        assert status(program, tmp_path / "heap.c", f"-DSLACK={slack}", "-DLEAST=0") == slack


@pytest.mark.parametrize(
    ("init", "why"),
    [
        (ADD_BOTH, "add returned -12 for a pool of 65,536 bytes, and success is 0"),
        ('init = "add(pool, pool_size)"', "add returned -12, and nothing could then be allocated"),
    ],
    ids=["checked", "unchecked"],
)
def test_a_failed_init_is_named(adapter, init, why):
    with pytest.raises(BrklabError, match=why):
        search(adapter(TWO_POOLS, init), define=["SLACK=0", "LEAST=-1u"])


def test_a_pool_that_is_too_small_is_left_out(adapter):
    path = adapter(TWO_POOLS, "alignment = 1", 'init = "add(pool, pool_size)"')
    run = search(path, define=["SLACK=0", "LEAST=20000"])
    assert not run.findings
    assert any(note.startswith("heaps of 64 KiB, 128 KiB;") for note in run.notes)


@pytest.mark.parametrize(("arrays", "found"), [('["a", "b"]', []), ('"a"', ["out-of-bounds"])])
def test_declared_arrays_are_the_only_ones(adapter, arrays, found):
    source = "long long a[1], b[1], n; void *take(unsigned size) { return n++ ? b : a; }"
    assert checks(replay(adapter(source, f"array = {arrays}"), "alloc(8); alloc(8)")) == found


def test_a_heap_with_a_pool_may_keep_a_reserve(adapter):
    source = (
        "long long spare[1]; void start(void *pool) {} void *take(unsigned n) { return spare; }"
    )
    path = adapter(source, 'init = "start(pool)"')
    assert [checks(replay(path, f"alloc({n})")) for n in (8, 9)] == [[], ["out-of-bounds"]]


def test_regions_are_a_condition_of_the_case():
    script = "limit 4K; a = alloc(3000); b = alloc(3000); c = alloc(3000)"
    served = [
        replay("shape-freertos-regions", f"regions {n}; {script}").succeeded for n in (1, 2, 3)
    ]
    assert served == [1, 2, 3]
    with pytest.raises(BrklabError, match="takes from 1 to 1"):
        replay("shape-tlsf", f"regions 2; {script}")


@pytest.mark.slow
def test_a_free_that_reports_failure_is_a_finding(write):
    source = (SHAPES / "shape-threadx.c").read_text().replace("block), SUCCESS", "block), 3")
    [finding] = search(write("heap.c", source), include=[SHAPES]).findings
    assert finding.message == "_tx_byte_release returned 3 for a live block"


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("shape", "script"),
    [
        ("freertos-regions", "regions 2; limit 4K; a = alloc(8); b = alloc(8)"),
        ("rt-thread-memheap", "a = alloc(8); b = alloc(8)"),
        ("threadx-block", "a = alloc(1); b = alloc(50)"),
        ("threadx", "a = alloc(8); free(a); b = alloc(8); c = alloc(8)"),
        ("layout", "a = memalign(64, 8); b = realloc(a, 9); free(b); c = alloc(8); d = alloc(8)"),
    ],
)
def test_a_reproducer_makes_each_shape_of_call(shape, script, tmp_path):
    shutil.copytree(SHAPES, faulty := tmp_path / "faulty")
    text = (
        (faulty / "pool.h")
        .read_text()
        .replace("assert(*tag(block) & USED);", "if (*tag(block) & USED)")
    )
    (faulty / "pool.h").write_text(text.replace("length, USED);", "length, size > 50);"))
    guest = min(faulty.glob(f"shape-{shape}.*"), key=lambda each: each.suffix != ".toml")
    assert checks(replay(guest, script, "armv5", reproducer=tmp_path / "out")) == ["overlap"]
    [program] = (tmp_path / "out").iterdir()
    assert [status(program, each / f"shape-{shape}.c") for each in (faulty, SHAPES)] == [1, 0]


@pytest.mark.parametrize(
    ("shape", "body", "sizes"),
    [
        (
            "threadx-block",
            "static struct block_pool one, two; void *a, *b;"
            "_tx_block_pool_create(&one, 0, 12, memory, 100);"
            "_tx_block_pool_create(&two, 0, 20, memory + 100, 100);"
            "_tx_block_allocate(&one, &a, 0), _tx_block_allocate(&two, &b, 0);"
            "_tx_block_release(a), _tx_block_release(b);",
            [12, 20],
        ),
        (
            "mbedtls",
            "void *mbedtls_calloc(size_t, size_t), mbedtls_free(void *);"
            "mbedtls_memory_buffer_alloc_init((void *)memory, 200);"
            "mbedtls_free(mbedtls_calloc(3, 5));",
            [15],
        ),
    ],
    ids=["fixed blocks", "calloc alone"],
)
def test_a_program_is_traced_through_them(write, tmp_path, shape, body, sizes, target):
    source = f'#include "shape-{shape}.c"\nstatic char memory[200];\nint main(void) {{ {body} }}'
    options = {"include": [SHAPES], "targets": [target], "trace": tmp_path / "t.jsonl"}
    assert brklab.run(write("main.c", source), **options).passed
    calls = only(read_trace(tmp_path / "t.jsonl"), Call)
    assert [call.wanted for call in calls if call.op != "free" and call.result] == sizes
    assert len(calls) == 2 * len(sizes)


@pytest.mark.parametrize(
    ("key", "alloc", "why"),
    [
        ("blocksize = 8", "take(size)", "unknown key `blocksize` (did you mean block_size?)"),
        ("block_size = true", "take(size)", "key `block_size`: expected `int | str`, got `bool`"),
        ('max_size = "much"', "take(size)", "key `max_size`: 'much' is not a size"),
        ("min_size = 9\nmax_size = 8", "take(size)", "key `max_size`: 8 is too small"),
        ("regions = 9", "take(size)", "key `regions`: expected `int` <= 8"),
        ('targets = "avr"', "take(size)", "key `targets`: unknown target 'avr'"),
        ('variables = "a b"', "take(size)", "key `variables`: 'a b' is not a variable"),
        ('aliases = "copy"', "take(size)", "key `aliases`: 'copy' is not an alias"),
        ("", "take(8)", "must take `size`; for a pool of equal blocks, set `block_size`"),
        ("", "take(size) == 0", "must give its result through `out`"),
    ],
)
def test_a_wrong_key_or_value_is_named(adapter, key, alloc, why):
    with pytest.raises(BrklabError, match=re.escape(why)):
        replay(adapter(BOUNDED, key, alloc=alloc), "alloc(8)")
