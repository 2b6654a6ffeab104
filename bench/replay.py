"""CPU time and peak memory of `brklab replay`: on a Go log, and as the break's moves grow tenfold.

Usage: python bench/replay.py [LOG]   (default: the bundled log, made to reserve 806,363,136 bytes)

Guests are built before anything is measured. Start-up is left out of the ratio.
"""

import sys
import tempfile
from pathlib import Path

from profile_check import BRKLAB, Cost, measure

BUNDLED_LOG = Path(__file__).parents[1] / "guest/examples/out-of-memory.log"
ORDERS = {
    "up, all blocks live": ("heap-base", "alloc(24)", 1),
    "up and down": ("heap-last-only", "a = alloc(4K); free(a)", 2),
}
"""A guest, its steps, and how often they move the break."""


def replay(guest: str, calls: Path, target: str, status: int = 0) -> Cost:
    return measure([BRKLAB, "replay", guest, str(calls), "--target", target], status)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        calls = Path(folder, "calls")
        log = Path(sys.argv[1]) if sys.argv[1:] else BUNDLED_LOG
        calls.write_text(log.read_text().replace("536870912", "806363136"))
        for target in "386", "armv5":
            _, cost = (replay("arena-doubling", calls, target, status=1) for _ in range(2))
            print(f"log on {target}: {cost.seconds:.2f} s, peak {cost.megabytes:.0f} MB")
        print("\nbreak moves               target  10,000 s  100,000 s  ratio  peak MB")
        for name, (guest, steps, each) in ORDERS.items():
            for target in "386", "armv5":
                costs = []
                for moves in 2, 2, 10_000, 100_000:
                    calls.write_text(f"{steps}\nrepeat({moves // each - 1})")
                    costs.append(replay(guest, calls, target))
                few, many = (cost.seconds - costs[1].seconds for cost in costs[2:])
                figures = f"{few:>10.2f}{many:>11.2f}{many / few:>7.1f}{costs[-1].megabytes:>9.0f}"
                print(f"{name:<26}{target:<6}{figures}", flush=True)


if __name__ == "__main__":
    main()
