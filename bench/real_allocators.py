"""Searches of Debian's allocators: the known faults, and long runs that must raise no alarm.

Usage: python bench/real_allocators.py [--calls N] [--only faulty|sound]

It needs the test extra and the Debian packages that tests/support/toolchains.py names. Each search
has one worker, and its time is CPU time. dlmalloc is searched if BRKLAB_TEST_DLMALLOC names its
source. The status is 1 if a sound allocator had a finding, other than the one that the tests prove
true.
"""

import argparse
import os
import runpy
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

import brklab

sys.path.append(str(Path(__file__).parents[1] / "tests"))
TOOLCHAINS = runpy.run_module("support.toolchains")
arm_elf: Callable[..., Path] = TOOLCHAINS["arm_elf"]
glibc_elf: Callable[..., Path] = TOOLCHAINS["glibc_elf"]
KEPT = (*TOOLCHAINS["MALLOC_FAMILY"], "mallinfo")
CASES_PER_SEED = 40_000
PROVED = {("alignment", "init_top")}


def find_faults() -> None:
    print(f"{'library':<13}{'core':<11}{'sbrk':<7}{'CPU s':>6}  findings, and their steps")
    for library in "newlib", "newlib-nano":
        for core in "arm926", "cortex-m3":
            path = arm_elf(library, core, board=core == "cortex-m3")
            for own in False, True:
                began = time.process_time()
                result = brklab.fuzz(path, sbrk="own" if own else "model", jobs=1)
                found = (f"{f.check} in {f.function} ({len(f.steps)})" for f in result.findings)
                label = f"{library:<13}{core:<11}{'own' if own else 'model':<7}"
                print(f"{label}{time.process_time() - began:>6.1f}  {', '.join(found)}", flush=True)


def soak(name: str, path: Path, wanted: int, *targets: str) -> int:
    """Search with one seed after another until the calls are made; give the number of alarms."""
    calls, findings, began = 0, list[brklab.Finding](), time.process_time()
    for seed in count():
        [run] = brklab.fuzz(path, targets=targets, seed=seed, cases=CASES_PER_SEED, jobs=1).runs
        calls += run.calls
        findings += run.findings
        if calls >= wanted:
            break
    print(f"{name:<21}{calls:>12,}{time.process_time() - began:>7.1f}{len(findings):>10}")
    for finding in findings:
        print(f"    {finding.check} in {finding.function}: {'; '.join(finding.steps)}")
    sys.stdout.flush()
    return sum((finding.check, finding.function) not in PROVED for finding in findings)


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--calls", type=int, default=10_000_000)
    parser.add_argument("--only", choices=("faulty", "sound"))
    arguments = parser.parse_args()
    if arguments.only != "sound":
        find_faults()
    if arguments.only == "faulty":
        return 0
    cores = "arm926", "cortex-m0", "cortex-m3"
    sound = {f"picolibc {core}": arm_elf("picolibc", core, keep=KEPT) for core in cores}
    sound["glibc 386"] = glibc_elf(keep=KEPT)
    print(f"{'allocator':<21}{'calls':>12}{'CPU s':>7}{'findings':>10}")
    alarms = sum(soak(name, path, arguments.calls) for name, path in sound.items())
    if dlmalloc := os.environ.get("BRKLAB_TEST_DLMALLOC"):
        for target in "386", "armv5":
            alarms += soak(f"dlmalloc {target}", Path(dlmalloc), arguments.calls, target)
    return int(alarms > 0)


if __name__ == "__main__":
    sys.exit(main())
