"""One finding as plain text: rule, culprit, source line, history, picture, and what to do next."""

from collections.abc import Iterator, Sequence

from brklab._checks.catalog import CHECKS
from brklab._checks.findings import Evidence, FaultKey, Finding, Result, fault_key
from brklab._image.places import frame, place
from brklab._report.picture import draw
from brklab._text import byte_size, count, printable
from brklab._trace.events import Stack

_START_UP = ("brklab_start", "_start")
_FRAMES = 8
_SOURCE_WIDTH = 160
_STEPS_LISTED = 60
"""A longer order is only saved."""

Sightings = Sequence[tuple[str, Finding]]
"""One fault, as each target showed it."""


def by_fault(result: Result) -> list[Sightings]:
    groups: dict[FaultKey, list[tuple[str, Finding]]] = {}
    for run in result.runs:
        for finding in run.findings:
            groups.setdefault(fault_key(finding), []).append((run._label, finding))
    return list(groups.values())


def _without_start_up(stack: Stack) -> Stack:
    return tuple(site for site in stack if site.function not in _START_UP)


def _culprit(evidence: Evidence) -> Iterator[str]:
    if not evidence.stack:
        return
    site, *callers = evidence.stack[0], *_without_start_up(evidence.stack[1:])
    text = f"{place(site)} in {site.function}" if site.line else place(site)
    yield f"  --> {text}{f', called from {frame(callers[0])}' if callers else ''}"
    yield from (f"      called from {frame(caller)}" for caller in callers[1:_FRAMES])
    gutter = " " * max(len(str(site.line)), 2)
    if source := evidence.source.expandtabs(4).rstrip()[:_SOURCE_WIDTH]:
        indent = len(source) - len(source.lstrip())
        yield f"{gutter} |"
        yield f"{site.line:>2} | {source}"
        yield f"{gutter} | {' ' * indent}{'^' * (len(source) - indent)} {evidence.label}"
    else:
        yield from (f"{gutter} | {line}" for line in evidence.listing)
        yield from [f"{gutter} | {evidence.label}"] if evidence.label else []


def _history(finding: Finding) -> Iterator[str]:
    evidence, rows = finding._evidence, finding._evidence.rows
    if not rows or (not evidence.step and finding.check in ("hang", "leak")):
        return
    steps = count(len(finding.steps), "step")
    if not evidence.shrunk_from:
        yield "  Calls so far:" if rows[0].number <= 1 else f"  The last {len(rows)} calls:"
    elif len(rows) == len(finding.steps):
        yield f"  Shortest order found ({steps}, from {evidence.shrunk_from}):"
    elif finding.case and len(finding.steps) > _STEPS_LISTED:
        yield f"  Shortest order found ({steps}, from {evidence.shrunk_from}). Its last calls:"
    else:
        yield f"  Shortest order found ({steps}, from {evidence.shrunk_from}):"
        yield from (f"       {step}" for step in finding.steps)
        yield ""
        yield "  Its last calls:"
    widths = [
        max(len(text) for text in column)
        for column in zip(*((r.call, r.result) for r in rows), strict=True)
    ]
    for row in rows:
        number = row.number or ""
        text = f"  {number:>3}  {row.call:{widths[0]}}   {row.result:{widths[1]}}   {row.moves}"
        yield text.rstrip() + ("   <- fails here" if row.number == evidence.step > 0 else "")


def _seen(sightings: Sightings) -> str:
    places = [
        f"{target} at step {step}" if (step := finding._evidence.step) else target
        for target, finding in sightings
    ]
    fresh = sightings[0][1]._evidence.shrunk_from
    return ", ".join(places) + ("; replayed on a fresh machine on each" if fresh else "")


def _conditions(evidence: Evidence) -> str:
    conditions = evidence.conditions
    parts = ["shared segment"] if conditions.segment == "shared" else []
    parts += (
        [f"heap limited to {byte_size(conditions.limit)}"] if conditions.limit is not None else []
    )
    parts += [f"heap starting {count(conditions.offset, 'byte')} late"] if conditions.offset else []
    parts += ["memory that starts dirty"] * conditions.dirty
    return ", ".join(parts)


def _facts(sightings: Sightings) -> Iterator[str]:
    finding = sightings[0][1]
    evidence = finding._evidence
    yield from (f"  {detail}" for detail in evidence.details)
    for caption, stack in evidence.related:
        frames = [frame(site) for site in _without_start_up(stack)[:_FRAMES]]
        yield f"  {caption}{f', at {frames[0]}' if frames else ''}"
        yield from (f"      called from {text}" for text in frames[1:])
    yield f"  rule:  {CHECKS[finding.check].rule}"
    if conditions := _conditions(evidence):
        yield f"  with:  {conditions}"
    yield f"  seen:  {_seen(sightings)}"
    if evidence.is_guess:
        yield "  note:  the line is a guess; the rule was broken for certain"
    yield from (f"  note:  {note}" for note in evidence.notes)


def finding_text(sightings: Sightings, advice: Sequence[tuple[str, str]] = ()) -> str:
    """`advice` is what to do next: pairs of a word and a command."""
    finding = sightings[0][1]
    evidence = finding._evidence
    sections = [
        [f"error[{finding.check}]: {finding.message}", *_culprit(evidence)],
        _history(finding),
        (f"    {line}" for line in draw(evidence)),
        _facts(sightings),
        (f"  {word:7} {command}" for word, command in advice),
    ]
    paragraphs = ("\n".join(printable(line).rstrip() for line in lines) for lines in sections)
    return "\n\n".join(filter(None, paragraphs))


def verdict_line(sightings: Sightings) -> str:
    finding = sightings[0][1]
    stack = finding._evidence.stack
    where = f" in {frame(stack[0])}" if stack else ""
    return printable(f"FAILED {finding.check}{where} on {', '.join(t for t, _ in sightings)}")
