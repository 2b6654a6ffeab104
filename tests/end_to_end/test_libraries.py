"""Searches of Debian's allocators: their known faults, and no false alarm on the sound ones."""

from functools import cache

import pytest

import brklab
from support.replays import checks, replay
from support.toolchains import arm_elf, glibc_elf, require_version

BOARDS = {"arm926": "armv5", "cortex-m3": "cortex-m"}
# Each fault's library, check and function, and calls that show it.
FAULTS = {
    "calloc": ("newlib", "size-wrap", "_calloc_r", "calloc(0x10000, 0x10000)"),
    "nano-calloc": ("newlib-nano", "size-wrap", "_calloc_r", "calloc(0x10000, 0x10000)"),
    "memalign": ("newlib-nano", "size-wrap", "_memalign_r", "memalign(64, 0xffffffc5)"),
    "realloc": ("newlib", "crash", "_realloc_r", "a = alloc(24); realloc(a, 0x7fffffe5)"),
    "kept-lock": ("newlib", "lock-balance", "_realloc_r", "a = alloc(1); realloc(a, 0x7ffffff5)"),
    "long-copy": (
        "newlib-nano",
        "over-read",
        "_realloc_r",
        "a=alloc(16);b=alloc(16);realloc(a,99)",
    ),
}


def faulty(library, core):
    require_version(library, "3.3.0")
    return arm_elf(library, core, board=core == "cortex-m3")


@cache
def searched(library, core):
    [run] = brklab.fuzz(faulty(library, core), cases=0, jobs=1, out=None).runs
    return run


def found(library, core):
    return {(each.check, each.function): each.steps for each in searched(library, core).findings}


@pytest.mark.sampled(2)
@pytest.mark.parametrize("core", BOARDS)
@pytest.mark.parametrize("fault", FAULTS)
def test_replay_shows_each_known_fault(fault, core):
    library, check, function, script = FAULTS[fault]
    [finding] = replay(faulty(library, core), script, BOARDS[core]).findings
    assert (finding.check, finding.function) == (check, function)


@pytest.mark.sampled
@pytest.mark.parametrize("core", BOARDS)
@pytest.mark.parametrize("library", ["newlib", "newlib-nano"])
def test_the_stub_sbrk_shows_its_fault_only_when_it_runs(library, core):
    path, script = faulty(library, core), "a = alloc(16M)"
    assert checks(replay(path, script, BOARDS[core])) == []
    assert checks(replay(path, script, BOARDS[core], sbrk="own")) == ["sbrk-contract"]


@pytest.mark.slow
@pytest.mark.parametrize("core", BOARDS)
@pytest.mark.parametrize("fault", FAULTS)
def test_fuzz_finds_each_known_fault_in_three_steps(fault, core):
    library, check, function, _ = FAULTS[fault]
    assert 0 < len(found(library, core)[check, function]) <= 3


@pytest.mark.slow
@pytest.mark.parametrize("core", BOARDS)
@pytest.mark.parametrize("library", ["newlib", "newlib-nano"])
def test_newlib_has_no_race(library, core):
    assert searched(library, core).interleavings > 100
    assert "race" not in checks(searched(library, core))


@pytest.mark.slow
@pytest.mark.parametrize("core", BOARDS)
def test_fuzz_finds_that_the_stub_sbrk_has_no_limit(core):
    path = faulty("newlib-nano", core)
    [finding] = brklab.fuzz(path, sbrk="own", only="sbrk-contract", jobs=1, out=None).findings
    assert (finding.function, len(finding.steps)) == ("_sbrk", 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("core", "sbrk"),
    [("arm926", "model"), ("cortex-m0", "model"), ("cortex-m3", "own"), (None, "model")],
)
def test_sound_allocators_raise_no_alarm(core, sbrk):
    path = arm_elf("picolibc", core) if core else glibc_elf()
    [run] = brklab.fuzz(path, sbrk=sbrk, cases=1000, jobs=1, out=None).runs
    assert (run.findings, run.failure) == ((), "")
    assert run.succeeded > 10_000
    assert run.interleavings > 100
