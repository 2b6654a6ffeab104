"""`brklab run --memcheck` agrees with AddressSanitizer, and accuses no sound use of a C library."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

import brklab
from support.builds import built_once
from support.paths import GUESTS
from support.toolchains import arm_elf, glibc_elf, library_version, tool

MISUSE = GUESTS / "misuse"
C_SOURCE = MISUSE / "heap_misuse.c"
CXX_SOURCE = MISUSE / "heap_misuse.cpp"
LIBRARY_CALLS = MISUSE / "library_calls.c"
FIRMWARE_BUILDS = [("newlib", "arm926"), ("newlib-nano", "cortex-m3"), ("picolibc", "cortex-m3")]

ASAN_CHECKS = {
    "heap-buffer-overflow": "overrun",
    # Its name for a wide access of which only the end is outside the block.
    "unknown-crash": "overrun",
    "heap-use-after-free": "use-after-free",
    "attempting double-free": "bad-free",
    "attempting free on address which was not malloc()-ed": "bad-free",
    "detected memory leaks": "leak",
}
# Faults that brklab must find although AddressSanitizer does not.
ASAN_MISSES = {
    "write_to_empty": "it gives malloc(0) one byte",
}


class Fault(NamedTuple):
    check: str
    file: str
    line: int


class Scenario(NamedTuple):
    name: str
    source: Path
    fault: Fault


def scenarios_in(source):
    return [
        Scenario(mark[1], source, Fault(mark[2], source.name, number))
        for number, line in enumerate(source.read_text().splitlines(), 1)
        if (mark := re.search(r"/\* (\w+): ([a-z-]+) \*/$", line))
    ]


C_SCENARIOS = scenarios_in(C_SOURCE)
CXX_SCENARIOS = scenarios_in(CXX_SOURCE)


def each(scenarios):
    return pytest.mark.parametrize("scenario", scenarios, ids=lambda scenario: scenario.name)


def gcc_says(*options):
    return subprocess.check_output([tool("gcc"), *options], text=True).strip()


def cxx_flags():
    """gcc-multilib brings the 32-bit libstdc++ without its headers. The host's own will do."""
    version, machine = gcc_says("-dumpversion"), gcc_says("-dumpmachine")
    headers = Path("/usr/include", machine, "c++", version)
    if not headers.is_dir():
        pytest.skip("the headers of libstdc++ are not installed")
    return "-isystem", headers, "-l:libstdc++.so.6"


def asan_build(source):
    def make(output):
        library_version("glibc")
        if not Path(gcc_says("-m32", "-print-file-name=libasan.so")).is_absolute():
            pytest.skip("the 32-bit AddressSanitizer is not installed")
        flags = cxx_flags() if source == CXX_SOURCE else ()
        command = [tool("gcc"), "-m32", "-g", "-fsanitize=address", source, *flags, "-o", output]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return built_once("asan", source, make)


def asan_fault(source, *arguments):
    """What AddressSanitizer reports first, at the innermost line of `source`; None if nothing."""
    done = subprocess.run(
        [asan_build(source), *arguments],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=60,
        # The slower unwinder sees through library functions that keep no frame pointer.
        env={"ASAN_OPTIONS": "detect_leaks=1:fast_unwind_on_malloc=0"},
    )
    if (done.returncode, done.stderr) == (0, ""):
        return None
    checks = [check for words, check in ASAN_CHECKS.items() if f"Sanitizer: {words}" in done.stderr]
    place = re.search(rf"{re.escape(source.name)}:(\d+)", done.stderr)
    assert checks and place, done.stderr
    return Fault(checks[0], source.name, int(place[1]))


def linked(source, library, core):
    if library == "glibc":
        return glibc_elf([source])
    return arm_elf(library, core, [source], semihosting=True)


def memcheck(program, *arguments, **options):
    [run] = brklab.run(program, arguments, memcheck=True, **options).runs
    return run


def faults(run):
    return [Fault(found.check, Path(found.file).name, found.line) for found in run.findings]


def assert_clean(program, scenarios, **options):
    run = memcheck(program, *(scenario.name for scenario in scenarios), "sound", **options)
    assert (run.failure, faults(run)) == ("", [])


def assert_found(program, scenario, **options):
    found = faults(memcheck(program, scenario.name, "faulty", **options))
    # AddressSanitizer stops at the first fault, so what follows from it is not compared.
    assert found[:1] == [scenario.fault]
    if scenario.fault.check == "leak":
        assert set(found) == {scenario.fault}


@pytest.mark.parametrize("source", [C_SOURCE, CXX_SOURCE], ids=["c", "c++"])
def test_each_scenario_has_one_marked_line(source):
    defined = re.findall(r"^(?:SCENARIO\(|(?:AFTER|BEFORE)\(\w+, )(\w+)", source.read_text(), re.M)
    assert sorted(defined) == sorted(scenario.name for scenario in scenarios_in(source))


@pytest.mark.sampled(4)
@each(CXX_SCENARIOS + C_SCENARIOS)
def test_asan_finds_the_marked_fault_and_passes_its_twin(scenario):
    expected = None if scenario.name in ASAN_MISSES else scenario.fault
    assert asan_fault(scenario.source, scenario.name, "faulty") == expected
    assert asan_fault(scenario.source, scenario.name, "sound") is None


@pytest.mark.slow
def test_asan_passes_the_library_calls():
    assert asan_fault(LIBRARY_CALLS) is None


@pytest.mark.sampled(6)
@each(C_SCENARIOS)
def test_memcheck_agrees_on_glibc(scenario):
    assert_found(glibc_elf([C_SOURCE]), scenario)
    assert_clean(glibc_elf([C_SOURCE]), [scenario])


@pytest.mark.slow
@each(C_SCENARIOS)
@pytest.mark.parametrize(("library", "core"), FIRMWARE_BUILDS)
def test_memcheck_finds_the_fault_in_firmware(library, core, scenario):
    assert_found(linked(C_SOURCE, library, core), scenario)


@pytest.mark.slow
@pytest.mark.parametrize(("library", "core"), FIRMWARE_BUILDS)
def test_memcheck_passes_the_sound_twins_in_firmware(library, core):
    assert_clean(linked(C_SOURCE, library, core), C_SCENARIOS)


@pytest.mark.slow
@each(CXX_SCENARIOS)
def test_memcheck_finds_the_fault_in_cxx(scenario):
    assert_found(CXX_SOURCE, scenario, targets=["386"])


@pytest.mark.slow
@pytest.mark.parametrize("source", [C_SOURCE, CXX_SOURCE], ids=["c", "c++"])
def test_memcheck_passes_the_sound_twins_as_source(source, target):
    assert_clean(source, scenarios_in(source), targets=[target])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "core"),
    [("glibc", "386")]
    + [
        (library, core)
        for library in ("newlib", "newlib-nano", "picolibc")
        for core in ("arm926", "cortex-m0", "cortex-m3", "cortex-m4f", "cortex-a9")
    ],
)
def test_sound_library_calls_are_clean(library, core, capfd):
    run = memcheck(linked(LIBRARY_CALLS, library, core))
    assert (run.failure, faults(run)) == ("", [])
    assert capfd.readouterr().out.endswith("done\n")
