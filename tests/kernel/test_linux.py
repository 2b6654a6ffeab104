"""Static Linux files: the kernel's memory calls, and allocators driven from `main`."""

import pytest

import brklab
from brklab._loader.guest import load_guests
from brklab._loader.spec import GuestSpec
from brklab._machine.memory import READ
from brklab._process.caller import Caller
from brklab._trace.case import Conditions
from brklab._trace.events import Brk, Grant
from support.paths import BUNDLED
from support.replays import checks, only, replay, traced
from support.toolchains import arm_elf, glibc_elf


def test_memory_calls_answer_as_linux_does(capfd):
    assert brklab.run(glibc_elf(("mapper.c",))).passed
    answers = [int(line.rpartition(": ")[2]) for line in capfd.readouterr().out.splitlines()]
    assert answers == [3, 3, 3, 0, 1, 1, 1, 0, 0, 1, 1, 1, 0, 1]


@pytest.mark.parametrize("page", ["unmapped", "protected"])
def test_a_store_to_a_lost_page_crashes(page):
    [finding] = brklab.run(glibc_elf(("mapper.c",)), [page]).findings
    assert (finding.check, finding.function) == ("crash", "main")


def test_start_up_is_kept_out_of_the_trace_and_the_limit():
    run, events = traced(glibc_elf(), "a = alloc(24)", brk_limit=0)
    assert (run.succeeded, only(events, Brk)) == (1, [])


def test_large_blocks_are_mapped_moved_and_unmapped():
    run, events = traced(glibc_elf(), "a = alloc(1M); b = alloc(1M); a = realloc(a, 3M); free(b)")
    assert checks(run) == []
    grants = [(each.step, each.revoked) for each in only(events, Grant) if each.source == "mmap"]
    assert grants == [(1, False), (2, False), (3, False), (3, True), (4, True)]


def test_a_refused_brk_leaves_glibc_its_fallback():
    run, events = traced(glibc_elf(), "a = alloc(100K); refuse_brk(); b = alloc(100K)")
    [refused] = only(events, Brk)
    assert refused.error
    assert refused.stack[0].function == "sysmalloc"
    assert (run.succeeded, checks(run)) == (2, [])


def test_the_limit_bounds_mappings_too():
    run, [header, *_] = traced(glibc_elf(), "a = alloc(900K); b = alloc(2M)", brk_limit=1 << 20)
    assert ([bool(result) for result in run.results], checks(run)) == ([True, False], [])
    assert 2 << 20 < header.capacity < 5 << 19


def test_one_kernels_state_can_be_restored_in_another():
    [guest] = load_guests(GuestSpec(str(glibc_elf())))
    first, second = Caller(guest, 8 << 20), Caller(guest, 8 << 20)
    malloc, blocks = guest.allocator.functions["alloc"], []
    for caller, size in (first, 1 << 20), (second, 4 << 20):
        caller.start(Conditions(limit=8 << 20))
        blocks.append(caller.call(malloc, {"size": size}, lambda: 100_000))
    memory, far = second.process.memory, blocks[1] + (2 << 20)
    memory.set_word(far, 1)
    second.traps.restore(first.traps.save())
    assert memory.allows(blocks[0], 1 << 20, READ)
    assert (memory.allows(far, 4, READ), memory.word(far)) == (False, 0)


def test_a_start_up_that_never_reaches_main_is_bad_input():
    path = glibc_elf(flags=("-static", "-Wl,-e,abort"))
    with pytest.raises(brklab.BrklabError, match="did not get as far as main: abort was called"):
        traced(path, "a = alloc(1)")


@pytest.mark.parametrize(("core", "target"), [("arm926", "armv5"), ("cortex-a9", "armv7")])
def test_arm_linux_with_a_heap_that_only_maps(core, target):
    path = arm_elf("newlib", core, ("no_libc.c",), keep=(), flags=("-nostartfiles",))
    [run] = brklab.run(path).runs
    assert (run.failure, run.succeeded, checks(run)) == ("", 1, [])
    assert any("the break never moved" in note for note in run.notes)
    run = replay(path, "a = alloc(8); free(a)", target, brk_limit=4095)
    assert (run.results, checks(run)) == ((0,), [])


def test_a_pool_in_a_linux_file_has_the_size_that_was_asked_for():
    path = glibc_elf(("idle.c", BUNDLED / "shapes/shape-tlsf.c"), keep=())
    run = replay(path, "a = alloc(40K); b = alloc(40K)", brk_limit=64 << 10)
    assert ([bool(result) for result in run.results], checks(run)) == ([True, False], [])
