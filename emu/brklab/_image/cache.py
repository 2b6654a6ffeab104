"""The cache of builds. A product is only ever filed under the text that it was made from."""

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from brklab._files import note_read, write_bytes
from brklab._image.compiler import cache_folder, digest, zig_folder

_Make = Callable[[Path], tuple[Path, Iterable[str]]]
_ATTEMPTS = 3
_CLOCK_GRAIN = 2_000_000_000
"""Nanoseconds by which a file system may round a time down."""


class _Entry(msgspec.Struct):
    """A build's product, and the digest of every file that went into it."""

    inputs: dict[bytes, str]
    product: bytes


class _Version(NamedTuple):
    """A file's text, and when it last changed, which tells of an edit that was undone."""

    digest: str
    changed: int


def _version(name: bytes) -> _Version | None:
    path = Path(os.fsdecode(name))
    try:
        return _Version(digest(path.read_bytes()), path.stat().st_ctime_ns)
    except OSError:
        return None


def _versions(names: Iterable[bytes]) -> dict[bytes, _Version]:
    """Without the files that cannot be read."""
    return {name: version for name in names if (version := _version(name))}


def _digests(versions: dict[bytes, _Version]) -> dict[bytes, str]:
    return {name: version.digest for name, version in versions.items()}


def _stored(path: Path) -> _Entry | None:
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=_Entry)
    except (OSError, msgspec.DecodeError):
        return None


def cached(key: Sequence[str], sources: Iterable[Path], make: _Make) -> bytes:
    """The product for `key`, made again only if one of its inputs has changed."""
    product, inputs = cached_with_inputs(key, sources, make)
    for name in inputs:
        note_read(name)
    return product


def _contents(entry: _Entry) -> tuple[bytes, list[str]]:
    return entry.product, list(map(os.fsdecode, entry.inputs))


def cached_with_inputs(
    key: Sequence[str], sources: Iterable[Path], make: _Make
) -> tuple[bytes, list[str]]:
    """Like `cached`, for a part of a larger build, which must know what went into it.

    `make` works in the scratch folder that it is given, and names its product and its inputs, of
    which only the `sources` are known beforehand. Entries are replaced atomically, so builds that
    race need no lock.
    """
    compiler = str((zig_folder() / "zig").stat().st_size)
    path = cache_folder("builds") / digest(compiler, *map(os.fsencode, key))
    entry = _stored(path)
    before = _versions(entry.inputs if entry else map(os.fsencode, sources))
    if entry and _digests(before) == entry.inputs:
        return _contents(entry)
    for _ in range(_ATTEMPTS):
        long_ago = time.time_ns() - _CLOCK_GRAIN
        with tempfile.TemporaryDirectory(prefix="brklab-") as scratch:
            product, inputs = make(Path(scratch))
            after = _versions(names := set(map(os.fsencode, inputs)))
            entry = _Entry(_digests(after), product.read_bytes())
        # A recent header that was first met in this build may have changed since it was read.
        if len(after) == len(names) and all(
            now == before[name] if name in before else now.changed < long_ago
            for name, now in after.items()
        ):
            write_bytes(path, msgspec.msgpack.encode(entry))
            break
        before = after
    assert entry
    return _contents(entry)
