"""The page: the table, and plots of sizes and instruction counts. It has no script."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from brklab._checks.findings import Result, Run
from brklab._files import PathLike, write_bytes
from brklab._report.sizing.table import HEADINGS, LEGEND, WORDS, table_rows
from brklab._report.summary import verdict_lines
from brklab._report.templates import render


class Scale(NamedTuple):
    """An axis with round `ticks`. Called with a value, it gives how far along that lies, of 1."""

    ticks: Sequence[int]
    is_logarithmic: bool = False

    def __call__(self, value: int) -> float:
        warp = math.log if self.is_logarithmic else float
        low, high = self.ticks[0], self.ticks[-1]
        return round((warp(max(value, low)) - warp(low)) / (warp(high) - warp(low)), 4)


def _linear(most: int) -> Scale:
    power = 10 ** (len(str(most // 6)) - 1)
    step = next(power * factor for factor in (1, 2, 5, 10) if 6 * power * factor >= most)
    return Scale(range(0, max(most, 1) + step, step))


def _logarithmic(least: int, most: int) -> Scale:
    first = len(str(max(least, 1))) - 1
    return Scale([10**power for power in range(first, max(len(str(most)), first + 1) + 1)], True)


def _curves(runs: Sequence[Run]) -> dict[str, dict[int, list[int]]]:
    """For each operation, the percentiles of each run that made it, by the run's place."""
    curves: dict[str, dict[int, list[int]]] = {}
    for index, run in enumerate(runs):
        for op, curve in run._sizing.percentiles.items() if run._sizing else ():
            curves.setdefault(op, {})[index] = curve
    return curves


def write_plots(path: PathLike, workload: str, result: Result) -> None:
    runs, curves = result.runs, _curves(result.runs)
    counts = [count for each in curves.values() for curve in each.values() for count in curve]
    sizes = (run.smallest_heap or run._sizing.peak_live for run in runs if run._sizing)
    page = render(
        "sizing/page.html",
        workload=workload,
        runs=runs,
        guests=list(dict.fromkeys(run.guest for run in runs)),
        targets=list(dict.fromkeys(run.target for run in runs)),
        verdicts=verdict_lines(result),
        headings=HEADINGS,
        words=WORDS,
        legend=LEGEND,
        rows=table_rows(result),
        curves=curves,
        size_scale=_linear(max(sizes) * 5 // 4),
        count_scale=_logarithmic(min(counts, default=1), max(counts, default=1)),
    )
    write_bytes(path, page.encode())
