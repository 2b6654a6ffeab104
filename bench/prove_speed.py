"""Paths and seconds for `prove`, and its time to each fault beside that of `fuzz`.

Usage: python bench/prove_speed.py [NAME...]

Both have one worker and one target, and their times are CPU time without the build. `fuzz` gets 30
seconds. The libraries need the packages that tests/support/toolchains.py names, and Go's runtime is
that of the `go` on PATH.
"""

import io
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from go_search import arena_file
from real_allocators import arm_elf

import brklab

FUZZ_SECONDS = 30
PLANTED = "slack-wrap", "growth-wrap", "cost-wrap", "magic-size", "short-class"
GUESTS: dict[str, tuple[Callable[[], Path], str]] = {
    "heap-firstfit": (partial(Path, "heap-firstfit"), "386"),
    **{
        library: (partial(arm_elf, library, "cortex-m3"), "cortex-m")
        for library in ("newlib", "newlib-nano", "picolibc")
    },
    "go": (arena_file, "386"),
    **{f"heap-{name}": (partial(Path, f"heap-{name}"), "386") for name in PLANTED},
}


class Stopwatch(io.StringIO):
    """A log that notes when each finding is announced."""

    def __init__(self) -> None:
        super().__init__()
        self._began, self._times = time.process_time(), list[float]()

    @property
    def seconds(self) -> float:
        return time.process_time() - self._began

    def write(self, text: str) -> int:
        self._times += [self.seconds] * ("  found " in text)
        return len(text)

    def faults(self, run: brklab.Run) -> dict[str, float]:
        """The first time for each check and function."""
        names = (f"{finding.check} in {finding.function}" for finding in run.findings)
        return dict(reversed(list(zip(names, self._times, strict=True))))


def measure(name: str, path: Path, target: str) -> None:
    brklab.fuzz(path, targets=[target], seconds=0.01, jobs=1)  # to build the guest and its driver
    watch = Stopwatch()
    [run] = brklab.prove(path, targets=[target], jobs=1, log=watch).runs
    proofs, found = run.proofs or (), watch.faults(run)
    paths, proved = sum(each.paths for each in proofs), sum(each.complete for each in proofs)
    print(f"{name:<18}{target:<10}{paths:>6,}{watch.seconds:>7.1f}{proved:>5} of {len(proofs)}")
    for proof in proofs:
        if proof.unfinished and not proof.failed:
            print(f"    {proof.function}: {proof.unfinished}")
    if not found:
        return
    watch = Stopwatch()
    [run] = brklab.fuzz(path, targets=[target], seconds=FUZZ_SECONDS, jobs=1, log=watch).runs
    fuzzed = watch.faults(run)
    for fault in sorted(found | fuzzed):
        ours, theirs = (f"{t[fault]:.1f} s" if fault in t else "missed" for t in (found, fuzzed))
        print(f"    {fault:<52}prove {ours:<9}fuzz {theirs}", flush=True)


def main() -> None:
    print(f"{'allocator':<18}{'target':<10}{'paths':>6}{'CPU s':>7}  functions proved")
    for name in sys.argv[1:] or GUESTS:
        path, target = GUESTS[name]
        measure(name, path(), target)


if __name__ == "__main__":
    main()
