"""Legacy heap text, split into its profiles and read one record at a time.

Nothing is kept for a record, so memory does not grow with their number. A line is read as pprof
reads it; one that only a person could read is a record marked `misspelt`.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from brklab._errors import BrklabError
from brklab._profile.content import GZIP_MAGIC, PROFILE_LIMIT, is_text
from brklab._profile.counts import Counts
from brklab._profile.findings import quoted
from brklab._profile.model import PARTS_MARK
from brklab._profile.other_formats import SYMBOL_SECTION
from brklab._profile.text.header import (
    BLANKS,
    HEADER,
    LOOSE_COUNTS,
    Dialect,
    Header,
    counts_pattern,
    parse_header,
)
from brklab._words import MIB

LINE_LIMIT = 20_000_000
_BANNER_LIMIT = MIB
_PPROF_LINE_LIMIT = 64 * 1024
_FIRST_LINES = 256
_INT64 = range(-(2**63), 2**63)
_NO_COUNTS = "a stack with no `t*:` line below it"

_STACK = rb"((?: 0x[0-9a-f]{1,16})*+) *\r?\n?"
_COUNTS = counts_pattern(b" *+")
_NUMBER_START = rb"(?!(?<=\d)\d)"
_USUAL_RECORD = re.compile(rb" *+%b @%b" % (_COUNTS.replace(b"20}", b"18}"), _STACK))
_PPROF_RECORD = re.compile(rb"%b%b @([ x0-9a-f]*)" % (_NUMBER_START, _COUNTS))
_LOOSE_RECORD = re.compile(rb"%b%b%b@(.*)" % (_NUMBER_START, LOOSE_COUNTS, BLANKS))
_ADDRESS = re.compile(rb"0x[0-9a-f]+")
_JEMALLOC_STACK = re.compile(rb"\s*+@((?:\s++0x[0-9a-fA-F]{1,16})*+)\s*")
_JEMALLOC_COUNTS = re.compile(rb"\s*+t(\*|\d+):%b%b" % (BLANKS, LOOSE_COUNTS))
_TOTAL_ALLOC = re.compile(rb"\n# TotalAlloc = (\d{1,20})\s")
_SYMBOLS = re.compile(SYMBOL_SECTION + rb".*\n(?:(?!---).*\n)*+---.*\n(?:--- *\w+\r?\n)?")
SYMBOL = re.compile(
    rb"^#\t0x(\w{1,16})\t++([^\t\n]+?)(?:\+0x\w++)?\t++([^\t\n]*):(\d{1,9})\r?$", re.M
)
"""A frame in Go's comments: its address, function, file and line."""
_ZERO_RECORD = re.compile(rb"\n0: 0 \[0: 0\] @.*((?:\n#\t.*)++)")
_MAP_MARKS = (b"MAPPED_LIBRARIES:", b"--- Memory map: ---")
_LATER_HEADERS = (b"heap profile:", b"heap_v2/")
_COMMENT = re.compile(rb"[ \t]*+#.*")
_LONG_LINE = re.compile(rb"^.{%d,}+" % _PPROF_LINE_LIMIT, re.MULTILINE)


class Record(NamedTuple):
    line: int
    counts: Counts
    stack: bytes
    misspelt: bool = False

    def addresses(self) -> list[int]:
        return [int(address, 16) for address in self.stack.split()]


class BadLine(NamedTuple):
    """`cut` says that the profile ends within it. It covers `span` lines."""

    line: int
    problem: str
    cut: bool = False
    span: int = 1


