"""Checking a profile by the rules of its format."""

from brklab._errors import BrklabError
from brklab._files import PathLike
from brklab._profile.content import Content
from brklab._profile.findings import Findings, ProfileCheck, plural, quoted
from brklab._profile.parse import Parsed, load, parse
from brklab._profile.text.check import check_text
from brklab._profile.text.reader import TextFile


def check_profile(path: PathLike, *, against: PathLike | None = None) -> ProfileCheck:
    """Check a heap profile in legacy text, or a heap or CPU profile in profile.proto.

    With `against`, the trace of the run that it describes, it is also compared with what happened.
    A fault in the profile is a finding. Raises BrklabError for a file that is unreadable, past a
    limit, or not such a profile.
    """
    if str(path) == str(against) == "-":
        raise BrklabError("the profile and the trace cannot both come from standard input")
    content = load(path)
    parsed = parse(content)
    alone = check_content(content, parsed)
    if against is None:
        return alone
    from brklab._profile.against.compare import check_against

    return check_against(alone, parsed, against)


def check_content(content: Content, parsed: Parsed) -> ProfileCheck:
    findings = Findings()
    _check_wrapping(content, findings)
    if parsed is None:
        return findings.verdict(content.name, "gzip", 0, {})
    if isinstance(parsed, TextFile):
        return check_text(content.name, parsed, findings)
    from brklab._profile.proto.check import check_proto

    damaged = content.cut or bool(content.corruption)
    return check_proto(content.name, parsed, findings, damaged=damaged)


def _check_wrapping(content: Content, findings: Findings) -> None:
    if content.banner:
        findings.add("banner", f"text above the gzip data: {quoted(content.banner)}", line=1)
    if content.cut:
        size = plural(len(content.data), "byte")
        findings.add("cut", f"the gzip stream is cut short (truncated) after giving {size}")
    if content.corruption:
        findings.add("malformed", f"the gzip stream is corrupt: {content.corruption}")
    if content.trailing:
        size = plural(len(content.trailing), "byte")
        findings.add("trailing-data", f"{size} after the gzip data: {quoted(content.trailing)}")
    if content.encoding:
        findings.add("encoding", f"pprof cannot read {content.encoding}", line=1)
