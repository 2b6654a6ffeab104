"""Each program is compiled by gcc against newlib, and run by qemu: no part of brklab is in it."""

import re
import signal

import pytest

import brklab
from brklab._api.options import request_for
from brklab._loader.spec import locate
from brklab._report.reproducer.calls import Calls
from brklab._trace.steps import Step
from support.paths import BUNDLED
from support.replays import collection, replay
from support.reproducers import status
from support.toolchains import arm_elf, require_version

TRAP_MISALIGNED = ("-fsanitize=alignment", "-fsanitize-undefined-trap-on-error")
# One guest for each way of showing a fault, and for each kind of memory.
SAMPLE = """
    arena-odd-start arena-round-down arena-extra-page arena-word-count arena-highest-hole
    arena-assumed-shrink arena-unchecked-brk heap-long-copy heap-short-copy heap-last-only
    heap-greedy-trim heap-across-gap heap-odd-start heap-empty-start heap-header-wrap
    sbrk-null-failure sbrk-no-shrink sbrk-no-limit sbrk-new-break
    heap-one-merge heap-dropped-holes heap-end-marker heap-errno-cleared
""".split()  # noqa: SIM905


def write_program(folder, guest, script, check, target="armv5", **options):
    run = replay(guest, script, target, reproducer=folder, **options)
    [finding] = [finding for finding in run.findings if finding.check == check]
    [program] = folder.glob(f"{check}-*.c")
    assert f"C reproducer in {program}" in finding._evidence.notes
    return program


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("library", "script", "check"),
    [
        ("newlib", "a = calloc(0x10000, 0x10000)", "size-wrap"),
        ("newlib-nano", "a = calloc(0x10000, 0x10000)", "size-wrap"),
        ("newlib-nano", "a = memalign(64, 0xffffffc5)", "size-wrap"),
        ("newlib", "a = alloc(24); b = realloc(a, 0x7fffffe5)", "crash"),
        ("newlib-nano", "a = alloc(1); b = alloc(5); c = realloc(a, 9)", "over-read"),
    ],
)
def test_newlibs_faults_show_under_qemu(library, script, check, tmp_path):
    require_version(library, "3.3.0")
    program = write_program(tmp_path, arm_elf(library, "arm926"), script, check)
    specs = ["--specs=nano.specs"] if library == "newlib-nano" else []
    assert status(program, *specs) == (-signal.SIGSEGV if check == "crash" else 1)
    assert status(program, locate("heap-firstfit")) == 0


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    "row", [row for row in collection() if row.guest in SAMPLE and row.target == "armv5"], ids=str
)
def test_a_planted_fault_shows_and_its_sound_twin_passes(row, tmp_path):
    program = write_program(tmp_path, row.guest, row.script, row.check)
    assert status(program, locate(row.guest)) == 1
    assert status(program, locate(row.guest.split("-")[0] + "-base")) == 0


def test_a_pool_and_an_adapters_argument_order_carry_over(write, tmp_path):
    shapes = BUNDLED / "shapes"
    write("pool.h", (shapes / "pool.h").read_text().replace("length, USED);", "length, 0);"))
    faulty = write("shape-custom.c", (shapes / "shape-custom.c").read_text())
    adapter = write("a.toml", (shapes / "shape-custom.toml").read_text())
    program = write_program(tmp_path / "out", adapter, "int = alloc(8); b = alloc(8)", "overlap")
    assert status(program, faulty) == 1
    assert status(program, shapes / "shape-custom.c") == 0


def test_an_injected_refusal_carries_over(write, tmp_path):
    text = "#include <unistd.h>\nvoid *malloc(size_t n) { return (char *)sbrk(n + 8) + 8; }\n"
    faulty = write("trusting.c", text)
    program = write_program(tmp_path / "out", faulty, "refuse_brk(); a = alloc(8)", "out-of-bounds")
    assert status(program, faulty) == 1
    assert status(program, locate("heap-firstfit")) == 0


