"""Files and directories whose contents are worked out when they are wanted."""

from collections.abc import Callable, Iterable

from brklab._kernel.plan9 import errors
from brklab._kernel.plan9.errors import Error
from brklab._kernel.plan9.files import DIRECTORY, File, Mode, Stat

Reader = Callable[[int, int], bytes]
"""From an offset and a size to the bytes there."""


def text_reader(make: Callable[[], str]) -> Reader:
    return lambda offset, size: make().encode()[offset : offset + size]


class Device(File):
    """It can be written only if it has a `writer`."""

    def __init__(
        self,
        name: str,
        reader: Reader,
        writer: Callable[[memoryview], None] | None = None,
        closer: Callable[[], None] = lambda: None,
    ) -> None:
        self._stat = Stat(name, _identity(name), 0o666 if writer else 0o444, device="c")
        self._reader, self._writer, self._closer = reader, writer, closer

    def stat(self) -> Stat:
        return self._stat

    def read(self, offset: int, size: int) -> bytes:
        return self._reader(offset, size)

    def write(self, offset: int, content: memoryview) -> None:
        if not self._writer:
            raise Error(errors.DENIED)
        self._writer(content)

    def close(self) -> None:
        self._closer()


class Opener(File):
    """Each open of it gives another file."""

    def __init__(self, name: str, opened: Callable[[], File]) -> None:
        self._name, self._opened = name, opened

    def stat(self) -> Stat:
        return Stat(self._name, _identity(self._name), 0o666, device="c")

    def open(self, mode: Mode) -> File:
        return self._opened()


class Listed(File):
    def __init__(self, name: str, entries: Callable[[], Iterable[File]]) -> None:
        self._stat = Stat(name, _identity(name), DIRECTORY | 0o555, device="c")
        self._entries = entries

    def stat(self) -> Stat:
        return self._stat

    def walk(self, name: str) -> File:
        for entry in self._entries():
            if entry.stat().name == name:
                return entry
        raise Error(errors.MISSING)

    def listing(self) -> Iterable[Stat]:
        return [entry.stat() for entry in self._entries()]


def _identity(name: str) -> int:
    return int.from_bytes(name.encode()[:8], "little")
