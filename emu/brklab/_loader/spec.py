"""A guest as the user names it: a file, perhaps an adapter, and the flags to build it with."""

import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from brklab._allocator.adapter import ADAPTER_LIMIT, Adapter, blaming, listed, parse_adapter
from brklab._allocator.signature import parse_stub
from brklab._errors import BrklabError
from brklab._files import read_text
from brklab._image.build import Sources
from brklab._image.bundled import bundled_guests

_SOURCE_SUFFIXES = (".c", ".h", ".i")


class GuestSpec(Struct, frozen=True):
    """A guest as the user gave it. `extra` holds more sources, and the flags for all of them.

    With no `targets`, source is built for the default ones, and a binary has its own.
    `traced` says that the guest's own main makes the calls. `ram_size` is the user's limit on the
    heap, for which source that names a board's linker symbols must be linked.
    """

    name: str
    targets: tuple[str, ...] = ()
    extra: Sources = Sources(())
    own_sbrk: bool = False
    traced: bool = False
    ram_size: int = 0


def locate(name: str) -> Path:
    """A file in the user's folder hides a bundled guest of the same name."""
    if os.path.isfile(name):  # noqa: PTH113 (Path's test raises for a name that is too long)
        return Path(name)
    if name.lower() in bundled_guests():
        return bundled_guests()[name.lower()]
    is_folder = os.path.isdir(name)  # noqa: PTH112
    if is_folder and go_files(Path(name)):
        return Path(name)
    problem = "a folder with no Go file" if is_folder else "neither a file nor a bundled guest"
    raise BrklabError(f"{name} is {problem}; `brklab list guests` shows the bundled ones")


def is_source(path: Path) -> bool:
    return path.suffix.lower() in _SOURCE_SUFFIXES


def go_files(path: Path) -> list[Path]:
    """The Go source that a path stands for. A folder holds a patch of several files."""
    if os.path.isdir(path):  # noqa: PTH112
        return sorted(set(path.glob("[!._]*.go")) - set(path.glob("*_test.go")))
    return [path] if path.suffix.lower() == ".go" else []


def read_adapter(spec: GuestSpec) -> Adapter | None:
    path = locate(spec.name)
    if path.suffix.lower() != ".toml":
        return None
    return parse_adapter(read_text(path, ADAPTER_LIMIT), spec.name)


def adapter_paths(spec: GuestSpec, adapter: Adapter, key: str) -> tuple[Path, ...]:
    """What one key of the adapter names. Windows users write backslashes."""
    folder = locate(spec.name).parent
    paths = tuple(folder / name.replace("\\", "/") for name in listed(getattr(adapter, key)))
    with blaming(spec.name, key):
        for path in paths:
            if not (os.path.isdir if key == "include" else os.path.isfile)(path):
                raise BrklabError(f"there is no {'folder' if key == 'include' else 'file'} {path}")
    return paths


def sources_of(spec: GuestSpec, adapter: Adapter | None) -> Sources:
    """For a guest that is built. The command line's flags come last, and so win."""
    extra = spec.extra
    if adapter is None:
        return replace(extra, files=(locate(spec.name), *extra.files))
    with blaming(spec.name, "stubs"):
        stubs = tuple(map(parse_stub, listed(adapter.stubs)))
    return Sources(
        adapter_paths(spec, adapter, "sources") + extra.files,
        extra.include + adapter_paths(spec, adapter, "include"),
        listed(adapter.define) + extra.define,
        adapter_paths(spec, adapter, "preinclude") + extra.preinclude,
        stubs,
    )
