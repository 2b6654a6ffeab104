"""C's further entry points, and C++'s operators."""

import pytest

import brklab
from brklab import BrklabError
from brklab._trace.events import Call
from brklab._trace.file import read_trace
from brklab._trace.forms import FORMS
from brklab._trace.script import parse_script
from brklab._trace.steps import Step, format_step
from support.paths import BUNDLED
from support.replays import checks, only, replay
from support.reproducers import status

OPERATORS = BUNDLED / "shapes/shape-operators.cpp"
FAMILY = """
#include <assert.h>
#include "heap-base.h"
void *aligned_alloc(size_t to, size_t size)
{
    assert(size % to == 0);
    return memalign(WRONG == 1 ? 8 : to, size);
}
int posix_memalign(void **block, size_t to, size_t size)
{
    void *found = memalign(WRONG == 2 ? 8 : to, size);
    return found ? *block = found, 0 : 12;
}
void *reallocarray(void *block, size_t count, size_t size)
{
    return WRONG != 3 && count && size > -1u / count ? 0 : realloc(block, count * size);
}
void *valloc(size_t size) { return memalign(4096, size); }
void *heap_alloc_fast(size_t size) { return malloc(size); }
"""
PROGRAM = """
#include <vector>
struct alignas(64) Wide { char bytes[64]; };
int main()
{
    std::vector<int> numbers(3);
    Wide *volatile wide = new Wide;
    delete wide;
    MORE;
}
"""


def search(guest, **options):
    return brklab.fuzz(guest, targets=["armv5"], cases=100, jobs=1, **options).runs[0]


def test_every_form_is_written_as_it_is_read():
    for name, form in FORMS.items():
        numbers = {"size": 8 * ("size" in form.operands), "extra": 4 * (len(form.operands) > 1)}
        step = Step(form.op, block="a" * ("block" in form.operands), line=2, form=name, **numbers)
        assert parse_script(f"a = alloc(1)\n{format_step(step)}", "").steps[1] == step


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrong", "check", "call"),
    [
        (1, "alignment", "aligned_alloc"),
        (2, "alignment", "posix_memalign"),
        (3, "size-wrap", "reallocarray"),
    ],
)
def test_each_c_form_is_searched(write, tmp_path, wrong, check, call):
    path, options = write("heap.c", FAMILY), {"include": [BUNDLED / "faults"], "only": [check]}
    [finding] = search(
        path, define=[f"WRONG={wrong}"], reproducer=tmp_path / "out", **options
    ).findings
    assert f" = {call}(" in finding.steps[-1]
    [program] = (tmp_path / "out").iterdir()
    built = path, f"-I{BUNDLED / 'faults'}"
    assert [status(program, *built, f"-DWRONG={each}") for each in (wrong, 0)] == [1, 0]


@pytest.mark.slow
def test_a_sound_family_passes_and_the_rest_is_named(write):
    run = search(write("heap.c", FAMILY), include=[BUNDLED / "faults"], define=["WRONG=0"])
    assert not run.findings
    [note] = [note for note in run.notes if note.startswith("not called directly: ")]
    assert {"valloc", "heap_alloc_fast"} <= set(note.partition(": ")[2].split(", "))


def test_an_adapter_that_turns_memalign_off_turns_its_forms_off(write, allocator_of):
    write("heap.c", FAMILY)
    keys = f'sources = "heap.c"\ninclude = "{BUNDLED / "faults"}"\ndefine = "WRONG=0"\n'
    allocator = allocator_of(write("a.toml", f"{keys}functions.memalign = false"))
    assert ("memalign" in allocator.functions, list(allocator.forms)) == (False, ["reallocarray"])


def test_a_new_that_cannot_allocate_may_throw():
    run = replay(OPERATORS, "a = new_nothrow(1M); b = new(1M); c = new(8)")
    assert (run.calls, run.findings, run.failure) == (2, (), "")
    assert any("as C++ allows" in note for note in run.notes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sound", "faulty", "check", "last"),
    [
        ("return block ? block : throw std::bad_alloc();", "return block;", "null-new", "new("),
        ("heap.take(size, to)", "heap.take(size)", "alignment", "new_aligned("),
        (
            "[](size_t size) { return or_throw(heap.take(size",
            "[](size_t size) { return or_throw(heap.take(size + 4",
            "size-wrap",
            "new_array(",
        ),
        ("assert(size <= usable", "assert(size < usable", "abort", "delete_sized("),
    ],
    ids=["null", "aligned", "array", "sized"],
)
def test_each_operator_is_searched(write, sound, faulty, check, last):
    path = write("heap.cpp", OPERATORS.read_text().replace(sound, faulty))
    finding = search(path, include=[OPERATORS.parent], only=[check]).findings[0]
    assert last in finding.steps[-1]
    assert "_Z" not in finding.function + finding.message


@pytest.mark.slow
def test_operators_with_a_heap_of_their_own_are_kept_apart_from_malloc():
    run = search(OPERATORS, sources=[BUNDLED / "heaps/heap-firstfit.c"])
    assert not run.findings
    assert any("malloc" in note and "operator new" in note for note in run.notes)
    with pytest.raises(BrklabError, match="cannot be passed to realloc"):
        replay(OPERATORS, "a = new(8); realloc(a, 9)", sources=[BUNDLED / "heaps/heap-firstfit.c"])


def test_a_cxx_script_replays_on_a_heap_without_operators():
    run = replay("heap-firstfit", "a = new_array_aligned(8, 256); b = new(8); delete_sized(a)")
    assert (run.calls, run.results[0] % 256, checks(run)) == (3, 0, [])


def test_a_null_new_has_a_reproducer(tmp_path):
    replay("heap-null-new", "limit 4K; a = new(1M)", "armv5", reproducer=tmp_path)
    [program] = tmp_path.glob("null-new-*.c")
    assert status(program, BUNDLED / "faults/heap-null-new.c") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sources", "first"),
    [([], "malloc"), ([OPERATORS], "operator new(unsigned int)")],
    ids=["library", "own"],
)
def test_a_cxx_program_is_traced(write, tmp_path, sources, first, target):
    path, trace = write("main.cpp", PROGRAM), tmp_path / "t.jsonl"
    options = {"sources": sources, "targets": [target]}
    assert brklab.run(path, define=["MORE="], trace=trace, **options).passed
    calls = only(read_trace(trace), Call)
    assert (calls[0].entry.function, len(calls)) == (first, 4)
    assert [call.stack[0].line for call in calls[1:3]] == [7, 8]
    assert checks(brklab.run(path, define=["MORE=delete wide"], **options).runs[0]) == ["bad-free"]


def test_a_baseline_with_a_mangled_name_still_excuses(write):
    known = write("b.json", '{"version": 1, "known": [{"check": "null-new", "function": "_Znwj"}]}')
    run = replay("heap-null-new", "a = new(2G)", baseline=known)
    assert (run.findings, len(run.known)) == ((), 1)
