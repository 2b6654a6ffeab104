"""A profile file without its wrapping: gzip, text above the gzip, or a converted encoding.

Damage to the wrapping is recorded and not raised, so that what survives can still be checked.
"""

import codecs
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from brklab._errors import BrklabError
from brklab._files import decode
from brklab._words import MIB

SIZE_LIMIT = 256 * MIB
MEMBER_LIMIT = 10_000
PROFILE_LIMIT = 1000
GZIP_MAGIC = b"\x1f\x8b\x08"
_GZIP_FORMAT = 16 + zlib.MAX_WBITS
# Deflate expands about 1000 times at most, so a step of input gives at most 4 MiB.
_STEP = 4096
_GZIP_BELOW_TEXT = re.compile(rb"[^\x00-\x08\x0e-\x1f]{1,65536}+(?=\x1f\x8b\x08)")
_WIDE_TEXT = re.compile(
    b"|".join([codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, rb"\0\0\xfe\xff"])
    + rb"|\0?(?:[\t-~]\0){8}"
)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


@dataclass(frozen=True, slots=True)
class Content:
    name: str
    data: bytes
    gzipped: bool = False
    member_ends: tuple[int, ...] = ()
    cut: bool = False
    corruption: str = ""
    banner: bytes = b""
    trailing: bytes = b""
    encoding: str = ""


def is_text(data: bytes) -> bool:
    return not _CONTROL.search(data)


def unwrap(name: str, raw: bytes) -> Content:
    if not raw:
        raise BrklabError(f"{name} is empty: the profiler wrote nothing to it")
    banner = match[0] if (match := _GZIP_BELOW_TEXT.match(raw)) else b""
    if b"heap profile:" in banner or b"heap_v2/" in banner:
        banner = b""
    if raw.startswith(GZIP_MAGIC[:2], len(banner)):
        return _as_plain_text(replace(_gunzip(name, raw[len(banner) :]), banner=banner))
    return _as_plain_text(Content(name, raw))


def gzipped(data: bytes) -> bytes:
    """Without a time or a name in the header, so the same data gives the same file."""
    return zlib.compress(data, wbits=_GZIP_FORMAT)


def _as_plain_text(content: Content) -> Content:
    data = content.data
    if _WIDE_TEXT.match(data):
        return replace(content, data=decode(data).encode(), encoding="UTF-16 or UTF-32 text")
    if b"\n" not in data and b"\r" in data[:-1] and is_text(data):
        return replace(content, data=data.replace(b"\r", b"\n"), encoding="lines that end in CR")
    return content


class _Inflater:
    """Iterates over the expanded bytes of every gzip member, and notes how the stream ends."""

    def __init__(self, name: str, raw: bytes) -> None:
        self._name, self._raw = name, raw
        self.member_ends: list[int] = []
        self.used = 0
        self.cut = False
        self.corruption = ""

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        while self._raw.startswith(GZIP_MAGIC[:2], self.used):
            member = zlib.decompressobj(_GZIP_FORMAT)
            while not member.eof:
                if not (step := self._raw[self.used : self.used + _STEP]):
                    self.cut = True
                    return
                try:
                    chunk = member.decompress(step)
                except zlib.error as error:
                    self.corruption = str(error).rpartition(": ")[2]
                    self.used = len(self._raw)
                    return
                self.used += len(step) - len(member.unused_data)
                size += len(chunk)
                if size > SIZE_LIMIT:
                    raise BrklabError(
                        f"{self._name} expands past the limit of {SIZE_LIMIT // MIB} MiB"
                    )
                yield chunk
            self.member_ends.append(size)
            if len(self.member_ends) > MEMBER_LIMIT:
                raise BrklabError(f"{self._name} passes the limit of {MEMBER_LIMIT:,} gzip members")


def _gunzip(name: str, raw: bytes) -> Content:
    # A first pass keeps nothing, so that a file past the limit is refused in little memory.
    for _ in _Inflater(name, raw):
        pass
    stream, expanded = _Inflater(name, raw), io.BytesIO()
    expanded.writelines(stream)
    return Content(
        name,
        expanded.getvalue(),
        gzipped=True,
        member_ends=tuple(stream.member_ends),
        cut=stream.cut,
        corruption=stream.corruption,
        trailing=raw[stream.used :],
    )
