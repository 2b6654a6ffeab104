"""A long search on the sound arena: it must stay clean, and its memory must stay level.

Usage: python bench/soak.py [SECONDS]   (default: 60; ten minutes is 600)

Each target has a process of its own, whose resident memory is read from /proc as it goes.
"""

import json
import mmap
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from profile_check import BRKLAB, MB

SAMPLES = 6


def resident_megabytes(process: subprocess.Popen[bytes]) -> float:
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * mmap.PAGESIZE / MB


def main() -> None:
    seconds = int(sys.argv[1]) if sys.argv[1:] else 60
    command = [BRKLAB, "fuzz", "arena-freelist", "--jobs=1", f"--time={seconds}", "-q", "--json=-"]
    with tempfile.TemporaryDirectory() as folder:
        searches = {
            target: subprocess.Popen(
                [*command, "--target", target], cwd=folder, stdout=subprocess.PIPE
            )
            for target in ("386", "armv5")
        }
        memory: dict[str, list[float]] = {target: [] for target in searches}
        for _ in range(SAMPLES):
            time.sleep(seconds / SAMPLES)
            for target, search in searches.items():
                memory[target].append(resident_megabytes(search))
        print("target         calls  findings  resident MB, evenly through the run")
        for target, search in searches.items():
            [run] = json.loads(search.communicate()[0])["runs"]
            levels = " ".join(f"{megabytes:.0f}" for megabytes in memory[target])
            print(f"{target:6}{run['calls']:14,}{len(run['findings']):10}  {levels}")


if __name__ == "__main__":
    main()
