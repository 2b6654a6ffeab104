"""`run --memcheck` on many allocators, and what it must leave undisturbed."""

import json
import re

import pytest

import brklab
from support.marks import marked_line, places
from support.paths import BUNDLED, GUESTS
from support.toolchains import arm_elf, glibc_elf

ANY_HEAP, CARE = GUESTS / "misuse/any_heap.c", GUESTS / "misuse/care.c"
MISUSES = ["overrun", "use-after-free", "bad-free", "leak"]
POOL = "#include <stddef.h>\nstatic _Alignas(16) char pool[8192];\nstatic long control[8];\n"
FREERTOS = """
#include "FreeRTOS.h"
void vApplicationMallocFailedHook(void) { static int calls; assert(!calls++); }
#define SET_UP()
#define ALLOC pvPortMalloc
#define FREE(block, size) vPortFree(block)
"""
HEAPS = {
    "freertos": FREERTOS,
    "tlsf": """
        void *tlsf_create_with_pool(void *, size_t), *tlsf_malloc(void *, size_t);
        void *tlsf_realloc(void *, void *, size_t), tlsf_free(void *, void *);
        int tlsf_check(void *);
        #define SET_UP() tlsf_create_with_pool(pool, sizeof pool)
        #define ALLOC(size) tlsf_malloc(pool, size)
        #define FREE(block, size) (tlsf_free(pool, block), tlsf_check(pool))
        #define REALLOC(block, old, size) tlsf_realloc(pool, block, size)
    """,
    "threadx": """
        unsigned _tx_byte_pool_create(void *, char *, void *, unsigned long);
        unsigned _tx_byte_allocate(void *, void **, unsigned long, unsigned long);
        unsigned _tx_byte_release(void *);
        #define SET_UP() _tx_byte_pool_create(control, 0, pool, sizeof pool)
        #define ALLOC(size) ({ void *b; _tx_byte_allocate(control, &b, size, 0) ? 0 : b; })
        #define FREE(block, size) if (_tx_byte_release(block)) abort()
    """,
    "threadx-block": """
        unsigned _tx_block_pool_create(void *, char *, unsigned long, void *, unsigned long);
        unsigned _tx_block_allocate(void *, void **, unsigned long), _tx_block_release(void *);
        #define SET_UP() _tx_block_pool_create(control, 0, 48, pool, sizeof pool)
        #define ALLOC(size) ({ void *b; _tx_block_allocate(control, &b, 0) ? 0 : b; })
        #define FREE(block, size) _tx_block_release(block)
    """,
    # It asserts that each call is told the true size of its block.
    "layout": """
        int layout_init(void *, size_t);
        void *layout_alloc(size_t, size_t), layout_dealloc(void *, size_t, size_t);
        void *layout_realloc(void *, size_t, size_t, size_t);
        #define SET_UP() layout_init(pool, sizeof pool)
        #define ALLOC(size) layout_alloc(size, 8)
        #define FREE(block, size) layout_dealloc(block, size, 8)
        #define REALLOC(block, old, size) layout_realloc(block, old, 8, size)
    """,
}


def memcheck(program, *arguments, target="386", **options):
    targets = [] if str(program).endswith(".elf") else [target]
    [run] = brklab.run(program, arguments, memcheck=True, targets=targets, **options).runs
    return run


def at(source, *pairs):
    return [(check, marked_line(source, mark)) for check, mark in pairs]


@pytest.fixture(params=HEAPS)
def on_a_heap(request, write):
    main = write("main.c", f'{POOL}{HEAPS[request.param]}\n#include "{ANY_HEAP}"\n')
    shape = BUNDLED / f"shapes/shape-{request.param}.c"
    adapter = shape.with_suffix(".toml")
    guest, more = (adapter, main) if adapter.exists() else (main, shape)

    def run(mode, **options):
        options |= {"sources": [more], "define": ["configTOTAL_HEAP_SIZE=4096"]}
        [run] = brklab.run(guest, [mode], targets=["cortex-m"], **options).runs
        return run

    return run


@pytest.mark.sampled(2)
def test_each_misuse_is_found_on_any_heap_and_the_run_goes_on(on_a_heap):
    run = on_a_heap("misuse", memcheck=True)
    assert places(run) == at(ANY_HEAP, *zip(MISUSES, MISUSES, strict=True))
    assert not run.failure


@pytest.mark.sampled(2)
def test_a_small_heap_serves_a_sound_program_in_one_run(on_a_heap):
    run = on_a_heap("churn", memcheck=True)
    assert (run.findings, run.failure, run.calls) == ((), "", 3000)
    assert set(MISUSES) <= set(run.checks)
    assert not any("run again" in note for note in run.notes)


@pytest.mark.sampled
def test_a_heap_gives_as_many_blocks_as_without_memcheck(on_a_heap, capfd):
    plain, printed = on_a_heap("fill"), capfd.readouterr().out
    checked = on_a_heap("fill", memcheck=True)
    assert (checked.findings, checked.succeeded) == ((), plain.succeeded)
    assert capfd.readouterr().out == printed


