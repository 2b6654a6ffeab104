"""An allocator's figures, errno, and stores beside its memory."""

import pytest

import brklab
from brklab import BrklabError
from support.paths import BUNDLED, GUESTS
from support.replays import blamed_line, checks, replay
from support.toolchains import MALLOC_FAMILY, arm_elf, glibc_elf

COUNTED = """
#include <stddef.h>
static _Alignas(8) char ucHeap[1024];
static size_t used, live, left = sizeof ucHeap;
char neighbour[8];
void *pvPortMalloc(size_t n)
{
    if (!n || n > sizeof ucHeap - used)
        return NULL;
    char *block = ucHeap + used;
    used += (n + 7) & -8, left -= TAKEN, live++;
    ((volatile char *)ucHeap)[MARK] = 0; /* mark */
    return block;
}
void vPortFree(void *block)
{
    if (block && !--live)
        left += used, used = 0;
}
size_t xPortGetFreeHeapSize(void) { return left; }
size_t xPortGetMinimumEverFreeHeapSize(void) { return LEAST; }
"""
SOUND = {"TAKEN": "((n+7)&-8)", "MARK": "block-ucHeap", "LEAST": "0"}
LOAD = "a = alloc(9); b = alloc(100); free(a); free(b)"


def counted(write, script, target="386", text=COUNTED, **changes):
    define = [f"{name}={value}" for name, value in (SOUND | changes).items()]
    return replay(write("heap.c", text), script, target, define=define)


def test_right_figures_pass(write, target):
    run = counted(write, f"{LOAD}; repeat(6); c = alloc(1024); d = alloc(1)", target)
    assert not run.findings and {"statistics", "stray-write"} <= set(run.checks)


@pytest.mark.parametrize(
    ("changes", "script", "words"),
    [
        ({"TAKEN": "n"}, LOAD, "1,035 bytes are free, but the heap has only 1,024"),
        ({"TAKEN": "0"}, "a = alloc(9)", "but the heap has only 1,024, and 9 are live"),
        ({"TAKEN": "((n+15)&-8)"}, f"{LOAD}; repeat(4)", "on the same blocks adds -16"),
        ({"TAKEN": "((n+7)&-8)+(n==9)"}, LOAD, "1,023 bytes are free, but an empty heap has 1,024"),
        ({"LEAST": "1024"}, LOAD, "were free at the lowest, but only 1,008 are free now"),
    ],
)
def test_a_wrong_figure_is_told(write, changes, script, words):
    finding = counted(write, script, **changes).findings[0]
    assert finding.check == "statistics" and words in finding.message


@pytest.mark.parametrize("storage", ["static ", ""])
@pytest.mark.parametrize(
    ("mark", "words"), [(1024, "0 after ucHeap"), (-1, "1 byte before ucHeap")]
)
def test_a_store_beside_a_declared_array_is_stray(write, storage, mark, words, target):
    text = COUNTED.replace("static _Alignas", f"{storage}_Alignas")
    run = counted(write, "a = alloc(1)", target, text, MARK=f"({mark}+(int)live-1)")
    assert checks(run) == ["stray-write"] and words in run.findings[0].message
    assert blamed_line(run, "stray-write").endswith("/* mark */")


def test_a_heap_without_figures_does_not_list_the_check():
    assert "statistics" not in replay("heap-base", LOAD).checks


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ('free_bytes = "no_such()"', "there is no function no_such"),
        ('free_bytes = "free(pointer)"', "this call has no `pointer`"),
        ('used_bytes = "malloc(8)[1]"', "only a statistics call picks a word"),
        ("used_bytes = true", "give a call"),
    ],
)
def test_a_wrong_statistics_call_names_its_key(write, call, words):
    source = BUNDLED / "faults/heap-base.c"
    with pytest.raises(BrklabError, match=f"functions.{call.split()[0]}.*{words}"):
        replay(write("a.toml", f'sources = "{source}"\n[functions]\n{call}'), LOAD)


def test_errno_counts_only_when_it_is_asked_for():
    assert "errno" not in replay("heap-base", "alloc(0xffffffff)").checks
    assert checks(replay("heap-base", "alloc(0xffffffff)", also=["errno"])) == ["errno"]


FAILURES = "limit 64K; alloc(1M); alloc(0xffffffff); calloc(1K, 1K); a = alloc(8); realloc(a, 1M)"


def test_a_heap_that_sets_errno_passes(target):
    run = replay("heap-firstfit", f"{FAILURES}; memalign(3, 8)", target, also=["errno"])
    assert not run.findings and "errno" in run.checks


@pytest.mark.sampled(4)
@pytest.mark.parametrize("library", ["newlib-nano", "picolibc", "glibc"])
def test_errno_and_mallinfo_are_found_in_a_c_library(library):
    keep = (*MALLOC_FAMILY, "mallinfo")
    path = glibc_elf(keep=keep) if library == "glibc" else arm_elf(library, "arm926", keep=keep)
    target = "386" if library == "glibc" else "armv5"
    run = replay(path, f"limit 64K; {LOAD}; alloc(1M)", target, also=["errno"])
    assert not run.findings and {"errno", "statistics"} <= set(run.checks)


def test_a_whole_program_is_held_to_the_reserved_stack(write):
    main = "void *_sbrk(int); int main(void) { return _sbrk(0x1000040) == 0; }"
    options = {"sources": [write("main.c", main)], "targets": ["386"], "sbrk": "own"}
    assert brklab.run("sbrk-into-stack", **options).passed
    result = brklab.run("sbrk-into-stack", also=["stack-reserve"], **options)
    assert [finding.check for finding in result.findings] == ["stack-reserve"]


def test_only_a_boards_sbrk_gives_dirty_memory(write):
    source = "char *SBRK(int); void *malloc(unsigned n) { return SBRK(n); }"
    source += "void *calloc(unsigned count, unsigned n) { return SBRK(count * n); }"
    path, script = write("trusting.c", source), "memory dirty; calloc(1, 8)"
    assert checks(replay(path, script, define=["SBRK=_sbrk"])) == ["not-zeroed"]
    assert checks(replay(path, script, define=["SBRK=sbrk"])) == []
    assert checks(replay(path, "calloc(1, 8)", define=["SBRK=_sbrk"])) == []


def test_a_block_is_filled_up_to_its_usable_size():
    guest, script = GUESTS / "far_states.toml", "a = alloc(1); b = alloc(1)"
    run = replay(guest, script, define=["FAULT=ROOMY"])
    assert checks(run) == ["corruption"] and "slots_usable" in blamed_line(run, "corruption")
    assert not replay(guest, script, define=["FAULT=NONE"]).findings
