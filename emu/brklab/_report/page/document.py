"""The HTML file: packed runs, with the style and scripts inline and nothing else allowed to load.

A scene is what the page shows at one time: one run, or two side by side on one address axis.
"""

import hashlib
import json
import zlib
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from itertools import zip_longest
from pathlib import PurePath

import msgspec

from brklab._checks.catalog import CHECKS
from brklab._checks.findings import Result
from brklab._files import PathLike, write_bytes
from brklab._report.coverage import merged
from brklab._report.page.folds import Axis, address_axis, own_fold_edges
from brklab._report.page.outcomes import Outcome, Pair, outcome_rows, unmended
from brklab._report.page.table import Layout, deflated
from brklab._report.page.timeline import Timeline, read_timelines
from brklab._report.summary import verdict_lines
from brklab._report.templates import render
from brklab._trace.events import Event

_CHECKS_IN_LABEL = 3


class _Contents(msgspec.Struct, frozen=True):
    """The first line of a packed run. The tables' bytes follow it, in order."""

    tables: dict[str, Layout]
    strings: list[str]
    stacks: list[list[int]]
    rules: list[tuple[str, str]]


class _Side(msgspec.Struct, frozen=True, rename="camel"):
    """`elsewhere` are the faults that this side has only in other runs."""

    role: str
    guest: str
    setting: str
    fold_edges: list[int]
    elsewhere: list[Outcome]
    packed: str


class _Scene(msgspec.Struct, frozen=True):
    """By `checksum`, a link knows that the file has since been written with other runs."""

    label: str
    checksum: str
    axis: Axis
    sides: list[_Side]


class _Verdict(msgspec.Struct, frozen=True):
    """The end of `verify`'s output in the terminal."""

    rows: list[list[Outcome]]
    lines: list[str]


class _Listing(msgspec.Struct, frozen=True):
    """A source file, of whose `total` lines of code some `ran`. A row is number, mark and text."""

    file: str
    ran: int
    total: int
    rows: list[tuple[int, str, str]]


def write_page(output: PathLike, events: Iterable[Event]) -> None:
    """Draw each run in a stream of events."""
    runs = read_timelines(events)
    _write(output, list(_single_scenes(runs)), _first_flagged(runs), _listings(runs))


def write_comparison(
    output: PathLike, before_events: Iterable[Event], after_events: Iterable[Event], result: Result
) -> None:
    """Draw the nth runs of two streams side by side, under the table and verdict of `result`.

    A run without a partner stands alone.
    """
    befores, afters = read_timelines(before_events), read_timelines(after_events)
    pairs = [Pair(*runs) for runs in zip_longest(befores, afters)]
    outcomes = outcome_rows(result, pairs)
    scenes = [_paired_scene(pair, outcomes) for pair in pairs]
    verdict = _Verdict(outcomes, list(verdict_lines(result)))
    _write(output, scenes, _first_flagged(afters, befores), _listings(afters), verdict)


def _listings(runs: Sequence[Timeline]) -> list[_Listing]:
    files = [each for run in runs for each in run.lines]
    texts = {each.file: each.text.split("\n") if each.text else [] for each in files}
    listings = []
    for file, hits in merged(files).items():
        numbered = dict.fromkeys(sorted(hits), "") | dict(enumerate(texts[file], 1))
        marks = {line: "ran" if count else "missed" for line, count in hits.items()}
        rows = [(line, marks.get(line, ""), text) for line, text in sorted(numbered.items())]
        listings.append(_Listing(file, len(+hits), len(hits), rows))
    return listings


def _scene(label: str, sides: Sequence[_Side], axis: Axis) -> _Scene:
    checksum = zlib.crc32("".join(side.packed for side in sides).encode())
    return _Scene(label, f"{checksum:08x}", axis, list(sides))


def _side(role: str, run: Timeline, axis: Axis, elsewhere: Sequence[Outcome] = ()) -> _Side:
    edges = own_fold_edges(axis, run)
    return _Side(role, run.header.guest, _setting(run), edges, list(elsewhere), _pack(run))