def test_held_blocks_are_given_up_before_an_allocation_fails():
    run = memcheck(CARE, "large", brk_limit=64 << 10)
    assert (run.failure, places(run)) == ("", at(CARE, ("use-after-free", "after-the-large-one")))
    assert not any("run again" in note for note in run.notes)


@pytest.mark.slow
def test_a_restart_repeats_the_input_and_keeps_the_findings_but_not_the_output(run):
    options = "--target", "386", "--brk-limit", "64K", CARE, "fill"
    plain, checked = run(*options, input="hi\n"), run("--memcheck", *options, input="hi\n")
    assert checked.stdout == plain.stdout
    assert plain.stdout.startswith("read hi\n")
    assert [f["line"] for f in checked.run["findings"]] == [marked_line(CARE, "before-the-restart")]
    assert "was run again" in checked.stderr


@pytest.mark.sampled(2)
@pytest.mark.parametrize("use", ["usable", "sbrk"])
@pytest.mark.parametrize("library", ["newlib", "newlib-nano", "glibc", None])
def test_memory_that_the_program_was_given_is_its_own(library, use):
    program = CARE
    if library:
        is_linux = library == "glibc"
        program = glibc_elf([CARE]) if is_linux else arm_elf(library, "cortex-m3", [CARE])
    run = memcheck(program, use)
    assert (run.findings, run.failure) == ((), "")
    assert run.succeeded


def test_a_wrecked_header_is_one_finding_and_harms_no_allocator():
    run = memcheck(CARE, "wreck")
    assert (run.failure, run.calls, places(run)) == ("", 600, at(CARE, ("overrun", "wrecks")))
    assert "8 bytes before" in run.findings[0].message


def test_what_an_overrun_puts_in_the_padding_stays_there(write, capfd):
    text = """#include <stdio.h>
        #include <stdlib.h>
        int main(void) {
            volatile char *block = malloc(4);
            block[4] = 'x';
            free(malloc(1));
            putchar(block[4]);
        }"""
    assert places(memcheck(write("padding.c", text)))[:2] == [("overrun", 5), ("overrun", 7)]
    assert capfd.readouterr().out == "x"


@pytest.mark.slow
def test_a_busy_loop_does_not_push_a_rare_block_out():
    [finding] = memcheck(CARE, "rare").findings
    assert (finding.check, finding.line) == ("use-after-free", marked_line(CARE, "long-after"))
    assert finding._evidence.related[1][1][0].line == marked_line(CARE, "rare")


def test_empty_blocks_may_share_an_address(write):
    program = write(
        "empty.c",
        """#include <stdlib.h>
        static _Alignas(16) char pool[1 << 16];
        static size_t used;
        __attribute__((noinline)) void *malloc(size_t size) {
            return pool + (used += size) - size;
        }
        __attribute__((noinline)) void free(void *block) { __asm__ volatile("" :: "r"(block)); }
        int main(void) { for (int i = 0; i < 300; i++) free(malloc(0)); }""",
    )
    run = memcheck(program)
    assert (run.findings, run.failure, run.calls) == ((), "", 600)


def test_fields_beside_a_pool_are_the_programs_and_a_size_that_it_refuses_is_not_padded(write):
    program = write(
        "pool.c",
        """#include <stddef.h>
        static struct { volatile int used; _Alignas(8) char slots[64][32]; void *spare; } pool;
        void *malloc(size_t size) {
            void **block = pool.spare;
            if (size > 32 || !block)
                return size > 32 || pool.used == 64 ? NULL : pool.slots[pool.used++];
            return pool.spare = *block, block;
        }
        void free(void *block) { *(void **)block = pool.spare, pool.spare = block; }
        int main(void) {
            char *volatile stale = malloc(32), *volatile next;
            free(stale);
            next = malloc(32);
            stale[0] = pool.used;
            free(next);
        }""",
    )
    assert places(memcheck(program)) == [("use-after-free", 14)]


def test_the_header_of_a_first_block_in_an_undeclared_array_is_the_heaps(write):
    program = write(
        "array.c",
        """#include <stddef.h>
        static _Alignas(8) size_t pool[999], used;
        void *malloc(size_t size) {
            size_t *header = pool + used;
            return used += 2 + (size + 7) / 8 * 2, *header = size, header + 2;
        }
        void free(void *block) { __asm__ volatile("" :: "r"(block)); }
        int main(void) { char *volatile block = malloc(9); block[-1] = 1; free(block); }""",
    )
    assert places(memcheck(program)) == [("overrun", 8)]


def test_an_arena_is_checked_too(write):
    program = write(
        "arena.c",
        f"""#define main unused_main
        #include "{BUNDLED}/arenas/arena-freelist.c"
        #undef main
        void *volatile kept;
        int main(void) {{
            uint64_t stat;
            initBloc();
            volatile char *block = sysAlloc(100, &stat);
            kept = sysAlloc(100, &stat);
            stat = block[100];
            sysFree((void *)block, 100, &stat);
            return block[0] * 0;
        }}""",
    )
    assert places(memcheck(program)) == [("overrun", 10), ("use-after-free", 12)]


