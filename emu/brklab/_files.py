"""Reading users' files within a size limit, and writing outputs whole or not at all."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from brklab._errors import BrklabError
from brklab._words import MIB

PathLike = str | os.PathLike[str]


@contextmanager
def opened(path: PathLike) -> Iterator[BinaryIO]:
    """Open an input file; `-` is standard input."""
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
def atomic_output(path: PathLike) -> Iterator[BinaryIO]:
    """A stream that replaces `path` once the block ends well; `-` is standard output."""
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


def write_bytes(path: PathLike, data: bytes) -> None:
    with atomic_output(path) as stream:
        stream.write(data)


def shown_path(file: str) -> str:
    path = Path(file)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else file


def refuse_to_overwrite(output: PathLike | None, *inputs: PathLike) -> None:
    """Stop before an output replaces one of the command's own inputs."""
    if output is None or not Path(output).is_file():
        return
    for source in inputs:
        if Path(source).exists() and Path(output).samefile(source):
            raise BrklabError(f"{output} is an input of this command; choose another output")