def _single_scenes(runs: Sequence[Timeline]) -> Iterator[_Scene]:
    """A label has whatever tells its run from the others."""
    several_guests = len({run.header.guest for run in runs}) > 1
    repeats = Counter((run.header.guest, run.header.target) for run in runs)
    for run in runs:
        header, axis = run.header, address_axis([run])
        parts = [PurePath(header.guest).name] * several_guests + [header.target, header.segment]
        if repeats[header.guest, header.target] > 1 and run.first_failed_step and not header.driven:
            parts.append(f"NULL at step {run.first_failed_step:,}")
        yield _scene(f"{', '.join(parts)}: {_verdict(run)}", [_side("", run, axis)], axis)


def _paired_scene(pair: Pair, outcomes: Sequence[Sequence[Outcome]]) -> _Scene:
    runs = [run for run in pair if run]
    header, axis, sides, verdicts = runs[0].header, address_axis(runs), [], []
    if pair.before:
        sides.append(_side("Before", pair.before, axis))
        verdicts.append(_verdict(pair.before))
    if pair.after:
        elsewhere = unmended(outcomes, pair.after)
        sides.append(_side("After", pair.after, axis, elsewhere))
        verdicts.append(_verdict(pair.after, elsewhere))
    return _scene(f"{header.target}, {header.segment}: {' → '.join(verdicts)}", sides, axis)


def _verdict(run: Timeline, elsewhere: Sequence[Outcome] = ()) -> str:
    if run.checks:
        return _some(list(run.checks))
    checks = list(dict.fromkeys(outcome.check for outcome in elsewhere))
    return f"passes here, but fails {_some(checks)} elsewhere" if checks else "no findings"


def _some(checks: list[str]) -> str:
    return ", ".join(checks[:_CHECKS_IN_LABEL]) + ", …" * (len(checks) > _CHECKS_IN_LABEL)


def _first_flagged(*choices: Sequence[Timeline]) -> int:
    """The place of the first run with a finding, in the first sequence that has one."""
    return next((place for runs in choices for place, run in enumerate(runs) if run.checks), 0)


def _setting(run: Timeline) -> str:
    header = run.header
    contract = "" if header.contract == "none" else f" · {header.contract} contract"
    return f"{header.target}{contract} · {header.segment} segment"


def _pack(run: Timeline) -> str:
    tables = {
        "origin": run.origin.pack(),
        "moments": run.moments.pack(),
        "blocks": run.blocks.table.pack(),
        "breaks": run.breaks.pack(),
        "cursors": run.cursors.pack(),
        "grants": run.grants.pack(),
        "notes": run.notes.pack(),
        "interruptions": run.interruptions.pack(),
        "findings": run.findings.pack(),
        "related": run.related.pack(),
        "suspects": run.suspects.pack(),
    }
    contents = _Contents(
        {name: layout for name, (layout, _) in tables.items()},
        *run.texts.listed(),
        [(name, CHECKS[name].rule) for name in run.checks if name in CHECKS],
    )
    # Unlike msgspec, json can write the lone surrogates of a file name that is not UTF-8.
    line = json.dumps(msgspec.to_builtins(contents), separators=(",", ":")).encode() + b"\n"
    return b64encode(deflated(line + b"".join(data for _, data in tables.values()))).decode()


def _write(
    output: PathLike,
    scenes: list[_Scene],
    opening: int,
    listings: list[_Listing],
    verdict: _Verdict | None = None,
) -> None:
    folder = files(__package__)
    style = (folder / "page.css").read_text("utf-8")
    sources = sorted((folder / "scripts").iterdir(), key=lambda source: source.name)
    script = "\n".join(source.read_text("utf-8") for source in sources if source.name[-3:] == ".js")
    guests = dict.fromkeys(side.guest for scene in scenes[:1] for side in scene.sides)
    page = render(
        "page/page.html",
        title=" → ".join(guests) or "no runs",
        scenes=msgspec.to_builtins(scenes),
        opening=opening,
        verdict=verdict,
        listings=listings,
        style=style,
        script=script,
        digest=_digest,
    )
    write_bytes(output, page.encode(errors="replace"))


def _digest(source: str) -> str:
    return "sha256-" + b64encode(hashlib.sha256(source.encode()).digest()).decode()
