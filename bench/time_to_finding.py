"""Seconds from a built guest to a shrunk `overlap`: brklab, libFuzzer and a Hypothesis machine.

Usage: python bench/time_to_finding.py

Each figure is the median CPU time over a few seeds, with the calls in the shrunk case. The peers
look for overlaps alone. libFuzzer runs a native 64-bit build, and is left out without clang.
"""

import io
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import hypothesis
from hypothesis import stateful
from hypothesis import strategies as st
from peers import HERE, CallByCall, children_seconds

import brklab
from brklab._api.options import request_for
from brklab._api.searching import plans_of
from brklab._image.bundled import bundled_guests, guest_folder

SEEDS = range(1, 6)
GUESTS = {"arena-doubling": "", "arena-late-shrink": "holes=0", "arena-loose-merge": "holes=0"}
Timing = tuple[float, int]


class _Found(Exception):
    pass


class _StopAtFinding(io.StringIO):
    """A log that ends the search once a finding is shrunk and confirmed."""

    def write(self, text: str) -> int:
        if "found overlap" in text:
            raise _Found(int(text.split(" in ")[1].split()[0]))
        return len(text)


def with_brklab(guest: str, seed: int) -> Timing:
    began = time.process_time()
    try:
        log = _StopAtFinding()
        brklab.fuzz(guest, targets=["386"], only=["overlap"], seed=seed, jobs=1, log=log)
    except _Found as found:
        return time.process_time() - began, found.args[0]
    return float("inf"), 0


def with_hypothesis(guest: str, seed: int) -> Timing:
    harness = CallByCall(plans_of(request_for(guest, {"targets": ["386"]}))[0])
    failures: list[int] = []

    class Arena(stateful.RuleBasedStateMachine):
        blocks = stateful.Bundle[tuple[int, int]]("blocks")

        def __init__(self) -> None:
            super().__init__()
            harness.reset()
            self.live: list[tuple[int, int]] = []
            self.calls = 0

        @stateful.rule(target=blocks, size=st.integers(1, 16384))
        def alloc(self, size: int) -> tuple[int, int]:
            start, self.calls = harness.alloc(size), self.calls + 1
            if start and any(start < at + held and at < start + size for at, held in self.live):
                failures.append(self.calls)
                raise _Found
            self.live.append((start, size))
            return start, size

        @stateful.rule(block=stateful.consumes(blocks))
        def free(self, block: tuple[int, int]) -> None:
            self.live.remove(block)
            self.calls += 1
            harness.free(*block)

    settings = hypothesis.settings(
        max_examples=20_000,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
    )
    began = time.process_time()
    try:
        run: Callable[..., None] = stateful.run_state_machine_as_test
        run(hypothesis.seed(seed)(Arena), settings=settings)
    except _Found:
        return time.process_time() - began, failures[-1]
    return float("inf"), 0


def with_libfuzzer(guest: str, seed: int) -> Timing:
    with tempfile.TemporaryDirectory() as folder:

        def run(*command: str | Path) -> None:
            subprocess.run(command, cwd=folder, capture_output=True, check=False)

        macros = f'-DARENA="{bundled_guests()[guest]}"', f"-DFORGET={GUESTS[guest]}"
        include = f"-I{guest_folder() / 'include'}"
        run("clang", "-O2", "-w", "-fsanitize=fuzzer", include, *macros, HERE / "libfuzzer_arena.c")
        began, fuzzer = children_seconds(), ("./a.out", f"-seed={seed}")
        run(*fuzzer, "-max_total_time=60", "-exact_artifact_path=crash")
        if not Path(folder, "crash").exists():
            return float("inf"), 0
        run(*fuzzer, "-minimize_crash=1", "-runs=2000", "-exact_artifact_path=least", "crash")
        least = min(Path(folder).glob("[cl][re]as[ht]"), key=lambda path: path.stat().st_size)
        return children_seconds() - began, least.stat().st_size // 2


def main() -> None:
    tools = {"brklab": with_brklab, "Hypothesis": with_hypothesis}
    if shutil.which("clang"):
        tools["libFuzzer"] = with_libfuzzer
    print(f"{'guest':20}{'tool':12}seconds  calls  times brklab's")
    for guest in GUESTS:
        with_brklab(guest, 0)  # builds the guest and the driver
        ours = 0.0
        for name, tool in tools.items():
            timings = [tool(guest, seed) for seed in SEEDS]
            seconds, calls = (statistics.median(column) for column in zip(*timings, strict=True))
            ours = ours or seconds
            print(f"{guest:20}{name:12}{seconds:7.2f}{calls:7.0f}{seconds / ours:8.1f}", flush=True)


if __name__ == "__main__":
    main()
