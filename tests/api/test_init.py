import tomllib

import pytest

import brklab
from brklab import BrklabError
from support.paths import BUNDLED
from support.replays import checks, replay
from support.toolchains import arm_elf

OWNED_CONTEXT = """\
#include <stddef.h>
typedef struct { char *next, *end; } bump;
void irq_off(void);
void kheap_init(bump *heap, void *start, void *end) { heap->next = start, heap->end = end; }
void *kheap_alloc(bump *heap, int flags, size_t bytes)
{
    irq_off();
    return bytes > (size_t)(heap->end - heap->next) ? NULL : (heap->next += bytes) - bytes;
}
size_t kheap_free_bytes(bump *heap) { return heap->end - heap->next; }
void kheap_release(void *block, size_t size, bump *heap) {}
"""


def test_a_draft_from_debug_information_runs_as_it_is(write, cli, tmp_path):
    write("src/k heap.c", OWNED_CONTEXT)
    (tmp_path / "test").mkdir()
    done = cli("init", "src/k heap.c", "-D", "A=1", "--target", "386", "-o", "test/k.toml")
    assert done.returncode == 0, done.stderr
    draft = tomllib.loads((tmp_path / "test/k.toml").read_text())
    assert (draft["sources"], draft["define"]) == (["../src/k heap.c"], ["A=1"])
    assert (draft["stubs"], draft["init"]) == (["irq_off"], ["kheap_init(scratch, pool, pool_end)"])
    assert draft["functions"] == {
        "alloc": "kheap_alloc(scratch, 0, size)",
        "free": "kheap_release(pointer, size, scratch)",
    }
    run = replay(tmp_path / "test/k.toml", "a = alloc(8); b = alloc(8); free(a)")
    assert (run.succeeded, checks(run)) == (2, [])


def test_a_draft_matches_the_written_adapter():
    draft = tomllib.loads(brklab.init(BUNDLED / "shapes/shape-custom.c", targets=["386"]))
    written = tomllib.loads((BUNDLED / "shapes/shape-custom.toml").read_text())
    del written["functions"]["self_check"]
    assert (draft["init"], draft["functions"]) == (written["init"], written["functions"])


def test_a_known_binary_gets_its_preset(tmp_path):
    draft = tomllib.loads(brklab.init(arm_elf("newlib", "cortex-m3"), tmp_path / "a.toml"))
    assert draft["preset"] == "newlib"
    assert replay(tmp_path / "a.toml", "a = alloc(8)", "cortex-m").succeeded == 1


def test_a_draft_replaces_nothing(write):
    with pytest.raises(BrklabError, match="never replaces"):
        brklab.init("shape-tlsf", write("mine.toml", "version = 1\n"))


UNDEFINED = """
#include <stddef.h>
extern unsigned counts[4];
void *port_memset(void *, int, size_t);
int port_lock(void);
void port_unlock(void), send(void);
size_t round_up(size_t);
static _Alignas(8) char heap[4096];
void report(void) { send(); }
void *h_alloc(size_t size)
{
    if (!port_lock() || size > 100 || counts[3] > 3000)
        return NULL;
    char *block = port_memset(heap + counts[3], 0, size);
    counts[3] += ROUNDED;
    port_unlock();
    return block;
}
"""
SETTINGS = """
#include <stdbool.h>
#include <stddef.h>
static char *next, *end;
bool q_init(void *base, void *limit, size_t slots, size_t alignment)
{
    return next = base, end = limit, slots && alignment;
}
int q_acquire(void **block) { return end - next < 24 ? -1 : (*block = (next += 24) - 24, 0); }
"""


def test_a_draft_stands_in_only_for_what_does_no_work(write, tmp_path):
    source, path = write("heap.c", UNDEFINED), tmp_path / "a.toml"
    draft = tomllib.loads(
        brklab.init(source, path, targets=["cortex-m"], define=["ROUNDED=size+3&~3"])
    )
    assert (draft["targets"], draft["alignment"]) == (["cortex-m"], 4)
    assert (draft["lock"], draft["unlock"]) == ("port_lock = 1", "port_unlock")
    assert "stubs" not in draft
    assert (draft["aliases"], draft["variables"]) == (["port_memset = memset"], ["counts"])
    [run] = brklab.replay(path, write("s.calls", "alloc(9); alloc(9)")).runs
    assert (run.target, run.succeeded, checks(run)) == ("cortex-m", 2, [])


def test_a_draft_names_the_function_whose_work_matters(write):
    text = brklab.init(
        write("heap.c", UNDEFINED), targets=["386"], define=["ROUNDED=round_up(size)"]
    )
    assert "TO DO: no source defines round_up, whose work may matter" in text
    assert "round_up" not in str(tomllib.loads(text).get("stubs"))


def test_a_draft_names_the_values_that_it_could_not_know(write, tmp_path):
    text = brklab.init(write("heap.c", SETTINGS), tmp_path / "a.toml", targets=["386"])
    assert "q_init's slots; the size of its blocks" in text
    draft = tomllib.loads(text)
    assert draft["init"] == ["q_init(pool, pool_end, 64, alignment) == true"]
    assert draft["functions"] == {"alloc": "q_acquire(out) == 0"}
    assert replay(tmp_path / "a.toml", "alloc(1); alloc(1)").succeeded == 2


def test_a_draft_calls_a_cxx_class(write, tmp_path):
    source = """
        namespace fw { struct Arena { void init(char *, unsigned); void *allocate(unsigned);
                                      char *next, *end, table[5000]; }; }
        void fw::Arena::init(char *memory, unsigned size) { next = memory, end = memory + size; }
        void *fw::Arena::allocate(unsigned size) { return size > 64 ? 0 : (next += 64) - 64; }
    """
    draft = tomllib.loads(brklab.init(write("arena.cpp", source), tmp_path / "a.toml"))
    assert draft["functions"] == {"alloc": "fw::Arena::allocate(&heap_state, size)"}
    assert replay(tmp_path / "a.toml", "alloc(1); alloc(1)").succeeded == 2