@dataclass(frozen=True, slots=True)
class TextProfile:
    """One profile of `data`: its header starts at `start`, and its records end at `maps`."""

    data: bytes
    header: Header
    line: int
    start: int
    maps: int
    end: int

    @property
    def one_size_records(self) -> bool:
        """Every Go that prints NumForcedGC keeps a record for each block size."""
        trailer = self.data.rfind(b"\n# NumForcedGC", self.start, self.end)
        return self.header.dialect is Dialect.GO and trailer >= 0

    @property
    def total_allocated(self) -> int | None:
        """The bytes that a Go program had allocated in all, which its runtime counts in 64 bits."""
        at = self.data.rfind(b"\n# TotalAlloc", self.start, self.end)
        match = _TOTAL_ALLOC.match(self.data, at) if at >= 0 else None
        return int(match[1]) if match else None

    @property
    def frees_parts(self) -> bool:
        """The comment that says so comes just below the header."""
        return self.data.find(PARTS_MARK.encode(), self.start, self.start + _FIRST_LINES) >= 0

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """The numbered lines from the header to the memory map."""
        stream, left = io.BytesIO(self.data), self.maps - self.start
        stream.seek(self.start)
        for number, line in enumerate(stream, self.line):
            left -= len(line)
            if left <= 0:
                yield number, line[: len(line) + left]
                return
            yield number, line

    def entries(self) -> Iterator[Record | BadLine]:
        lines = self.lines()
        next(lines)
        if self.header.dialect is Dialect.JEMALLOC:
            return _jemalloc_entries(lines)
        return _entries(lines)

    def zero_stacks(self) -> Iterator[list[str]]:
        """The function names in the comments below each record that is all zero."""
        for record in _ZERO_RECORD.finditer(self.data, self.start, self.maps):
            yield [frame[2].decode(errors="replace") for frame in SYMBOL.finditer(record[1])]

    def long_lines_outside_records(self) -> Iterator[BadLine]:
        """pprof's limit holds for the header and the memory map too. jeprof has none."""
        if self.header.dialect is Dialect.JEMALLOC:
            return
        if (length := len(next(self.lines())[1])) > _PPROF_LINE_LIMIT:
            yield _too_long(self.line, length)
        number, counted = self.line, self.start
        for long in _LONG_LINE.finditer(self.data, self.maps, self.end):
            number += self.data.count(b"\n", counted, long.start())
            counted = long.start()
            yield _too_long(number, len(long[0]) + 1)

    def records(self) -> Iterator[Record]:
        return (entry for entry in self.entries() if isinstance(entry, Record))


@dataclass(frozen=True, slots=True)
class TextFile:
    """`appended` is a gzip stream that follows the text, and starts on `last_line`.

    What is `above` the first header is a `banner`, unless the format's own reader expects it.
    """

    above: bytes
    profiles: tuple[TextProfile, ...]
    appended: bytes
    last_line: int

    @property
    def has_symbol_section(self) -> bool:
        return bool(_SYMBOLS.fullmatch(self.above))

    @property
    def banner(self) -> bytes:
        for_jeprof = self.profiles[0].header.dialect is Dialect.JEMALLOC
        return b"" if for_jeprof and self.has_symbol_section else self.above


def split_text(name: str, data: bytes) -> TextFile | None:
    """None when `data` is not legacy heap text."""
    first = HEADER.search(data, 0, _BANNER_LIMIT)
    if not first or not is_text(data[: first.start()]):
        return None
    end = found if (found := data.find(GZIP_MAGIC, first.end())) >= 0 else len(data)
    last_line = data.count(b"\n", 0, end) + 1
    if last_line > LINE_LIMIT:
        raise BrklabError(f"{name} passes the limit of {LINE_LIMIT:,} lines")
    headers = [first, *_later_headers(name, data, first.end(), end)]
    # pprof allows a prefix, such as a byte order mark, on the header's own line.
    top = data.rfind(b"\n", 0, first.start()) + 1
    starts = [top, *(header.start() for header in headers[1:])]
    profiles, line = [], data.count(b"\n", 0, top) + 1
    for header, start, stop in zip(headers, starts, [*starts[1:], end], strict=True):
        maps = _map_start(data, header.end(), stop)
        profiles.append(TextProfile(data, parse_header(header), line, start, maps, stop))
        line += data.count(b"\n", start, stop)
    return TextFile(data[:top], tuple(profiles), data[end:], last_line)


