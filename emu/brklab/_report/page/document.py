"""The HTML file: packed runs, with the style and scripts inline and nothing else allowed to load.

A scene is what the page shows at one time: one run, or two side by side on one address axis.
"""

import hashlib
import json
import zlib
from base64 import b64encode
from collections.abc import Iterable, Sequence
from importlib.resources import files
from itertools import zip_longest

import jinja2
import msgspec

from brklab._checks.catalog import CHECKS
from brklab._files import PathLike, write_bytes
from brklab._report.coverage import merged
from brklab._report.page.folds import Axis, address_axis
from brklab._report.page.table import Layout
from brklab._report.page.timeline import Timeline, read_timelines
from brklab._trace.events import Event

_CHECKS_IN_LABEL = 3


class _Contents(msgspec.Struct, frozen=True):
    """The first line of a packed run. The tables' bytes follow it, in order."""

    tables: dict[str, Layout]
    strings: list[str]
    stacks: list[list[int]]
    rules: list[tuple[str, str]]


class _Side(msgspec.Struct, frozen=True):
    role: str
    guest: str
    setting: str
    packed: str


class _Scene(msgspec.Struct, frozen=True):
    label: str
    flagged: bool
    axis: Axis
    sides: list[_Side]


class _Listing(msgspec.Struct, frozen=True):
    """A source file, of whose `total` lines of code some `ran`. A row is number, mark and text."""

    file: str
    ran: int
    total: int
    rows: list[tuple[int, str, str]]


def write_page(output: PathLike, events: Iterable[Event]) -> None:
    """Draw each run in a stream of events."""
    runs = read_timelines(events)
    _write(output, [_scene([("", run)]) for run in runs], _listings(runs))


def write_comparison(
    output: PathLike, before_events: Iterable[Event], after_events: Iterable[Event]
) -> None:
    """Draw the nth runs of two streams side by side. A run without a partner stands alone."""
    befores, afters = read_timelines(before_events), read_timelines(after_events)
    pairs = zip_longest(befores, afters)
    roles = (zip(("Before", "After"), pair, strict=True) for pair in pairs)
    scenes = [_scene([(role, run) for role, run in pair if run]) for pair in roles]
    _write(output, scenes, _listings(afters))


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


def _scene(sides: Sequence[tuple[str, Timeline]]) -> _Scene:
    runs = [run for _, run in sides]
    header = runs[0].header
    verdicts = " → ".join(map(_verdict, runs))
    return _Scene(
        f"{header.target}, {header.segment}: {verdicts}",
        any(run.checks for run in runs),
        address_axis(runs),
        [_Side(role, run.header.guest, _setting(run), _pack(run)) for role, run in sides],
    )


def _verdict(run: Timeline) -> str:
    more = ", …" if len(run.checks) > _CHECKS_IN_LABEL else ""
    return ", ".join(list(run.checks)[:_CHECKS_IN_LABEL]) + more if run.checks else "no findings"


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
    }
    contents = _Contents(
        {name: layout for name, (layout, _) in tables.items()},
        *run.texts.listed(),
        [(name, CHECKS[name].rule) for name in run.checks if name in CHECKS],
    )
    # Unlike msgspec, json can write the lone surrogates of a file name that is not UTF-8.
    line = json.dumps(msgspec.to_builtins(contents), separators=(",", ":")).encode() + b"\n"
    return b64encode(zlib.compress(line + b"".join(data for _, data in tables.values()))).decode()


def _write(output: PathLike, scenes: list[_Scene], listings: list[_Listing]) -> None:
    folder = files(__package__)
    style = (folder / "page.css").read_text("utf-8")
    sources = sorted((folder / "scripts").iterdir(), key=lambda source: source.name)
    script = "\n".join(source.read_text("utf-8") for source in sources if source.name[-3:] == ".js")
    template = jinja2.Template((folder / "page.html").read_text("utf-8"), autoescape=True)
    guests = dict.fromkeys(side.guest for scene in scenes[:1] for side in scene.sides)
    page = template.render(
        title=" → ".join(guests) or "no runs",
        scenes=msgspec.to_builtins(scenes),
        listings=listings,
        style=style,
        script=script,
        digest=_digest,
    )
    write_bytes(output, page.encode(errors="replace"))


def _digest(source: str) -> str:
    return "sha256-" + b64encode(hashlib.sha256(source.encode()).digest()).decode()