def test_a_huge_block_is_exact_to_the_byte():
    assert places(memcheck(CARE, "huge")) == at(CARE, ("overrun", "past-the-huge"))


def test_leaks_are_grouped_by_where_they_were_made(cli):
    done = cli("run", "--memcheck", "--junit", "out.xml", CARE, "leaks")
    assert re.findall(r"^error\[leak\]: (.*)", done.stderr, re.M) == [
        "nothing points to 30 bytes in 5 blocks",
        "nothing points to 8 bytes in 1 block",
        "nothing points to 7 bytes in 1 block",
        "only leaked blocks point to 4,000 bytes in 1 block",
    ]
    assert done.stderr.count("seen:  386, armv5") == 4


def test_a_second_free_of_a_reused_address_names_the_earlier_holders(cli):
    report = cli("run", "-q", "--target", "386", CARE, "twice").stderr
    assert re.search(r"error\[bad-free\]: the block at 0x\w+ is freed twice", report)
    assert re.search(r"the last holder, k .* at other_holder", report)
    line = marked_line(CARE, "first-holder")
    assert re.search(rf"an earlier holder, a .* in step 1, at \w+ \(.*care.c:{line}\)", report)
    assert "a was first freed in step 2" in report


def test_under_memcheck_it_names_the_one_block():
    [finding] = memcheck(CARE, "twice").findings
    assert re.fullmatch(r"a \(0x\w+\) is freed twice", finding.message)


def test_statistics_see_all_memory_come_back(write):
    program = write(
        "figures.c",
        """#include <malloc.h>
        #include <stdlib.h>
        int main(void) {
            free(malloc(1));
            int before = mallinfo().uordblks;
            free(malloc(100));
            return mallinfo().uordblks != before;
        }""",
    )
    run = memcheck(arm_elf("newlib", "cortex-m3", [program]))
    assert (run.findings, run.failure) == ((), "")


def test_another_procs_stack_keeps_a_block(write):
    program = write(
        "procs.c",
        """#include <plan9.h>
        #include <stdlib.h>
        enum { RFPROC = 1 << 4, RFMEM = 1 << 5 };
        int never, ready;
        int main(void) {
            if (!plan9_rfork(RFPROC | RFMEM)) {
                char *volatile mine = malloc(10);
                plan9_semrelease(&ready, 1);
                plan9_semacquire(&never, 1);
                return mine[0];
            }
            plan9_semacquire(&ready, 1);
            return 0;
        }""",
    )
    run = memcheck(program)
    assert (run.findings, run.failure, run.succeeded) == ((), "", 1)


def test_without_the_option_a_pass_does_not_list_its_checks():
    [run] = brklab.run(CARE, ["leaks"], targets=["386"]).runs
    assert (run.findings, set(run.checks) & set(MISUSES)) == ((), {"bad-free"})


def test_to_name_one_of_its_checks_is_to_ask_for_it():
    [run] = brklab.run(CARE, ["leaks"], targets=["386"], only=["leak"]).runs
    assert (run.checks, len(run.findings)) == (("leak",), 4)


def test_a_trace_shows_the_programs_own_calls(tmp_path):
    def calls(**options):
        brklab.run(CARE, ["wreck"], targets=["386"], trace=tmp_path / "trace", **options)
        events = map(json.loads, (tmp_path / "trace").read_text().splitlines())
        return [(e["op"], e.get("size")) for e in events if e["event"] == "call"]

    assert calls(memcheck=True) == [("alloc", 24), ("free", None)] * 300


def test_a_program_with_no_known_allocator_is_refused(refusal, write):
    program = write("empty.c", "int main(void) { return 0; }")
    assert "no allocator" in refusal("run", "--memcheck", program)


def test_a_go_program_is_refused(refusal, system):
    assert "is for C and C++" in refusal("run", "--memcheck", system)


@pytest.mark.slow
@pytest.mark.parametrize("cpu", ["386", "armv5", "cortex-m"])
def test_the_reported_misuses(shared, cpu):
    folder = shared / "inputs/programs"
    wanted = {
        "u": ("use-after-free", 8), "o": ("overrun", 9), "O": ("overrun", 10),
        "l": ("leak", 6), "d": ("bad-free", 12), "n": ("crash", 13),
    }  # fmt: skip
    for use, place in wanted.items():
        assert places(memcheck(folder / "misuse.c", use, target=cpu, brk_limit=1 << 20))[0] == place
    late = memcheck(folder / "late-double-free.c", target=cpu).findings[0]
    assert (late.check, late.line) == ("bad-free", 28)
    assert late._evidence.related[1][1][0].function == "load_image"
    null = memcheck(folder / "unchecked-null.c", target=cpu, fail_alloc="each")
    assert ("crash", 5) in places(null)
    devices = ["0x40000000+1M=0x20000"]
    loop = memcheck(folder / "superloop.c", target=cpu, mmio=devices, stop_after=2000)
    assert (loop.failure, places(loop)) == ("", [("leak", 10)])
