"""Files and directories that live in memory, and end with the run."""

from collections.abc import Iterable
from itertools import count

from brklab._kernel.plan9 import errors
from brklab._kernel.plan9.clock import Clock
from brklab._kernel.plan9.errors import Error
from brklab._kernel.plan9.files import APPEND_ONLY, DIRECTORY, Change, File, Mode, Stat
from brklab._kernel.plan9.limits import Storage


class Disk:
    """What all files share. `identities` numbers them, so that no two look like the same file."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.storage = Storage()
        self.identities = count(1)


class _Node(File):
    """`parent` is None for the root, and once the file is removed."""

    def __init__(self, disk: Disk, parent: "MemoryDirectory | None", name: str, mode: int) -> None:
        disk.storage.files.add(1)
        self._disk, self._parent, self._name, self._mode = disk, parent, name, mode
        self._identity = next(disk.identities)
        self._modified = disk.clock.seconds
        if parent:
            parent.entries[name] = self

    def stat(self) -> Stat:
        return Stat(self._name, self._identity, self._mode, 0, self._modified)

    def _writable_parent(self) -> "MemoryDirectory":
        if not self._parent or not self._parent.stat().mode & 0o200:
            raise Error(errors.DENIED)
        return self._parent

    def change(self, change: Change) -> None:
        if change.mode is not None and (change.mode ^ self._mode) & DIRECTORY:
            raise Error("wstat -- attempt to change directory")
        if change.name is not None and change.name != self._name:
            entries = self._writable_parent().entries
            if change.name in entries:
                raise Error(errors.EXISTS)
            entries[change.name] = entries.pop(self._name)
            self._name = change.name
        if change.mode is not None:
            self._mode = change.mode
        if change.modified is not None:
            self._modified = change.modified

    def remove(self) -> None:
        del self._writable_parent().entries[self._name]
        self._parent = None
        self._disk.storage.files.add(-1)


class MemoryFile(_Node):
    def __init__(self, disk: Disk, parent: "MemoryDirectory", name: str, mode: int) -> None:
        super().__init__(disk, parent, name, mode)
        self._content = bytearray()
        self.opens = 0

    def stat(self) -> Stat:
        return super().stat()._replace(length=len(self._content))

    def _resize(self, length: int) -> None:
        growth = length - len(self._content)
        self._disk.storage.bytes.add(growth)
        self._content[length:] = bytes(max(growth, 0))
        self._modified = self._disk.clock.seconds

    def open(self, mode: Mode) -> File:
        super().open(mode)
        if mode.truncate and not self._mode & APPEND_ONLY:
            self._resize(0)
        self.opens += 1
        return self

    def read(self, offset: int, size: int) -> bytes:
        return bytes(self._content[offset : offset + size])

    def write(self, offset: int, content: memoryview) -> None:
        if self._mode & APPEND_ONLY:
            offset = len(self._content)
        self._resize(max(len(self._content), offset + len(content)))
        self._content[offset : offset + len(content)] = content

    def change(self, change: Change) -> None:
        if change.length is not None:
            self._resize(change.length)
        super().change(change)

    def remove(self) -> None:
        super().remove()
        self._release()

    def close(self) -> None:
        self.opens -= 1
        self._release()

    def _release(self) -> None:
        if not self._parent and not self.opens:
            self._resize(0)


class MemoryDirectory(_Node):
    """Any kind of file may be put in `entries`: that is how devices and the host are mounted."""

    def __init__(
        self, disk: Disk, parent: "MemoryDirectory | None", name: str, permissions: int = 0o777
    ) -> None:
        super().__init__(disk, parent, name, DIRECTORY | permissions)
        self.entries: dict[str, File] = {}

    def walk(self, name: str) -> File:
        if name not in self.entries:
            raise Error(errors.MISSING)
        return self.entries[name]

    def listing(self) -> Iterable[Stat]:
        return [entry.stat() for entry in self.entries.values()]

    def create(self, name: str, permissions: int, mode: Mode) -> File:
        if not self._mode & 0o200:
            raise Error(errors.DENIED)
        if permissions & DIRECTORY:
            return MemoryDirectory(self._disk, self, name, permissions)
        file = MemoryFile(self._disk, self, name, permissions)
        file.opens += 1
        return file

    def change(self, change: Change) -> None:
        if change.length:
            raise Error(errors.IS_DIRECTORY)
        super().change(change)

    def remove(self) -> None:
        if self.entries:
            raise Error(errors.NOT_EMPTY)
        super().remove()
