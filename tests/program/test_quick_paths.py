"""The unwinder in C and the judge's routine path give what the plain code does."""

import pytest

import brklab
from brklab._checks.judge import Judge
from brklab._program.c_tracer import CTracer
from support.paths import BUNDLED, GUESTS
from support.toolchains import arm_elf, glibc_elf

MISUSE = GUESTS / "misuse"
HEAPS = [c for c in sorted(BUNDLED.glob("faults/heap-*.c")) if "heap-base.h" in c.read_text()]
CHURN = f"""
#define SET_UP()
#define ALLOC malloc
#define FREE(block, size) free(block)
#define REALLOC(block, old, size) realloc(block, size)
#include "{MISUSE}/any_heap.c"
"""


@pytest.mark.sampled(2)
@pytest.mark.parametrize("build", ["arm926", "cortex-m0", "glibc", "cortex-m", "386"])
def test_both_unwinders_give_one_stack(build, monkeypatch):
    program, arguments, targets = MISUSE / "out_of_memory.c", ["recurse"], [build]
    if build not in ("386", "cortex-m"):
        sources, targets = [program], []
        program = glibc_elf(sources) if build == "glibc" else arm_elf("newlib", build, sources)
    pairs, start = [], CTracer.__init__

    def compare(tracer, process):
        start(tracer, process)
        tracer.on_entry = lambda opened: pairs.append((opened.stack, process.stacks.callers()))

    monkeypatch.setattr(CTracer, "__init__", compare)
    assert brklab.run(program, arguments, targets=targets).passed
    assert [native for native, _ in pairs] == [plain for _, plain in pairs]
    assert max(len(native) for native, _ in pairs) > 31


@pytest.mark.parametrize("sp", [0, 0xFFFFFFFE, 0xE8001FFE, 0x7FFFF000])
def test_a_wild_stack_pointer_is_the_guests_crash(write, sp):
    program = write(
        "wild.c",
        f"""#include <stdlib.h>
        int main(void) {{ free(malloc(1)); __asm__("mov ${sp}, %esp; jmp malloc"); }}""",
    )
    [run] = brklab.run(program, targets=["386"], memcheck=True).runs
    assert {finding.check for finding in run.findings} & {"crash", "size-wrap"}


@pytest.mark.sampled(3)
@pytest.mark.parametrize("heap", HEAPS, ids=lambda c: c.stem)
@pytest.mark.parametrize("memcheck", [False, True])
def test_the_routine_path_changes_no_verdict(heap, memcheck, write, monkeypatch):
    def judged():
        options = {"sources": [heap], "targets": ["386"], "budget": 3_000_000, "memcheck": memcheck}
        return brklab.run(write("churn.c", CHURN), ["churn"], **options).runs

    quick = judged()
    monkeypatch.setattr(Judge, "_follow_routine", lambda *_: False)
    assert quick == judged()
    assert quick[0].calls or quick[0].findings
