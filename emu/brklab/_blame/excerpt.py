"""Adding the blamed code to findings: its source line, or else its disassembly."""

from pathlib import Path

from msgspec.structs import replace

from brklab._checks.findings import Finding
from brklab._errors import BrklabError
from brklab._files import read_text, shown_path
from brklab._image.go.debug import GoDebug
from brklab._image.model import Image
from brklab._image.sources import SOURCE_SUFFIXES
from brklab._trace.events import Site
from brklab._words import MIB

# A binary's debug information may name any file, so only what looks like source is opened.
_SOURCE_SUFFIXES = (*SOURCE_SUFFIXES, ".inc", ".s", ".go", ".rs", ".zig")


_STALE = (
    "the program was built from another version of this file; the line number is that version's"
)


def _is_stale(file: str, lines: list[str], image: Image) -> bool:
    """Go's `-overlay` names the original file, but gives the line numbers of its replacement."""
    if not (isinstance(debug := image.debug, GoDebug) and file.endswith(".go")):
        return False
    starts = debug.function_lines(file)
    return not all("func" in "".join(lines[start - 1 : start]) for start in starts)


def _lines(file: str) -> list[str]:
    try:
        if Path(file).resolve().suffix.lower() in _SOURCE_SUFFIXES and Path(file).is_file():
            return read_text(file, 16 * MIB).replace("\r\n", "\n").split("\n")
    except (BrklabError, OSError, ValueError):
        pass
    return []


def source_lines(site: Site, image: Image) -> list[str]:
    """All lines of a site's file, or none if that is not the text that was built."""
    lines = _lines(site.file)
    return [] if _is_stale(site.file, lines, image) else lines


def with_excerpt(finding: Finding, image: Image) -> Finding:
    evidence, lines = finding._evidence, _lines(finding.file)
    if evidence.stack and not (evidence.stack[0].offset or evidence.label):
        evidence = replace(evidence, is_guess=True)  # only the function that was called is known
    source = lines[finding.line - 1 : finding.line]
    if [text.strip() for text in source] == ["{"]:
        # A function's first instruction belongs to its opening brace, which says nothing.
        site = replace(evidence.stack[0], line=finding.line - 1)
        finding = replace(finding, line=site.line)
        evidence = replace(evidence, stack=(site, *evidence.stack[1:]))
        source = lines[finding.line - 1 : finding.line]
    if source and _is_stale(finding.file, lines, image):
        source, evidence = [], replace(evidence, notes=(*evidence.notes, _STALE))
    if source:
        evidence = replace(evidence, source=source[0])
    elif evidence.stack:
        from brklab._image.disassembly import listing

        evidence = replace(evidence, listing=tuple(listing(image, evidence.stack[0].pc)))
    return replace(finding, file=shown_path(finding.file), _evidence=evidence)
