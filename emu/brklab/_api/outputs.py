"""The one guard on outputs: none may replace a file that the same command reads."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from brklab._errors import BrklabError
from brklab._files import PathLike, status_of, watcher

_FileId = tuple[int, int]


class OutputIsInput(BrklabError):
    def __init__(self, output: PathLike) -> None:
        super().__init__(f"{output} is an input of this command; choose another output")


def _identify(status: os.stat_result | None) -> _FileId | None:
    """Links share an identity. A terminal or a pipe has none, since it holds nothing to lose."""
    return (status.st_dev, status.st_ino) if status and stat.S_ISREG(status.st_mode) else None


def _file_at(output: PathLike) -> _FileId | None:
    return None if str(output) == "-" else _identify(status_of(output))


class OutputGuard:
    """The files that one command has read, and the outputs that it has declared.

    A declared output is refused as soon as it is read, which is before the work starts. Every
    output, declared or not, is looked at again as it is written.
    """

    def __init__(self) -> None:
        self._read: set[_FileId] = set()
        self._destinations: set[str] = set()
        self._unwritten: dict[_FileId, PathLike] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        token = watcher.set(self)
        try:
            yield
        finally:
            watcher.reset(token)

    def declare(self, output: PathLike) -> None:
        """Find a mistyped path now, so that it loses none of the work."""
        destination = "-" if str(output) == "-" else os.path.realpath(output)
        if destination in self._destinations:
            raise BrklabError(f"two outputs have the same name, {output}")
        self._destinations.add(destination)
        if destination != "-":
            _require_place(output)
        if file := _file_at(output):
            if file in self._read:
                raise OutputIsInput(output)
            self._unwritten[file] = output

    def reading(self, file: os.stat_result) -> None:
        if identity := _identify(file):
            self._read.add(identity)
            if identity in self._unwritten:
                raise OutputIsInput(self._unwritten[identity])

    def writing(self, path: PathLike) -> None:
        if file := _file_at(path):
            if file in self._read:
                raise OutputIsInput(path)
            # The host may give a replaced file's identity to a new one.
            self._unwritten.pop(file, None)


def _require_place(output: PathLike) -> None:
    try:
        why = "it is a folder" if stat.S_ISDIR(Path(output).stat().st_mode) else ""
    except FileNotFoundError:
        folder = Path(os.path.realpath(output)).parent
        why = "" if folder.is_dir() else "its folder does not exist"
    except OSError as error:
        why = str(error.strerror)
    if why:
        raise BrklabError(f"cannot write {output}: {why}")


@contextmanager
def guarding(*outputs: PathLike | None) -> Iterator[OutputGuard]:
    """Guard a command, or join the guard of the command that this is a part of."""
    current = watcher.get()
    guard = current if isinstance(current, OutputGuard) else OutputGuard()
    for output in filter(None, outputs):
        guard.declare(output)
    with guard.active():
        yield guard
