"""`run` and `run --memcheck` beside valgrind, on a 386 program that mostly allocates.

Usage: python bench/program_speed.py

Each time is the best of three, less that of a run that makes no calls. valgrind replaces malloc
only in a dynamic build, and starts on one only with Debian's libc6-dbg:i386.
"""

import subprocess
import tempfile
from pathlib import Path

from profile_check import BRKLAB, Cost, measure

SOURCE = Path(__file__).with_name("allocating.c")
CALLS = 100_000, 1_000_000
VALGRIND = "valgrind", "--quiet", "--undef-value-errors=no"


def best(command: list[str], calls: int) -> Cost:
    return min((measure([*command, str(calls)], 0) for _ in range(3)), key=lambda c: c.seconds)


def commands(folder: str) -> dict[str, list[str]]:
    static, dynamic = f"{folder}/static", f"{folder}/dynamic"
    for flags in ("-static", "-o", static), ("-o", dynamic):
        subprocess.run(["gcc", "-m32", "-O2", "-g", SOURCE, *flags], check=True)
    found = {
        "run": [BRKLAB, "run", static],
        "run --memcheck": [BRKLAB, "run", "--memcheck", static],
        "valgrind, same file": [*VALGRIND, static],
    }
    if subprocess.run([*VALGRIND, dynamic], capture_output=True, check=False).returncode == 0:
        found["valgrind, dynamic"] = [*VALGRIND, dynamic]
    return found


def main() -> None:
    print("command               100,000 s  1,000,000 s  growth   MB, each  calls/s  ratio to run")
    with tempfile.TemporaryDirectory() as folder:
        plain = 0.0
        for name, command in commands(folder).items():
            idle, few, many = (best(command, calls) for calls in (0, *CALLS))
            short, long = (max(cost.seconds - idle.seconds, 0.001) for cost in (few, many))
            plain = plain or long
            print(
                f"{name:<22}{short:9.2f}{long:13.2f}{long / short:8.1f}"
                f"{few.megabytes:6.0f}{many.megabytes:5.0f}{CALLS[1] / long:11,.0f}"
                f"{long / plain:9.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