ADDRESS_WRAP = """
#include <stddef.h>
#include <stdint.h>
static uintptr_t next, end;
void pool_init(void *start, void *stop) { next = (uintptr_t)start, end = (uintptr_t)stop; }
void *pool_take(size_t size)
{
    if (size > SIZE_MAX - 1024)
        return NULL;
    size = (size + 7) / 8 * 8;
    if (next + size > end)
        return NULL;
    return (void *)((next += size) - size);
}
"""


@pytest.mark.slow
def test_a_sum_that_wraps_at_one_address_shows_at_another(write, tmp_path):
    faulty = write("pool.c", ADDRESS_WRAP)
    sound = write("sound.c", ADDRESS_WRAP.replace("next + size > end", "size > end - next"))
    calls = 'init = "pool_init(pool, pool_end)"\nfunctions.alloc = "pool_take(size)"'
    adapter = write("a.toml", f'sources = "pool.c"\n{calls}')
    options = {"targets": ["armv5"], "only": ["size-wrap"], "reproducer": tmp_path / "out"}
    brklab.fuzz(adapter, cases=0, jobs=1, **options)
    [program] = (tmp_path / "out").iterdir()
    assert (status(program, faulty), status(program, sound)) == (1, 0)


def test_a_misaligned_access_shows_under_the_sanitizer(tmp_path):
    program = write_program(tmp_path, "heap-odd-guard", "a = alloc(1)", "alignment")
    assert TRAP_MISALIGNED[1] in program.read_text()
    assert status(program, *TRAP_MISALIGNED, locate("heap-odd-guard")) == -signal.SIGILL
    assert status(program, *TRAP_MISALIGNED, locate("heap-base")) == 0


@pytest.mark.slow
def test_dlmallocs_misaligned_store_is_real(dlmalloc, tmp_path):
    """It needs an odd break, and the refusal of the request that would end it on a page."""
    script = "offset 1; limit 4096; a = alloc(1)"
    flags = (*TRAP_MISALIGNED, "-DHAVE_MMAP=0", "-Dmalloc_getpagesize=4096", dlmalloc)
    program = write_program(tmp_path, dlmalloc, script, "alignment")
    assert status(program, *flags) == -signal.SIGILL
    even = tmp_path / "even.c"
    even.write_text(re.sub(r"(HEAP_START|HEAP_END) = (\d+)", r"\1 = \2 & ~7", program.read_text()))
    assert status(even, *flags) == 0


def test_a_fault_that_no_program_can_see_says_so(write, tmp_path):
    text = "static char ucHeap[64];\nvoid *pvPortMalloc(unsigned n) { return ucHeap + 32; }\n"
    run = replay(write("heap.c", text), "a = alloc(40)", reproducer=tmp_path / "out")
    assert any(note.startswith("no C reproducer: ") for note in run.findings[0]._evidence.notes)
    assert not (tmp_path / "out").exists()


def test_naming_a_block_does_not_look_through_the_others():
    compared = []

    class Name(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            compared.append(other)
            return str.__eq__(self, other)

    [guest] = request_for("heap-base", {"targets": ["386"]}).load()
    steps = [Step("alloc", 8, Name(f"a{number}")) for number in range(500)] * 2
    calls = Calls(guest.allocator, "overlap", must_fail=False)
    assert (len(calls.body(steps)), len(calls.variables)) == (1000, 500)
    assert len(compared) < 10 * len(steps)


def test_a_wrong_figure_shows_in_a_program(tmp_path):
    script = "a = alloc(17); b = realloc(a, 1); free(b)"
    program = write_program(tmp_path, "heap-spare-count", script, "statistics")
    assert status(program, locate("heap-spare-count")) == 1
    zero = tmp_path / "zero.c"
    zero.write_text("struct s { int w[10]; }; struct s mallinfo2(void) { return (struct s){0}; }")
    assert status(program, locate("heap-base"), zero) == 0
