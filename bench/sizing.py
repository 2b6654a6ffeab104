"""How long `compare` takes, whether its sizes hold, and how slow a search can make a call.

Usage: python bench/sizing.py [GUEST...]

The workload is the trace of a program that makes 10,000 calls. The peer is one `replay` of it, with
which a size would be tried by hand. The status is 1 if `replay` contradicts a smallest heap.
"""

import re
import sys
import tempfile
import time
from pathlib import Path

import brklab

GUESTS = "heap-firstfit", "heap-best-fit", "shape-freertos", "shape-tlsf"
PROGRAM = """
#include <stdlib.h>

static unsigned random_number(void)
{
    static unsigned state = 7;
    return (state = state * 1103515245 + 12345) >> 16;
}

int main(void)
{
    static void *slots[300];
    for (int call = 0; call < 10000; call++) {
        void **slot = &slots[random_number() % 300];
        size_t size = 8 + random_number() % (random_number() % 16 ? 200 : 2000);
        *slot = *slot ? free(*slot), NULL : malloc(size);
    }
}
"""


def failures(run: brklab.Run, trace: Path, less: int) -> int:
    assert run.guest and run.smallest_heap
    limit = run.smallest_heap - less
    return brklab.replay(run.guest, trace, targets=[run.target], brk_limit=limit).runs[0].failed


def check_sizes(runs: tuple[brklab.Run, ...], trace: Path, seconds: float) -> bool:
    print(f"{'allocator':<16}{'target':<7}{'smallest':>9}{'failed':>8}{'64 below':>10}")
    began, holds = time.monotonic(), True
    for run in runs:
        at, below = failures(run, trace, 0), failures(run, trace, 64)
        holds &= at == 0 < below
        name = Path(run.guest or "").name
        print(f"{name:<16}{run.target:<7}{run.smallest_heap:>9,}{at:>8}{below:>10}", flush=True)
    one_each = (time.monotonic() - began) / 2
    print(f"compare: {seconds:.1f} s by the clock, or {seconds / one_each:.1f} replays of each")
    return holds


def climb(run: brklab.Run) -> None:
    assert run.guest and run.instructions
    median, began = run.instructions["alloc"]["median"], time.monotonic()
    [found] = brklab.fuzz(
        run.guest, targets=[run.target], max_instructions=10 * median, only=["too-slow"], jobs=1
    ).runs
    slowest = re.search(r"with ([\d,]+) instructions", " ".join(found.notes))
    times = int(slowest[1].replace(",", "")) / median if slowest else 0
    steps = ", ".join(str(len(finding.steps)) for finding in found.findings) or "none"
    print(
        f"{Path(run.guest).name} on {run.target}: median {median}, slowest {times:.0f} times that; "
        f"steps to exceed 10 times: {steps}; {time.monotonic() - began:.1f} s"
    )


def main() -> int:
    guests = sys.argv[1:] or GUESTS
    with tempfile.TemporaryDirectory() as folder:
        program, trace = Path(folder, "workload.c"), Path(folder, "workload.jsonl")
        program.write_text(PROGRAM)
        brklab.run(program, trace=trace)
        began = time.monotonic()
        runs = brklab.compare(trace, guests).runs
        holds = check_sizes(runs, trace, time.monotonic() - began)
    for run in runs:
        if run.guest == guests[0]:
            climb(run)
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
