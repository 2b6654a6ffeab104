"""Time from `brklab fuzz` to a shrunk finding, for each guest of the fault collection.

Usage: python bench/fault_collection.py [--seed N] [GUEST...]

Each search has one worker, an empty corpus and `--only` the guest's check, so that it ends when it
has saved the finding. The time is the whole command's CPU time, once the guest has been built.
"""

import argparse
import csv
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from peers import children_seconds
from profile_check import BRKLAB

TABLE = Path(__file__).parents[1] / "guest/faults/expected.tsv"
ARENA_GOAL, HEAP_GOAL = 5, 10


def search(guest: str, target: str, options: list[str]) -> tuple[float, int | None]:
    """The time, and the fewest steps of any finding."""
    with tempfile.TemporaryDirectory() as folder:
        chosen = [guest, "--target", target]
        subprocess.run([BRKLAB, "build", *chosen, "-o", f"{folder}/built"], check=True)
        command = [BRKLAB, "fuzz", *chosen, *options, "-q", "-j1", "--out", folder, "--json", "-"]
        before = children_seconds()
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if not done.stdout:
        sys.exit(done.stderr)
    [run] = json.loads(done.stdout)["runs"]
    steps = min((len(finding["steps"]) for finding in run["findings"]), default=None)
    return children_seconds() - before, steps


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", default="0")
    parser.add_argument("guests", nargs="*")
    arguments = parser.parse_args()
    _, *rows = csv.reader(TABLE.read_text().splitlines(), delimiter="\t")
    print(f"{'guest':<25}{'check':<18}{'target':<7}{'CPU s':>6}{'steps':>7}{'known':>7}")
    met = []
    for guest, check, known, needs, _script in rows:
        if check == "-" or needs == "--prove" or guest not in (arguments.guests or [guest]):
            continue
        options = ["--only", check, "--seed", arguments.seed, *needs.removesuffix("-").split()]
        for target in re.findall(r"--target (\S+)", needs) or ("386", "armv5"):
            seconds, steps = search(guest, target, options)
            goal = ARENA_GOAL if guest.startswith("arena") else HEAP_GOAL
            met.append(steps is not None and seconds <= goal)
            figures = f"{seconds:>6.2f}{steps or 'missed':>7}{known:>7}"
            print(f"{guest:<25}{check:<18}{target:<7}{figures}", flush=True)
    print(f"{sum(met)} of {len(met)} within {ARENA_GOAL} s (arenas) or {HEAP_GOAL} s (others)")


if __name__ == "__main__":
    main()
