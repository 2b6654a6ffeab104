"""`run --fail-alloc`."""

import re
import shlex

import pytest

import brklab
from support.marks import marked_line, places
from support.paths import BUNDLED, GUESTS
from support.toolchains import arm_elf, glibc_elf

PROGRAM = GUESTS / "misuse/out_of_memory.c"
CRASH = [("crash", marked_line(PROGRAM, "unchecked"))]


def failing(number, *arguments, program=PROGRAM, **options):
    if program == PROGRAM:
        options.setdefault("targets", ["armv5"])
    [run] = brklab.run(program, arguments, fail_alloc=number, budget=500_000, **options).runs
    return run


def test_a_finding_names_the_allocation_and_the_command_that_repeats_it(cli):
    done = cli("run", "--target", "386", "--fail-alloc", "each", PROGRAM, "unchecked")
    assert (done.returncode, done.stdout) == (1, "started\n")
    second = marked_line(PROGRAM, "second")
    assert re.search(
        rf"error\[crash\].* allocation 2 was made to fail in .*:{second}\)", done.stderr
    )
    command = shlex.split(re.search(r"^  repeat  (.*)", done.stderr, re.M)[1])
    assert command[:6] == ["brklab", "run", "--target", "386", "--fail-alloc", "2"]
    assert cli(*command[1:]).stderr.splitlines()[-1] == done.stderr.splitlines()[-1]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("way", ["abort", "assert", "errno", "leak", "halt"])
@pytest.mark.parametrize("cpu", ["386", "armv5", "cortex-m"])
def test_a_program_that_gives_up_in_good_order_has_passed(cpu, way):
    run = failing(2, way, targets=[cpu])
    assert (run.findings, run.failure) == ((), "")
    assert any("gave up in good order" in note for note in run.notes)


@pytest.mark.parametrize(("way", "check"), [("spin", "hang"), ("later", "abort"), ("no", "crash")])
def test_any_other_end_is_a_finding(way, check):
    assert [finding.check for finding in failing(2, way).findings] == [check]


def test_memcheck_finds_a_leak_on_the_path_that_gives_up():
    assert places(failing("each", "leak", memcheck=True)) == [
        ("leak", marked_line(PROGRAM, "first"))
    ]
    assert not failing("each", "errno", memcheck=True).findings


def test_memcheck_does_not_mend_the_failure_with_blocks_that_it_holds(write):
    text = "#include <stdlib.h>\nint main(void) { free(malloc(9)); return malloc(9) != 0; }"
    run = failing(2, program=write("held.c", text), targets=["386"], memcheck=True)
    assert (run.findings, run.succeeded, run.calls) == ((), 1, 3)
    assert not any("good order" in note for note in run.notes)


@pytest.mark.sampled
@pytest.mark.parametrize("library", ["newlib", "newlib-nano", "picolibc", "glibc"])
def test_a_librarys_own_start_up_is_left_alone_and_errno_is_set(library):
    program = glibc_elf([PROGRAM]) if library == "glibc" else None
    program = program or arm_elf(library, "cortex-m3", [PROGRAM], semihosting=True)
    run = failing("each", "errno", program=program)
    assert (run.findings, run.failure) == ((), "")
    assert places(failing("each", "unchecked", program=program)) == CRASH


def test_two_unchecked_lines_of_one_function_are_two_findings(cli, write):
    text = """#include <stdlib.h>
        int main(void) {
            *(volatile char *)malloc(1) = 1;
            *(volatile char *)malloc(2) = 2;
        }"""
    report = cli("run", "--fail-alloc", "each", write("two.c", text)).stderr
    assert re.findall(r"FAILED crash in main .*:(\d)\) on 386, armv5", report) == ["3", "4"]


def test_a_baseline_knows_a_crash_by_the_library_function_that_it_showed_in(cli, tmp_path):
    options = "--target", "386", "--fail-alloc", "2", PROGRAM, "unchecked"
    assert "FAILED crash in main" in cli("run", "--write-baseline", "known", *options).stderr
    assert "strcpy" in (tmp_path / "known").read_text()
    assert "known from the baseline" in cli("run", "--baseline", "known", *options).stderr


def test_each_run_gets_the_same_input(run):
    options = "--target", "386", "--fail-alloc", "each", PROGRAM, "input"
    assert run(*options, input="abort").checks == []
    assert run(*options, input="other").checks == ["crash"]


def test_recursion_makes_no_new_stack():
    assert "at 2 of its 2 allocating stacks" in failing("each", "recurse").notes[-1]


def test_a_number_that_is_never_reached_is_told():
    run = failing(3, "unchecked")
    assert not run.findings
    assert "nothing was made to fail: the program made only 2 allocations" in run.notes


def test_a_hook_that_never_returns_is_a_way_to_give_up(write):
    program = write(
        "hook.c",
        """#include "FreeRTOS.h"
        volatile int led;
        void vApplicationMallocFailedHook(void) { for (;;) led = !led; }
        int main(void) { char *volatile block = pvPortMalloc(9); block[0] = 1; return 0; }""",
    )
    sources = [BUNDLED / "shapes/shape-freertos.c"]
    run = failing(1, program=program, sources=sources, targets=["cortex-m"])
    assert (run.findings, run.failure) == ((), "")
    assert "the program gave up in good order: it halted" in run.notes


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--fail-alloc", "0"], "from 1"),
        (["--fail-alloc", "all"], "neither the number"),
        (["--fail-alloc", "Each", "--gdb", "0"], "one run"),
        (["--fail-alloc", "each", "--heap-profile", "out"], "one run"),
    ],
)
def test_bad_options_are_named(refusal, options, cause):
    assert cause in refusal("run", *options, PROGRAM)
