"""Running the cross compiler, and keeping what it made."""

import hashlib
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec
import platformdirs

from brklab._errors import BrklabError
from brklab._files import note_read, write_bytes

_TIME_LIMIT = 300


class CompilerError(BrklabError):
    """The message is what the compiler printed."""


class _Entry(msgspec.Struct):
    """A build's product, and the digest of every file that went into it."""

    inputs: dict[bytes, str]
    product: bytes


def cache_folder(*parts: str) -> Path:
    folder = Path(os.environ.get("BRKLAB_CACHE") or platformdirs.user_cache_path("brklab"), *parts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BrklabError(
            f"cannot make the cache folder {folder}: {error.strerror}; set BRKLAB_CACHE to another"
        ) from None
    return folder.resolve()


def digest(*parts: str | bytes) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(parts)).hexdigest()[:24]


@cache
def zig_folder() -> Path:
    spec = find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise BrklabError("building C needs the ziglang package; install brklab again")
    return Path(spec.origin).parent


def zig(*arguments: str | Path) -> None:
    zig_cache = str(cache_folder("zig"))
    try:
        done = subprocess.run(
            [zig_folder() / "zig", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIME_LIMIT,
            env=os.environ | {"ZIG_GLOBAL_CACHE_DIR": zig_cache, "ZIG_LOCAL_CACHE_DIR": zig_cache},
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise CompilerError(f"the compiler ran past its limit of {_TIME_LIMIT} seconds") from None
    if done.returncode:
        raise CompilerError(done.stderr.strip())


def _file_digest(path: bytes) -> str:
    try:
        return digest(Path(os.fsdecode(path)).read_bytes())
    except OSError:
        return ""


def _used(entry: _Entry) -> bytes:
    for name in entry.inputs:
        note_read(os.fsdecode(name))
    return entry.product


def cached(key: Sequence[str], make: Callable[[Path], tuple[Path, Iterable[str]]]) -> bytes:
    """The product for `key`, made again only if one of its inputs has changed.

    `make` works in the scratch folder that it is given, and names its product and its inputs.
    Entries are replaced atomically, so builds that race need no lock.
    """
    compiler = str((zig_folder() / "zig").stat().st_size)
    path = cache_folder("builds") / digest(compiler, *map(os.fsencode, key))
    try:
        entry = msgspec.msgpack.decode(path.read_bytes(), type=_Entry)
        if all(_file_digest(name) == known for name, known in entry.inputs.items()):
            return _used(entry)
    except (OSError, msgspec.DecodeError):
        pass
    with tempfile.TemporaryDirectory(prefix="brklab-") as scratch:
        product, inputs = make(Path(scratch))
        entry = _Entry(
            {name: _file_digest(name) for name in map(os.fsencode, inputs)}, product.read_bytes()
        )
    write_bytes(path, msgspec.msgpack.encode(entry))
    return _used(entry)
