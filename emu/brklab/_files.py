"""Reading users' files within a size limit, and writing outputs whole or not at all."""

import json
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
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


def note_write(path: PathLike) -> None:
    """Raises if the file is one that this command has read."""
    if current := watcher.get():
        current.writing(path)


@contextmanager
def opened(path: PathLike) -> Iterator[BinaryIO]:
    """Open an input file; `-` is standard input."""
    note_read(path)
    if str(path) == "-" and sys.stdin is None:
        raise BrklabError("cannot read standard input: it is closed")
    with ExitStack() as stack:
        try:
            yield (
                sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).open("rb"))
            )
        except OSError as error:
            raise BrklabError(f"cannot read {path}: {error.strerror}") from None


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


def _descriptor_of(path: PathLike) -> int | None:
    """The open descriptor that the path stands for, as /dev/stdout and /dev/fd/3 do."""
    given, status = Path(path), status_of(path)
    numbered = given.name.isdecimal() and os.path.realpath(given.parent) == os.path.realpath(
        "/dev/fd"
    )
    for descriptor in [int(given.name)] if numbered else [1, 2]:
        if status and (its := status_of(descriptor)) and os.path.samestat(status, its):
            return descriptor
    return None


def is_stream(path: PathLike) -> bool:
    """Whether an output is added to, and so is neither replaced nor can be read back."""
    special = (status := status_of(path)) is not None and not stat.S_ISREG(status.st_mode)
    return str(path) == "-" or special or _descriptor_of(path) is not None


@contextmanager
def _appending(path: PathLike) -> Iterator[BinaryIO]:
    if sys.stdout:
        sys.stdout.flush()
    # A reader that leaves early, as `head` does, has had all that it wants.
    with suppress(BrokenPipeError):
        if str(path) == "-":
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        else:
            descriptor = _descriptor_of(path)
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:  # noqa: PTH123
                yield stream


@contextmanager
def _replacing(path: PathLike) -> Iterator[BinaryIO]:
    final = Path(os.path.realpath(path))
    partial = final.with_name(f".brklab-{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as stream:
            with suppress(FileNotFoundError):
                shutil.copymode(final, partial)
            yield stream
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_output(path: PathLike, *, update: bool = False) -> Iterator[Callable[[bytes], None]]:
    """A writer whose bytes replace `path` once the block ends well; `-` is standard output.

    Only an `update`, as of a corpus, may replace a file that was read.
    """
    if (appends := is_stream(path)) and not update:
        note_write(path)
    try:
        with (_appending if appends else _replacing)(path) as stream:

            def write(data: bytes) -> None:
                with suppress(BrokenPipeError):
                    stream.write(data)

            yield write
            # At the last moment, since the block may itself have read the file.
            if not appends and not update:
                note_write(path)
    except OSError as error:
        raise BrklabError(f"cannot write {path}: {error.strerror}") from None


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BrklabError(f"cannot make the folder {path}: {error.strerror}") from None


def write_bytes(path: PathLike, data: bytes, *, update: bool = False) -> None:
    with atomic_output(path, update=update) as write:
        write(data)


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
