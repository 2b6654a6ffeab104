"""Adding the blamed code to findings: its source line, or else its disassembly."""

from pathlib import Path

from msgspec.structs import replace

from brklab._checks.findings import Finding, Run
from brklab._errors import BrklabError
from brklab._files import read_text, shown_path
from brklab._image.model import Image
from brklab._words import MIB

# A binary's debug information may name any file, so only what looks like source is opened.
_SOURCE_SUFFIXES = (".c", ".h", ".i", ".inc", ".s", ".cc", ".cpp", ".hpp", ".go", ".rs", ".zig")


def _source_line(file: str, line: int) -> list[str]:
    try:
        if Path(file).resolve().suffix.lower() in _SOURCE_SUFFIXES and Path(file).is_file():
            lines = read_text(file, 16 * MIB).replace("\r\n", "\n").split("\n")
            return lines[line - 1 : line]
    except (BrklabError, OSError, ValueError):
        pass
    return []


def with_excerpt(finding: Finding, image: Image) -> Finding:
    evidence = finding._evidence
    source = _source_line(finding.file, finding.line)
    if [text.strip() for text in source] == ["{"]:
        # A function's first instruction belongs to its opening brace, which says nothing.
        site = replace(evidence.stack[0], line=finding.line - 1)
        finding = replace(finding, line=site.line)
        evidence = replace(evidence, stack=(site, *evidence.stack[1:]))
        source = _source_line(finding.file, finding.line)
    if source:
        evidence = replace(evidence, source=source[0])
    elif evidence.stack:
        from brklab._image.disassembly import listing

        evidence = replace(evidence, listing=tuple(listing(image, evidence.stack[0].pc)))
    return replace(finding, file=shown_path(finding.file), _evidence=evidence)


def with_excerpts(run: Run, image: Image) -> Run:
    return replace(run, findings=tuple(with_excerpt(finding, image) for finding in run.findings))
