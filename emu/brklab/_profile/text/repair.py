"""Repairs of one text profile. Lines that need none are copied byte for byte."""

import io
from dataclasses import dataclass, replace

from brklab._profile.changes import Repairs
from brklab._profile.counts import Counts
from brklab._profile.findings import ESTIMATE_MARK
from brklab._profile.text.header import Dialect
from brklab._profile.text.reader import BadLine, Record, TextProfile
from brklab._profile.text.sums import Balance, Unwrapper, balance


@dataclass(frozen=True, slots=True)
class _Survey:
    """What the whole profile shows, which decides whether a repair is exact."""

    sums: Balance
    one_size: bool
    mixed_sizes: bool
    unsure_wraps: bool


def repair_text(profile: TextProfile, repairs: Repairs) -> bytes:
    unwrapper = Unwrapper(profile)
    survey, marked = _survey(profile, unwrapper), repairs.estimates
    lines = profile.lines()
    number, header_line = next(lines)
    ending = b"\r\n" if header_line.endswith(b"\r\n") else b"\n"
    body, growth = io.BytesIO(), 0
    for entry in profile.entries():
        if isinstance(entry, BadLine):
            if not _drop(entry, profile, survey, repairs):
                continue
            new, span = b"", entry.span
        else:
            if wrap := unwrapper.wrap(entry):
                message = wrap.describe_repair(entry.counts)
                allowed = repairs.allow("wrap-record", message, entry.line, exact=wrap.exact)
                counts = wrap.counts if allowed else entry.counts
            else:
                counts = _repaired_counts(entry, profile.header.dialect, survey, repairs)
                growth += counts.size - entry.counts.size
            if entry.misspelt:
                repairs.allow("spelling", "respelt the record", entry.line)
            elif counts == entry.counts:
                continue
            new, span = f"{counts} @".encode() + entry.stack + ending, 1
        while number < entry.line + span - 1:
            number, line = next(lines)
            if number < entry.line:
                body.write(line)
        body.write(new)
    body.writelines(line for _, line in lines)
    header = replace(profile.header, counts=_repaired_header(profile, survey, growth, repairs))
    if header.flaw == "spelling":
        repairs.allow("spelling", "respelt the header", profile.line)
    if header.flaw == "spelling" or header != profile.header:
        header_line = str(header).encode() + ending
    if repairs.estimates > marked:
        mark = f"# {ESTIMATE_MARK}{repairs.describe_estimates(marked)}"
        header_line = header_line.rstrip(b"\r\n") + ending
        if header.dialect is Dialect.JEMALLOC:
            # Its totals must follow the header directly.
            body.write(ending + mark.encode() + ending)
        else:
            header_line += mark.encode() + ending
    return b"".join([header_line, body.getbuffer(), profile.data[profile.maps : profile.end]])


def _survey(profile: TextProfile, unwrapper: Unwrapper) -> _Survey:
    summed, lost, mixed, unsure = Counts(), Counts(), False, False
    for record in profile.records():
        counts = record.counts
        if wrap := unwrapper.wrap(record):
            counts, lost = wrap.counts, lost.plus(wrap.counts.minus(counts))
            unsure |= not wrap.exact
        summed = summed.plus(counts)
        mixed |= counts.alloc_objects > 0 and counts.alloc_size % counts.alloc_objects != 0
    return _Survey(balance(profile, summed, lost), profile.one_size_records, mixed, unsure)


def _drop(bad: BadLine, profile: TextProfile, survey: _Survey, repairs: Repairs) -> bool:
    sums, jemalloc = survey.sums, profile.header.dialect is Dialect.JEMALLOC
    nothing_lost = sums.stated == sums.summed if jemalloc else sums.agrees
    check = "cut" if bad.cut else "bad-line"
    return repairs.allow(check, "removed an unreadable line", bad.line, exact=nothing_lost)


def _repaired_counts(record: Record, dialect: Dialect, survey: _Survey, repairs: Repairs) -> Counts:
    objects, size, alloc_objects, alloc_size = counts = record.counts
    if dialect is not Dialect.GO or not 0 <= objects <= alloc_objects or alloc_objects == 0:
        return counts
    block, remainder = divmod(alloc_size, alloc_objects)
    if remainder or block <= 0 or size == objects * block:
        return counts
    # An old Go mixes sizes in a record, so there only an impossible size is known to be wrong.
    possible = 0 < objects < alloc_objects and 0 < size <= alloc_size
    exact = survey.one_size or not (possible or survey.mixed_sizes)
    message = f"set the bytes in use from {size} to {objects * block} ({objects} x {block})"
    if repairs.allow("size-ratio", message, record.line, exact=exact):
        return counts._replace(size=objects * block)
    return counts


def _repaired_header(
    profile: TextProfile, survey: _Survey, growth: int, repairs: Repairs
) -> Counts:
    """`growth` is what repairs other than unwrapping added to the records' bytes in use."""
    header, sums, line = profile.header, survey.sums, profile.line
    counts = header.counts
    if header.dialect is Dialect.JEMALLOC or header.flaw == "bad-line":
        return counts
    summed = sums.summed._replace(size=sums.summed.size + growth)
    rebuilt = summed
    if header.dialect is Dialect.GO and summed[:2] == summed[2:] and len(header.columns) == 4:
        rebuilt = summed._replace(alloc_size=summed.alloc_size + 1)
    if sums.stated != counts:
        exact = sums.confirmed and not survey.unsure_wraps
        true = rebuilt if sums.agrees and header.has_brackets else sums.stated
        message = f"unwrapped the header from `{counts}` to `{true}`"
        if repairs.allow("wrap-header", message, line, exact=exact):
            return true
    elif sums.agrees:
        if growth:
            repairs.allow("header-sum", f"rebuilt the header as `{rebuilt}`", line)
            return rebuilt
    elif counts != summed:
        message = f"set the header to `{rebuilt}`, the records that are left; it said `{counts}`"
        if repairs.allow("header-sum", message, line, exact=False):
            return rebuilt
    return counts
