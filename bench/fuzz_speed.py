"""Allocator calls a second under `fuzz`, beside two other harnesses, and on one core and two.

Usage: python bench/fuzz_speed.py [CASES]

brklab's figure is end to end: the sweep, making orders, running them and every check. It is
CPU time, the best of three, taken in turn with the peers so that all see the same machine.
qemu-user runs the same driver and arena on one batch, under the same mix of limits.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from peers import HERE, CallByCall, nano_elf, qemu_rate, sample_batch

import brklab
from brklab._api.options import request_for
from brklab._api.searching import plans_of
from brklab._image.sources import Sources

ARENA = HERE / "plain_arena.c"
ROUNDS = 3


def allocators(folder: Path) -> Iterator[tuple[str, str, brklab.Options]]:
    for target in "386", "armv5":
        yield "plain arena", str(ARENA), {"targets": [target]}
    for target in "386", "armv5":
        yield "clearing arena", str(ARENA), {"targets": [target], "define": ["REUSES=1"]}
    for target in "386", "armv5":
        yield "first-fit malloc", "heap-firstfit", {"targets": [target]}
    if nano := nano_elf(folder):
        yield "newlib-nano ELF", str(nano), {"targets": ["armv5"]}


def fuzz_rate(
    guest: str, options: brklab.Options, cases: int, jobs: int = 1
) -> tuple[float, float]:
    """Calls for each second of this process's CPU time, and for each second on the clock."""
    cpu, clock = time.process_time(), time.perf_counter()
    calls = brklab.fuzz(guest, cases=cases, jobs=jobs, **options).runs[0].calls
    return calls / (time.process_time() - cpu), calls / (time.perf_counter() - clock)


def main() -> None:
    cases = int(sys.argv[1]) if sys.argv[1:] else 200_000
    print("allocator         target  brklab/s  call by call/s  ratio  qemu-user/s  ratio")
    with tempfile.TemporaryDirectory() as folder:
        for name, guest, options in allocators(Path(folder)):
            [plan] = plans_of(request_for(guest, options))
            batch, harness = sample_batch(plan), CallByCall(plan)
            sources = Sources((ARENA,), define=tuple(options.get("define", ())))
            # Half of a search's batches have the usual limit, and the rest have any.
            limits = plan.limits[:1] * len(plan.limits) + plan.limits
            # Clearing makes each call several times as slow.
            count = cases // 4 if sources.define else cases
            ours = naive = qemu = 0.0
            for _ in range(ROUNDS):
                ours = max(ours, fuzz_rate(guest, options, count)[0])
                naive = max(naive, harness.rate(batch))
                qemu = max(qemu, (plan.is_arena and qemu_rate(plan, sources, batch, limits)) or 0)
            row = (
                f"{name:18}{options['targets'][0]:6}{ours:10,.0f}{naive:16,.0f}{ours / naive:7.1f}"
            )
            print(row + (f"{qemu:13,.0f}{ours / qemu:7.2f}" if qemu else ""), flush=True)
    options = {"targets": ["386"]}
    one, two = (
        max(fuzz_rate(str(ARENA), options, 2 * cases, jobs)[1] for _ in range(ROUNDS))
        for jobs in (1, 2)
    )
    print(f"\nby the clock: one worker {one:,.0f}/s, two {two:,.0f}/s, ratio {two / one:.2f}")


if __name__ == "__main__":
    main()
