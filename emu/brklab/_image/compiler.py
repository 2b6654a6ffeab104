"""Running compilers."""

import hashlib
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec
import platformdirs

from brklab._errors import BrklabError
from brklab._files import status_of
from brklab._image.sources import is_cxx

_TIME_LIMIT = 300


class CompilerError(BrklabError):
    """The message is what the compiler printed."""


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


def run_compiler(
    command: Sequence[str | Path], settings: Mapping[str, str], folder: Path | None = None
) -> str:
    """What it printed on standard output. `settings` are added to the environment."""
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIME_LIMIT,
            env={**os.environ, **settings},
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise CompilerError(f"the compiler ran past its limit of {_TIME_LIMIT} seconds") from None
    if done.returncode:
        raise CompilerError(done.stderr.strip())
    return done.stdout


def zig(*arguments: str | Path) -> None:
    caches = dict.fromkeys(
        ("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(cache_folder("zig"))
    )
    run_compiler([zig_folder() / "zig", *arguments], caches)


def _files_read(rule: Path, headers: Path) -> list[str]:
    """What went into an object file, by both of the compiler's lists, since neither is whole.

    The make rule turns a backslash in a name into a slash. The list of headers lacks `#embed`.
    """
    text, listed = (
        os.fsdecode(each.read_bytes()) if each.exists() else "" for each in (rule, headers)
    )
    included = [re.sub(r"\\(.)", r"\1", line) for line in listed.split("\n") if line]
    text = text.partition(": ")[2].replace("\\\n", " ").replace("$$", "$")
    words = (re.sub(r"\\(.)", r"\1", word) for word in re.findall(r"(?:\\.|[^ \n])+", text))
    return [str(Path(name).absolute()) for name in (*included, *filter(status_of, words))]


def compile_all(
    files: Sequence[Path], flags: Sequence[str], scratch: Path
) -> tuple[list[Path], list[str]]:
    """The object files, and every source and header that was read."""

    def compile_one(index: int) -> tuple[Path, list[str]]:
        source = files[index]
        output, rule, headers = (scratch / f"{index}.{suffix}" for suffix in ("o", "d", "headers"))
        language = [] if source.suffix in (".S", ".s") else ["-x", "c++" if is_cxx(source) else "c"]
        listing = "-header-include-file", str(headers), "-sys-header-deps"
        lists: list[str | Path] = [
            "-MD",
            "-MF",
            rule,
            *(word for each in listing for word in ("-Xclang", each)),
        ]
        zig("cc", *flags, *lists, "-c", *language, source, "-o", output)
        return output, [str(source), *_files_read(rule, headers)]

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(compile_one, range(len(files))))
    return [output for output, _ in results], [name for _, names in results for name in names]
