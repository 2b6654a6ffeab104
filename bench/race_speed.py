"""Interleavings a second, beside the calls a second of a plain Unicorn harness.

Usage: python bench/race_speed.py [UNITS]

brklab's figure is end to end: making each state, finding its points, every interleaving, and the
judge's replay of each one that ends in a new state. It is CPU time, the best of three.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from peers import CallByCall, nano_elf, sample_batch

from brklab._api.options import request_for
from brklab._api.searching import plans_of
from brklab._search.executor import Executor
from brklab._search.plan import SearchPlan
from brklab._search.races.units import Races, race_sweep

ROUNDS = 3


def allocators(folder: Path) -> Iterator[tuple[str, str, str]]:
    for name, guest in ("under a mutex", "lock-base"), ("lock-free", "stack-base"):
        yield from ((name, guest, target) for target in ("386", "armv5"))
    if nano := nano_elf(folder):
        yield "newlib-nano ELF", str(nano), "armv5"


def race_rate(plan: SearchPlan, units: int) -> float:
    executor, tried, began = Executor(plan), 0, time.process_time()
    for unit in *race_sweep(plan), *(Races("random", index) for index in range(units)):
        executor.begin(None)
        unit.run(executor)
        tried += executor.result.interleavings
    return tried / (time.process_time() - began)


def main() -> None:
    units = int(sys.argv[1]) if sys.argv[1:] else 20
    print("allocator         target  interleavings/s  call by call/s  ratio")
    with tempfile.TemporaryDirectory() as folder:
        for name, guest, target in allocators(Path(folder)):
            [plan] = plans_of(request_for(guest, {"targets": [target]}).with_races())
            batch, harness = sample_batch(plan), CallByCall(plan)
            ours = naive = 0.0
            for _ in range(ROUNDS):
                ours, naive = max(ours, race_rate(plan, units)), max(naive, harness.rate(batch))
            row = f"{name:18}{target:6}{ours:17,.0f}{naive:16,.0f}"
            print(f"{row}  1/{naive / ours:.0f}", flush=True)


if __name__ == "__main__":
    main()
