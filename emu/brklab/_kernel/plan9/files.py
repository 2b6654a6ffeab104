"""What every kind of file offers, and the 9P record that describes one."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from brklab._kernel.plan9 import errors
from brklab._kernel.plan9.errors import Error

USER = "glenda"
DIRECTORY, APPEND_ONLY = 1 << 31, 1 << 30
_FIXED = struct.Struct("<HIBIQIIIQ")
_KEEP32, _KEEP64 = (1 << 32) - 1, (1 << 64) - 1


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class Mode(NamedTuple):
    """How a file is opened."""

    read: bool
    write: bool
    truncate: bool = False
    remove_on_close: bool = False
    exclusive: bool = False

    @classmethod
    def of(cls, bits: int) -> "Mode":
        use = bits & 3
        return cls(use != 1, use in (1, 2), bool(bits & 16), bool(bits & 64), bool(bits & 0x1000))


class Stat(NamedTuple):
    """`identity` is the qid's path. `device` is the driver's letter: M is a file server."""

    name: str
    identity: int
    mode: int
    length: int = 0
    modified: int = 0
    device: str = "M"

    def record(self) -> bytes:
        time, kind = self.modified, self.mode >> 24
        body = _FIXED.pack(
            ord(self.device), 0, kind, 0, self.identity, self.mode, time, time, self.length
        )
        for text in map(encode, (self.name, USER, USER, USER)):
            body += struct.pack("<H", len(text)) + text
        return struct.pack("<H", len(body)) + body


class Change(NamedTuple):
    """What wstat asks for. None leaves a field as it is."""

    name: str | None
    mode: int | None
    length: int | None
    modified: int | None

    @classmethod
    def parse(cls, record: bytes) -> "Change":
        try:
            *_, mode, _, modified, length = _FIXED.unpack_from(record, 2)
            (size,) = struct.unpack_from("<H", record, 2 + _FIXED.size)
            (name,) = struct.unpack_from(f"{size}s", record, 4 + _FIXED.size)
        except struct.error:
            raise Error(errors.BAD_STAT) from None
        if _KEEP64 > length >= 1 << 63:
            raise Error(errors.BAD_STAT)
        return cls(
            checked_name(name.decode(errors="surrogateescape")) if name else None,
            None if mode == _KEEP32 else mode,
            None if length == _KEEP64 else length,
            None if modified == _KEEP32 else modified,
        )


def checked_name(name: str) -> str:
    """One element of a path, for a file that is about to get it."""
    if name in ("", ".", "..") or any(c == "/" or c < " " or c == "\x7f" for c in name):
        raise Error(errors.BAD_NAME)
    if len(encode(name)) > 255:
        raise Error("name too long")
    return name


class File:
    """A file or a directory. It refuses whatever a subclass does not offer."""

    seekable = True

    def stat(self) -> Stat:
        raise NotImplementedError

    def walk(self, name: str) -> "File":
        raise Error(errors.NOT_DIRECTORY)

    def listing(self) -> Iterable[Stat]:
        raise Error(errors.NOT_DIRECTORY)

    def create(self, name: str, permissions: int, mode: Mode) -> "File":
        """Make a new entry in this directory, and open it."""
        raise Error(errors.DENIED)

    def open(self, mode: Mode) -> "File":
        """The object to read, write and close, which may be this one."""
        stat = self.stat()
        writes = mode.write or mode.truncate
        if stat.mode & DIRECTORY and writes:
            raise Error(errors.IS_DIRECTORY)
        if (mode.read and not stat.mode & 0o400) or (writes and not stat.mode & 0o200):
            raise Error(errors.DENIED)
        return self

    def read(self, offset: int, size: int) -> bytes:
        raise Error(errors.DENIED)

    def write(self, offset: int, content: memoryview) -> None:
        raise Error(errors.DENIED)

    def change(self, change: Change) -> None:
        if any(value is not None for value in change):
            raise Error(errors.DENIED)

    def remove(self) -> None:
        raise Error(errors.DENIED)

    def close(self) -> None:
        pass
