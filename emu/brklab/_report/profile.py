"""The check and the repair of a profile, for a terminal and as JSON."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

from brklab._profile.changes import ProfileRepair, Repair
from brklab._profile.findings import ProfileCheck, ProfileFinding, plural
from brklab._text import printable

_JSON_VERSION = 1


def as_json(result: ProfileCheck | ProfileRepair) -> bytes:
    fields = {"version": _JSON_VERSION, "ok": result.ok, **asdict(result)}
    return (json.dumps(fields, indent=2) + "\n").encode()


def as_text(result: ProfileCheck | ProfileRepair, *, quiet: bool = False) -> str:
    if isinstance(result, ProfileCheck):
        lines = _check_lines(result, quiet)
    else:
        lines = _repair_lines(result, quiet)
    return "".join(f"{printable(line)}\n" for line in lines)


def _finding_lines(path: str, findings: tuple[ProfileFinding, ...]) -> Iterator[str]:
    explained = set()
    for finding in findings:
        yield f"{finding.level}[{finding.check}]: {finding.message}"
        if finding.sample:
            yield f"  --> {path}, sample {finding.sample}"
        else:
            yield f"  --> {path}" + (f":{finding.line}" if finding.line else "")
        if (explanation := (finding.check, finding.cause)) not in explained:
            explained.add(explanation)
            yield f"  likely cause: {finding.cause}"
            yield f"  remedy: {finding.remedy}"
        yield ""


def _check_lines(result: ProfileCheck, quiet: bool) -> Iterator[str]:
    yield from _finding_lines(result.path, result.findings)
    for check, count in result.omitted.items():
        yield f"... and {count} more of {check}"
    if quiet:
        return
    if result.totals:
        yield f"{result.format}, {plural(result.records, 'record')}"
        width = max(len(str(total)) for total in result.totals.values())
        for name, total in result.totals.items():
            yield f"  {name:<14} {total:>{width}}"
    if result.against:
        yield f"compared with the trace of {result.against}"
    levels = Counter(finding.level for finding in result.findings)
    tally = [
        plural(levels[level], level) for level in ("error", "warning", "note") if levels[level]
    ]
    summary = ", ".join(tally) + " listed" * bool(result.omitted) or "no findings"
    yield f"{'OK' if result.ok else 'FAILED'} {result.path}: {summary}"


def _change(verb: str, repair: Repair) -> str:
    place = f"line {repair.line}: " if repair.line else ""
    return f"{verb}[{repair.check}]: {place}{repair.message}"


def _repair_lines(result: ProfileRepair, quiet: bool) -> Iterator[str]:
    for repair in result.repairs:
        if not (quiet and repair.exact):
            yield _change("exact" if repair.exact else "estimate", repair)
    if result.omitted and not quiet:
        yield f"... and {plural(result.omitted, 'more repair')}"
    if result.ok and result.remaining:
        yield "What remains cannot be repaired:"
    yield from _finding_lines(result.outputs[0] if result.ok else result.path, result.remaining)
    if result.withheld and not quiet:
        yield "No exact repair exists for these; --estimate would have:"
        for repair in result.withheld:
            yield "  " + _change("estimate", repair)
    if not result.ok:
        yield f"FAILED {result.path} cannot be repaired; nothing was written"
    elif not quiet:
        estimated = any(not repair.exact for repair in result.repairs)
        outcome = "repaired with estimates" if estimated else "repaired exactly"
        outcome = outcome if result.repairs else "nothing to repair"
        yield f"OK {result.path}: {outcome}; wrote {', '.join(result.outputs)}"
