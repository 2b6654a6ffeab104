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
