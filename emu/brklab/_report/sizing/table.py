"""The table, with a row for each operation of each allocator and target."""

from collections.abc import Iterator

from brklab._checks.findings import Result, Run
from brklab._text import printable

HEADINGS = (
    "allocator", "target", "smallest heap", "overhead", "failed", "code size",
    "call", "median", "p99", "max",
)  # fmt: skip
WORDS = "allocator", "target", "call"
"""The other columns hold numbers."""
LEGEND = (
    "Sizes are in bytes, and overhead is over the peak live bytes. "
    "Median, p99 and max count instructions, not cycles."
)


def _rows(run: Run) -> Iterator[list[str]]:
    cells = [
        printable(run._sizing.name if run._sizing else ""),
        run.target,
        "-" if run.smallest_heap is None else f"{run.smallest_heap:,}",
        "-" if run.overhead is None else f"{run.overhead:.1%}",
        f"{run.failed:,}",
        f"{run.code_size:,}" if run.code_size else "-",
    ]
    for op, counts in (run.instructions or {"-": {}}).items():
        yield [*cells, op, *(f"{counts[key]:,}" if counts else "-" for key in HEADINGS[-3:])]
        cells = [""] * len(cells)


def table_rows(result: Result) -> list[list[str]]:
    return [row for run in result.runs for row in _rows(run)]


def table_lines(result: Result) -> Iterator[str]:
    rows = [list(HEADINGS), *table_rows(result)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(
            cell.ljust(width) if heading in WORDS else cell.rjust(width)
            for heading, width, cell in zip(HEADINGS, widths, row, strict=True)
        )
    yield LEGEND
