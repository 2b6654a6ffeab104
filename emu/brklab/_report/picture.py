"""A few blocks drawn in text. It shows order and not scale: each cell is as wide as its label."""

from itertools import pairwise

from brklab._checks.findings import Evidence, Span
from brklab._words import PAGE

_STATES = {"live": "live", "freed": "freed", "new": "NEW", "harmed": "LIVE"}


def _edges(spans: tuple[Span, ...], marks: tuple[tuple[int, str], ...]) -> list[int]:
    """A block's end is drawn only where more than its padding lies above it."""
    firm = {span.start for span in spans} | {address for address, _ in marks}
    ends = {
        end
        for span in spans
        for end in [span.start + span.size]
        if not any(0 <= edge - end < PAGE for edge in firm) or span.state == "harmed"
    }
    return sorted(firm | ends)


def draw(evidence: Evidence) -> list[str]:
    spans = tuple(span for span in evidence.spans if span.size)
    if not spans:
        return []
    edges = _edges(spans, evidence.marks)
    ruler = cells = ""
    columns = {}
    for low, _high in pairwise(edges):
        here = (span for span in spans if span.start <= low < span.start + span.size)
        label = " + ".join(f"{span.name} {_STATES[span.state]}" for span in here)
        width = max(len(label) + 3, len(hex(low)) + 2)
        columns[low] = len(cells)
        ruler += hex(low).ljust(width)
        cells += f"| {label}".ljust(width)
    columns[edges[-1]] = len(cells)
    lines = [ruler + hex(edges[-1]), cells + "|"]
    for address in sorted({address for address, _ in evidence.marks}):
        names = ", ".join(name for at, name in evidence.marks if at == address)
        if len(lines) == 2 or len(lines[-1]) >= columns[address]:
            lines.append("")
        lines[-1] = lines[-1].ljust(columns[address]) + f"^ {names}"
    return lines
