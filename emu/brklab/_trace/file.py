"""Trace files: JSON Lines, one event a line. Each run in a file starts with its own header."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import accumulate, chain
from pathlib import Path

import msgspec

from brklab._errors import BrklabError
from brklab._files import PathLike, atomic_output, opened
from brklab._trace.events import TRACE_VERSION, Emit, Event, Header
from brklab._words import MIB

LINE_LIMIT = MIB
_CHUNK = 1 << 16
_BOM = b"\xef\xbb\xbf"


class _Versioned(msgspec.Struct):
    event: str
    version: int


@contextmanager
def trace_writer(path: PathLike) -> Iterator[Emit]:
    """Events stream to a file beside `path`, which takes its name at the end or on Ctrl-C."""
    encode = msgspec.json.Encoder().encode
    interrupt = None
    with atomic_output(path) as write_line:

        def write(event: Event) -> None:
            try:
                line = encode(event)
            except UnicodeEncodeError:  # a file's name is not UTF-8, and a trace must be
                text = json.dumps(msgspec.to_builtins(event), ensure_ascii=False)
                line = text.encode(errors="replace")
            write_line(line + b"\n")

        try:
            yield write
        except KeyboardInterrupt as error:
            interrupt = error
    if interrupt:
        raise interrupt


def read_trace(path: PathLike) -> Iterator[Event]:
    """Stream a file's events, up to its last whole line."""
    with opened(path) as stream:
        chunks = iter(lambda: stream.read(_CHUNK) + stream.readline(LINE_LIMIT), b"")
        yield from parse_trace(chain.from_iterable(map(BytesIO, chunks)), str(path))


def holds_more_than(path: PathLike, events: int) -> bool:
    """A quick count of lines. A pipe cannot be read twice, and is not counted."""
    if str(path) == "-" or not Path(path).is_file():
        return False
    with opened(path) as stream:
        counts = (chunk.count(b"\n") for chunk in iter(lambda: stream.read(MIB), b""))
        return any(total > events for total in accumulate(counts))


def parse_trace(lines: Iterable[bytes], origin: str) -> Iterator[Event]:
    decode = msgspec.json.Decoder(Event).decode
    started = False
    for number, line in enumerate(lines, 1):
        if len(line) >= LINE_LIMIT:
            raise BrklabError(f"{origin}:{number}: a trace line is limited to 1 MiB")
        if not started:
            line = line.removeprefix(_BOM)
            if not line.strip():
                continue
            _check_version(line, f"{origin}:{number}")
            started = True
        try:
            yield decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            if line.strip() and line.endswith((b"\n", b"\r")):
                raise BrklabError(f"{origin}:{number}: not a trace event: {error}") from None
    if not started:
        raise BrklabError(f"{origin} is empty; write a trace with --trace")


def _check_version(line: bytes, place: str) -> None:
    try:
        version = msgspec.json.decode(line, type=_Versioned).version
        if version == TRACE_VERSION:
            msgspec.json.decode(line, type=Header)
            return
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BrklabError(
            f"{place}: not a brklab trace, which is UTF-8 and starts with a header line ({error})"
        ) from None
    raise BrklabError(
        f"{place}: the trace has format version {version}, and this brklab reads {TRACE_VERSION}"
    )
