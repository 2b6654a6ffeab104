"""C for the host itself, which is built on first use and cached."""

import ctypes
import platform
from functools import cache
from pathlib import Path

from brklab._errors import BrklabError
from brklab._files import write_bytes
from brklab._image.cache import cached
from brklab._image.compiler import cache_folder, digest, zig

_FLAGS = (
    "-O2", "-mcpu=baseline", "-shared", "-nostdlib", "-ffreestanding", "-fno-stack-protector",
    "-fno-sanitize=undefined",
)  # fmt: skip


def fields(kind: type, names: str) -> list[tuple[str, type]]:
    """Some fields of one type, for a `ctypes.Structure`."""
    return [(name, kind) for name in names.split()]


@cache
def host_library(source: Path, *macros: str) -> ctypes.CDLL:
    """Its functions are too short to be worth giving up the GIL for."""
    flags = *_FLAGS, *(f"-D{macro}" for macro in macros)

    def make(scratch: Path) -> tuple[Path, list[str]]:
        zig("cc", *flags, source, "-o", product := scratch / "hooks.so")
        return product, [str(source)]

    key = "hooks", platform.system(), platform.machine(), str(source), *flags
    code = cached(key, [source], make)
    if not (path := cache_folder("hooks") / f"{digest(code)}.so").exists():
        write_bytes(path, code)
    try:
        return ctypes.PyDLL(str(path))
    except OSError as error:
        raise BrklabError(
            f"cannot load brklab's hooks ({error}); set BRKLAB_CACHE to another folder"
        ) from None
