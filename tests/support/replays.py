"""Replaying scripts that are written out in a test, and the table of planted faults."""

import csv
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import brklab
from brklab._trace.file import read_trace
from support.paths import BUNDLED


def replay(guest, script, target="386", **options):
    """The one run that a script's text gives."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "test.calls")
        path.write_text(script)
        [run] = brklab.replay(guest, path, targets=[target], **options).runs
    return run


def traced(guest, script, target="386", **options):
    """The run, and its events."""
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.jsonl")
        return replay(guest, script, target, trace=trace, **options), list(read_trace(trace))


def checks(run):
    return [finding.check for finding in run.findings]


def only(events, kind):
    return [event for event in events if isinstance(event, kind)]


def blamed_line(run, check):
    [finding] = [finding for finding in run.findings if finding.check == check]
    return Path(finding.file).read_text().splitlines()[finding.line - 1].strip()


class Planted(NamedTuple):
    """A row of the fault collection's table, on one target. A sound guest has no `check`."""

    guest: str
    target: str
    check: str
    steps: int
    options: str
    script: str

    def __str__(self):
        return f"{self.guest}-{self.target}"


def collection():
    with (BUNDLED / "faults/expected.tsv").open() as table:
        _, *rows = csv.reader(table, delimiter="\t")
    return [
        Planted(guest, target, check.strip("-"), int(steps), options.rstrip("-"), script)
        for guest, check, steps, options, script in rows
        for target in re.findall(r"--target (\S+)", options) or ("386", "armv5")
    ]