def _later_headers(name: str, data: bytes, start: int, end: int) -> list[re.Match[bytes]]:
    headers = []
    for opening in _LATER_HEADERS:
        for at in _outside_comments(data, opening, start, end):
            if header := HEADER.match(data, at, end):
                headers.append(header)
                if len(headers) >= PROFILE_LIMIT:
                    raise BrklabError(f"{name} passes the limit of {PROFILE_LIMIT:,} profiles")
    return sorted(headers, key=lambda header: header.start())


def _map_start(data: bytes, start: int, end: int) -> int:
    """The start of the first line below `start` that opens the memory map, or else `end`."""
    if (start := data.find(b"\n", start, end)) < 0:
        return end
    first = min(next(_outside_comments(data, mark, start, end), end) for mark in _MAP_MARKS)
    return data.rfind(b"\n", start, first) + 1 if first < end else end


def _outside_comments(data: bytes, word: bytes, start: int, end: int) -> Iterator[int]:
    """The offsets of `word`, except in comments, which pprof skips before it looks for any."""
    while (at := data.find(word, start, end)) >= 0:
        line = data.rfind(b"\n", start, at) + 1
        if line and (comment := _COMMENT.match(data, line, end)):
            start = comment.end()
        else:
            yield at
            start = at + len(word)


def _entries(lines: Iterator[tuple[int, bytes]]) -> Iterator[Record | BadLine]:
    usual = _USUAL_RECORD.fullmatch
    for number, line in lines:
        if len(line) > _PPROF_LINE_LIMIT:
            yield _too_long(number, len(line))
        elif line[0] == ord("#"):
            continue
        elif match := usual(line):
            objects, size, alloc_objects, alloc_size, stack = match.groups()
            counts = Counts(int(objects), int(size), int(alloc_objects), int(alloc_size))
            yield Record(number, counts, stack)
        elif not _is_comment(line):
            yield _unusual_entry(number, line)


def _too_long(number: int, length: int) -> BadLine:
    return BadLine(number, f"{length} bytes long, and pprof reads 64 KiB at most")


def _is_comment(line: bytes) -> bool:
    return line.lstrip()[:1] in (b"", b"#")


def _unreadable(number: int, line: bytes) -> BadLine:
    return BadLine(number, quoted(line.rstrip()), cut=not line.endswith(b"\n") and is_text(line))


def _unusual_entry(number: int, line: bytes) -> Record | BadLine:
    if not (loose := _LOOSE_RECORD.search(line.lower())):
        return _unreadable(number, line)
    if b"@" in loose[5]:
        return BadLine(number, "two records run together")
    counts = Counts(*map(int, loose.groups()[:4]))
    addresses = _ADDRESS.findall(loose[5])
    if any(value not in _INT64 for value in counts):
        return BadLine(number, f"a number of `{counts}` does not fit in a signed 64-bit counter")
    if any(int(address, 16) >> 64 for address in addresses):
        return BadLine(number, "an address does not fit in 64 bits")
    strict = _PPROF_RECORD.search(line)
    misspelt = not strict or _ADDRESS.findall(strict[5]) != addresses
    return Record(number, counts, b"".join(b" " + address for address in addresses), misspelt)


def _jemalloc_entries(lines: Iterator[tuple[int, bytes]]) -> Iterator[Record | BadLine]:
    """A record is an `@` line and the `t*` line below it; those of single threads are skipped."""
    stack, stack_line = b"", 0
    for number, line in lines:
        if counts := _JEMALLOC_COUNTS.match(line):
            if stack_line and counts[1] == b"*":
                # jemalloc prints its counters unsigned, so one below zero shows as nearly 2^64.
                signed = ((int(value) + 2**63) % 2**64 - 2**63 for value in counts.groups()[1:])
                yield Record(number, Counts(*signed), stack)
                stack_line = 0
        elif match := _JEMALLOC_STACK.fullmatch(line):
            if stack_line:
                yield BadLine(stack_line, _NO_COUNTS)
            stack, stack_line = match[1], number
        elif not _is_comment(line):
            bad = _unreadable(number, line)
            if bad.cut and stack_line:
                bad, stack_line = bad._replace(line=stack_line, span=number - stack_line + 1), 0
            yield bad
    if stack_line:
        yield BadLine(stack_line, _NO_COUNTS, cut=True)
