"""Not quoting the wrong source for a Go program.

A build with `-overlay` names the original file, but has the line numbers of its replacement.
"""

from msgspec.structs import replace

from brklab._checks.findings import Finding, Run
from brklab._files import read_text
from brklab._image.go.debug import GoDebug
from brklab._image.model import Image
from brklab._words import MIB

_NOTE = "the program was built from another version of this file; the line number is that version's"


def without_stale_source(run: Run, image: Image) -> Run:
    """For a run whose findings have their excerpts."""
    return replace(run, findings=tuple(_checked(finding, image) for finding in run.findings))


def _checked(finding: Finding, image: Image) -> Finding:
    evidence, debug = finding._evidence, image.debug
    if not (evidence.source and isinstance(debug, GoDebug) and finding.file.endswith(".go")):
        return finding
    lines = read_text(finding.file, 16 * MIB).split("\n")
    site = evidence.stack[0]
    starts = debug.function_lines(site.file)
    if all("func" in "".join(lines[start - 1 : start]) for start in starts):
        return finding
    from brklab._image.disassembly import listing

    code, notes = tuple(listing(image, site.pc)), (*evidence.notes, _NOTE)
    return replace(finding, _evidence=replace(evidence, source="", listing=code, notes=notes))
