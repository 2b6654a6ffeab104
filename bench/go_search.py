"""Calls a second when `fuzz` searches Go's own arena, beside the C model that clears as it does.

Usage: python bench/go_search.py [CASES]

The runtime is that of the `go` on PATH, as released, so its time includes shrinking its faults.
Each figure is CPU time without the build, the best of three, taken in turn with the model's.
"""

import subprocess
import sys
from pathlib import Path

from fuzz_speed import ROUNDS, fuzz_rate

import brklab


def arena_file() -> Path:
    root = subprocess.run(["go", "env", "GOROOT"], capture_output=True, text=True, check=True)
    runtime = Path(root.stdout.strip(), "src", "runtime")
    return next(filter(Path.exists, (runtime / "mem_sbrk.go", runtime / "mem_plan9.go")))


def main() -> None:
    cases, arena = int(sys.argv[1]) if sys.argv[1:] else 30_000, str(arena_file())
    print("target      Go/s  arena-freelist/s  ratio")
    for target in "386", "armv5":
        options: brklab.Options = {"targets": [target]}
        real = model = 0.0
        for _ in range(ROUNDS):
            real = max(real, fuzz_rate(arena, options, cases)[0])
            model = max(model, fuzz_rate("arena-freelist", options, cases)[0])
        print(f"{target:6}{real:10,.0f}{model:18,.0f}{real / model:7.2f}", flush=True)


if __name__ == "__main__":
    main()
