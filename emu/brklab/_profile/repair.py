"""Repairing a profile into new files.

Every result is checked again, and nothing is written while an error remains. Profiles that were
joined are written apart and never added up.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from brklab._errors import BrklabError
from brklab._files import PathLike, is_stream, note_write, would_lose, write_bytes
from brklab._profile.changes import ProfileRepair, Repairs
from brklab._profile.check import check_content
from brklab._profile.content import PROFILE_LIMIT, SIZE_LIMIT, Content, gzipped, unwrap
from brklab._profile.findings import ESTIMATE_MARK, ProfileFinding, plural
from brklab._profile.parse import Parsed, load, parse
from brklab._profile.text.reader import TextFile
from brklab._profile.text.repair import repair_text
from brklab._words import MIB

_ALTERNATION_LIMIT = 16


def write_repaired(path: PathLike, output: PathLike, *, estimate: bool) -> ProfileRepair:
    content = load(path)
    parsed = parse(content)
    before = _faults(content, parsed)
    repairs = Repairs(estimate=estimate)
    pieces = _all_pieces(content, parsed, repairs)
    if len(pieces) > 1:
        repairs.allow("concatenated", f"split the file into {len(pieces)} profiles")
    remaining = [fault for piece in pieces for fault in _faults_after_repair(piece, before)]
    failed = any(fault.level == "error" for fault in remaining) or (before and not repairs.made)
    if failed:
        # The input's own findings have the line numbers that the user can look up.
        checks = {fault.check for fault in remaining}
        unrepaired = [fault for fault in before if fault.check in checks]
        if not any(fault.level == "error" for fault in unrepaired):
            unrepaired = [fault for fault in remaining if fault.level == "error"] or before
        return ProfileRepair(str(path), (), (), tuple(unrepaired), tuple(repairs.withheld), 0)
    outputs = _write(pieces, path, output)
    made, withheld = tuple(repairs.made), tuple(repairs.withheld)
    return ProfileRepair(str(path), outputs, made, tuple(remaining), withheld, repairs.omitted)


def _faults(content: Content, parsed: Parsed) -> list[ProfileFinding]:
    findings = check_content(content, parsed).findings
    return [finding for finding in findings if finding.level != "note"]


def _faults_after_repair(piece: Content, before: list[ProfileFinding]) -> list[ProfileFinding]:
    try:
        faults = _faults(piece, parse(piece))
    except BrklabError:
        # A split in the wrong place, or a part that is some other kind of profile.
        return before
    if piece.cut or any(fault.check == "malformed" for fault in faults):
        return [fault for fault in before if fault.level == "error"] or faults
    return faults


def _all_pieces(content: Content, parsed: Parsed, repairs: Repairs) -> list[Content]:
    """The repaired profiles of `content` and of whatever is appended to it."""
    pieces: list[Content] = []
    for _ in range(_ALTERNATION_LIMIT):
        pieces += _pieces(content, parsed, repairs)
        if len(pieces) > PROFILE_LIMIT or sum(len(piece.data) for piece in pieces) > SIZE_LIMIT:
            limits = f"{PROFILE_LIMIT:,} profiles or {SIZE_LIMIT // MIB} MiB"
            raise BrklabError(f"{content.name} passes the limit of {limits}")
        rest = (parsed.appended if isinstance(parsed, TextFile) else b"") + content.trailing
        if not rest:
            return pieces
        following = unwrap(content.name, rest)
        try:
            parsed = parse(following)
        except BrklabError:
            message = f"removed {plural(len(rest), 'byte')} after the profile"
            repairs.allow("trailing-data", message)
            return pieces
        content = following
    raise BrklabError(
        f"{content.name} passes the limit of {_ALTERNATION_LIMIT} stretches of text and gzip"
    )


def _pieces(content: Content, parsed: Parsed, repairs: Repairs) -> Iterator[Content]:
    estimates = repairs.estimates
    if parsed is None or content.corruption:
        yield content
        return
    if content.encoding:
        repairs.allow("encoding", f"converted {content.encoding} to plain text", 1)
    if content.banner or (isinstance(parsed, TextFile) and parsed.banner):
        repairs.allow("banner", "removed the text above the profile", 1)
    if isinstance(parsed, TextFile):
        repaired = [repair_text(profile, repairs) for profile in parsed.profiles]
        if not parsed.banner:
            repaired[0] = parsed.above + repaired[0]
        message = "kept what a cut gzip stream gives"
        if content.cut and repairs.allow("cut", message, exact=False):
            repaired[-1] = repaired[-1].rstrip(b"\n") + f"\n# {ESTIMATE_MARK}{message}\n".encode()
    else:
        from brklab._profile.proto.repair import repair_proto

        repaired = repair_proto(content, parsed, repairs)
    piece = Content(content.name, b"", content.gzipped)
    for data in repaired[:-1]:
        yield replace(piece, data=data)
    yield replace(piece, data=repaired[-1], cut=content.cut and repairs.estimates == estimates)


def _write(pieces: list[Content], source: PathLike, output: PathLike) -> tuple[str, ...]:
    files = {str(output): pieces[0]}
    first = Path(output)
    if len(pieces) > 1 and is_stream(output):
        raise BrklabError(f"{source} holds {len(pieces)} profiles; name a file as the output")
    for number, piece in enumerate(pieces[1:], 2):
        suffixes = "".join(first.suffixes[-2 if first.suffix == ".gz" else -1 :])
        name = f"{first.name.removesuffix(suffixes)}.{number}{suffixes}"
        files[str(first.with_name(name))] = piece
    encoded = {name: gzipped(p.data) if p.gzipped else p.data for name, p in files.items()}
    for name, data in list(encoded.items())[1:]:
        # The user named only the first output, so the others replace nothing.
        note_write(name)
        if would_lose(name, data):
            raise BrklabError(f"{name} exists, and is needed for a split; choose another output")
    for name, data in encoded.items():
        write_bytes(name, data)
    return tuple(encoded)
