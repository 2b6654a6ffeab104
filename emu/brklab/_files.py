"""Reading users' files within a size limit, and writing outputs whole or not at all."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, Protocol

from brklab._errors import BrklabError
from brklab._words import MIB

PathLike = str | os.PathLike[str]


class FileWatcher(Protocol):
    """Whoever must hear of each file that is used. Either method may refuse by raising."""

    def reading(self, file: os.stat_result) -> None: ...

    def writing(self, path: PathLike) -> None: ...


watcher: ContextVar[FileWatcher | None] = ContextVar("watcher", default=None)


def status_of(file: PathLike | int) -> os.stat_result | None:
    """Of a path or a descriptor; None if there is no file there to be seen."""
    try:
        return os.stat(file)  # noqa: PTH116 (a Path cannot be a descriptor)
    except (OSError, ValueError):
        return None


def note_read(path: PathLike) -> None:
    """Call this for each input that is not read through `opened`. `-` is standard input."""
    if (current := watcher.get()) and (status := status_of(0 if str(path) == "-" else path)):
        current.reading(status)


@contextmanager
def opened(path: PathLike) -> Iterator[BinaryIO]:
    """Open an input file; `-` is standard input."""
    note_read(path)
    if str(path) == "-":
        yield sys.stdin.buffer
        return
    try:
        stream = Path(path).open("rb")  # noqa: SIM115 (only the open belongs in the try)
    except OSError as error:
        raise BrklabError(f"cannot read {path}: {error.strerror}") from None
    with stream:
        yield stream


def read_bytes(path: PathLike, limit: int) -> bytes:
    with opened(path) as stream:
        data = BytesIO()
        while data.write(stream.read(MIB)):
            if data.tell() > limit:
                raise BrklabError(f"{path} is larger than the limit of {limit / MIB:g} MiB")
    return data.getvalue()


def decode(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), errors="replace")


def read_text(path: PathLike, limit: int) -> str:
    return decode(read_bytes(path, limit))


@contextmanager
def atomic_output(path: PathLike, *, update: bool = False) -> Iterator[BinaryIO]:
    """A stream that replaces `path` once the block ends well; `-` is standard output.

    Only an `update`, as of a corpus, may replace a file that was read.
    """
    if not update and (current := watcher.get()):
        current.writing(path)
    if str(path) == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    given = Path(path)
    # Renaming over a device or a pipe would replace it.
    special = given.exists() and not given.is_file()
    final = given if special else given.resolve()
    partial = final if special else final.with_name(f".{final.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
        if not special:
            partial.replace(final)
    except OSError as error:
        raise BrklabError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if not special and partial.exists():
            partial.unlink()


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BrklabError(f"cannot make the folder {path}: {error.strerror}") from None


def write_bytes(path: PathLike, data: bytes, *, update: bool = False) -> None:
    with atomic_output(path, update=update) as stream:
        stream.write(data)


def would_lose(path: PathLike, data: bytes) -> bool:
    """Whether something other than `data` is there. For outputs that the user did not name."""
    if not os.path.lexists(path):
        return False
    with suppress(OSError):
        there = Path(path)
        return (
            not (there.is_file() and there.stat().st_size == len(data))
            or there.read_bytes() != data
        )
    return True


def shown_path(file: str) -> str:
    path = Path(file)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else file
