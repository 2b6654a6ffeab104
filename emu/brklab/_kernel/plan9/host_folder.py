"""The one host folder that the user granted.

A name reaches here one element at a time, never as `..`. Symbolic links are followed only if they
end inside the folder, and only plain files and directories are served. That is checked again
at each use, because renames can change where a path leads.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from brklab._files import note_read
from brklab._kernel.plan9 import errors
from brklab._kernel.plan9.errors import Error
from brklab._kernel.plan9.files import DIRECTORY, Change, File, Mode, Stat
from brklab._kernel.plan9.memory_files import Disk

_ERRORS = {
    errno.ENOENT: errors.MISSING,
    errno.EEXIST: errors.EXISTS,
    errno.ENOTDIR: errors.NOT_DIRECTORY,
    errno.EISDIR: errors.IS_DIRECTORY,
    errno.ENOTEMPTY: errors.NOT_EMPTY,
    errno.EACCES: errors.DENIED,
    errno.EPERM: errors.DENIED,
}


@contextmanager
def _plan9_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(_ERRORS.get(error.errno or 0, str(error.strerror).lower())) from None


class HostFolder:
    def __init__(self, disk: Disk, root: Path, *, writable: bool) -> None:
        self.disk, self.root, self._writable = disk, root, writable
        self._identities: dict[tuple[int, int], int] = {}

    def confined(self, path: Path) -> Path:
        """Where `path` leads."""
        real = Path(os.path.realpath(path, strict=True))
        if not real.is_relative_to(self.root) or not (real.is_file() or real.is_dir()):
            raise Error(errors.DENIED)
        return real

    def check_writable(self) -> None:
        if not self._writable:
            raise Error(errors.DENIED)

    def describe(self, name: str, status: os.stat_result) -> Stat:
        # Inode numbers would differ between two copies of one folder.
        key = status.st_dev, status.st_ino
        if key not in self._identities:
            self._identities[key] = next(self.disk.identities)
        mode = status.st_mode & (0o777 if self._writable else 0o555)
        kind, length = (DIRECTORY, 0) if stat.S_ISDIR(status.st_mode) else (0, status.st_size)
        return Stat(name, self._identities[key], kind | mode, length, int(status.st_mtime) % 2**32)


class HostFile(File):
    """`entry` is the name in its real directory, which may be a link; `real` is where it leads."""

    def __init__(self, folder: HostFolder, entry: Path, real: Path) -> None:
        self._folder, self._entry, self._real = folder, entry, real

    def stat(self) -> Stat:
        with _plan9_errors():
            return self._folder.describe(self._entry.name, self._path().stat())

    def _path(self) -> Path:
        return self._folder.confined(self._real)

    def walk(self, name: str) -> File:
        with _plan9_errors():
            entry = self._path() / name
            return HostFile(self._folder, entry, self._folder.confined(entry))

    def listing(self) -> Iterable[Stat]:
        with _plan9_errors():
            names = sorted(entry.name for entry in self._path().iterdir())
        found = []
        for name in names:
            with suppress(Error):
                found.append(self.walk(name).stat())
        return found

    def create(self, name: str, permissions: int, mode: Mode) -> File:
        self._folder.check_writable()
        self._folder.disk.storage.files.add(1)
        with _plan9_errors():
            path = self._path() / name
            if permissions & DIRECTORY:
                path.mkdir(permissions & 0o777)
                return HostFile(self._folder, path, path)
            flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
            return _OpenFile(self._folder, path, path, os.open(path, flags, permissions & 0o777))

    def open(self, mode: Mode) -> File:
        super().open(mode)
        flags = os.O_NOFOLLOW
        if mode.write or mode.truncate:
            self._folder.check_writable()
            flags |= os.O_RDWR | os.O_TRUNC * mode.truncate
        with _plan9_errors():
            if (path := self._path()).is_dir():
                return self
            note_read(path)
            return _OpenFile(self._folder, self._entry, path, os.open(path, flags))

    def _own_entry(self) -> Path:
        """The name to remove or rename, which the folder's own is not."""
        self._folder.check_writable()
        if self._entry == self._folder.root:
            raise Error(errors.DENIED)
        return self._folder.confined(self._entry.parent) / self._entry.name

    def change(self, change: Change) -> None:
        if all(value is None for value in change):
            return
        self._folder.check_writable()
        with _plan9_errors():
            path = self._path()
            if change.length is not None:
                self._folder.disk.storage.bytes.add(max(change.length - path.stat().st_size, 0))
                os.truncate(path, change.length)
            if change.mode is not None:
                path.chmod(change.mode & 0o777)
            if change.modified is not None:
                os.utime(path, (change.modified, change.modified))
            if change.name is not None and change.name != self._entry.name:
                old = self._own_entry()
                if os.path.lexists(new := old.with_name(change.name)):
                    raise Error(errors.EXISTS)
                self._entry = old.rename(new)
                self._real = self._folder.confined(new)

    def remove(self) -> None:
        with _plan9_errors():
            entry = self._own_entry()
            if entry.is_dir() and not entry.is_symlink():
                entry.rmdir()
            else:
                entry.unlink()


class _OpenFile(HostFile):
    def __init__(self, folder: HostFolder, entry: Path, real: Path, descriptor: int) -> None:
        super().__init__(folder, entry, real)
        self._descriptor = descriptor

    def stat(self) -> Stat:
        return self._folder.describe(self._entry.name, os.fstat(self._descriptor))

    def read(self, offset: int, size: int) -> bytes:
        with _plan9_errors():
            return os.pread(self._descriptor, size, offset)

    def write(self, offset: int, content: memoryview) -> None:
        growth = offset + len(content) - os.fstat(self._descriptor).st_size
        self._folder.disk.storage.bytes.add(max(growth, 0))
        with _plan9_errors():
            while content:
                done = os.pwrite(self._descriptor, content, offset)
                offset, content = offset + done, content[done:]

    def close(self) -> None:
        os.close(self._descriptor)
