"""Firmware that uses devices, and never ends."""

import pytest

import brklab
from support.marks import marked_line, places
from support.paths import FIRMWARE
from support.toolchains import arm_elf

SOURCE = FIRMWARE / "main_loop.c"
DEVICES = ["0x40000000+0x20000000=2"]


@pytest.fixture(params=["newlib-nano", "picolibc", "source"])
def firmware(request):
    def run(*macros, **options):
        if request.param == "source":
            result = brklab.run(SOURCE, define=macros, targets=["cortex-m"], **options)
        else:
            flags = [f"-D{macro}" for macro in macros]
            keep = "SysTick_Handler", "USART1_IRQHandler"
            program = arm_elf(request.param, "cortex-m3", [SOURCE], flags=flags, keep=keep)
            result = brklab.run(program, **options)
        return result.runs[0]

    return run


def growing(run):
    return [note for note in run.notes if "keep growing" in note]


@pytest.mark.sampled
def test_a_stray_access_to_a_device_suggests_the_option(firmware):
    [finding] = firmware().findings
    assert (finding.check, finding.line) == ("crash", marked_line(SOURCE, "waits"))
    assert "add --mmio 0x40000000+0x20000000" in finding.message


@pytest.mark.sampled
def test_a_wait_for_a_device_names_it(firmware):
    [finding] = firmware(mmio=["0x40000000+0x20000000"], budget=100_000).findings
    assert (finding.check, finding.line) == ("hang", marked_line(SOURCE, "waits"))
    assert "add --mmio 0x40021000+4=VALUE" in finding.message


@pytest.mark.sampled
def test_the_smallest_device_answers_and_writes_are_ignored(firmware):
    devices = ["0x48000014+4=7", *DEVICES, " 0xE0000000 + 1M = 9 "]
    run = firmware("READS_BACK", mmio=devices)
    assert (run.findings, run.failure) == ((), "")
    assert firmware("READS_BACK", mmio=devices[1:]).failure


@pytest.mark.sampled(2)
def test_a_loop_that_is_stopped_passes_and_names_what_grows(firmware):
    run = firmware(mmio=DEVICES, stop_after=2000)
    assert (run.findings, run.failure, run.calls) == ((), "", 2000)
    [note] = growing(run)
    assert f"main_loop.c:{marked_line(SOURCE, 'loses')})" in note
    assert run.notes[-1] == (
        "2 interrupt handlers never ran, since brklab raises no interrupts: "
        "SysTick_Handler, USART1_IRQHandler"
    )


@pytest.mark.sampled
def test_memcheck_names_the_leak(firmware):
    run = firmware(mmio=DEVICES, stop_after=2000, memcheck=True)
    assert (run.failure, places(run)) == ("", [("leak", marked_line(SOURCE, "loses"))])


@pytest.mark.sampled(2)
def test_a_spent_budget_blames_no_line_of_a_loop_that_makes_progress(firmware):
    for budget in 500_000, 500_041:
        run = firmware(mmio=DEVICES, budget=budget)
        assert (run.findings, len(growing(run))) == ((), 1)
        assert "still making allocator calls" in run.failure


@pytest.mark.sampled
def test_a_loop_that_has_stopped_making_calls_is_a_hang(firmware):
    run = firmware("STICKS", mmio=DEVICES, budget=5_000_000)
    assert places(run) == [("hang", marked_line(SOURCE, "sticks"))]


@pytest.mark.sampled(2)
def test_waiting_for_an_interrupt_spends_little_of_the_budget(firmware):
    run = firmware("SLEEPS", mmio=DEVICES, stop_after=20_000)
    assert (run.failure, run.calls) == ("", 20_000)


def test_a_go_program_can_be_stopped(system):
    [run] = brklab.run(system, ["spin"], stop_after=3).runs
    assert (run.findings, run.failure, run.calls) == ((), "", 3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--mmio", "0x40000000"], "START+SIZE"),
        (["--mmio", "0x40000000+lots"], "not a size"),
        (["--mmio", "0x40000000+0"], "at least 1 byte"),
        (["--mmio", "0xFFFFFF00+1M"], "below 4 GiB"),
        (["--mmio", "0x40000000+4"] * 65, "at most 64"),
        (["--stop-after", "0"], "at least 1 call"),
    ],
)
def test_bad_options_are_named(refusal, options, cause):
    assert cause in refusal("run", *options, SOURCE)
