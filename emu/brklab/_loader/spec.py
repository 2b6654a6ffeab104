"""A guest as the user names it: a file, perhaps an adapter, and the flags to build it with."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict, replace

from brklab._allocator.adapter import (
    ADAPTER_LIMIT,
    Adapter,
    Preset,
    blaming,
    listed,
    parse_adapter,
    presets,
)
from brklab._allocator.call import FIGURES
from brklab._allocator.locks import declared_functions, known_functions
from brklab._allocator.signature import parse_signature, parse_stub, parse_variable
from brklab._errors import BrklabError
from brklab._files import read_text
from brklab._image.bundled import bundled_guests
from brklab._image.sources import Sources
from brklab._trace.forms import OPERATORS

VARIABLE_SIZE = 4096


class GuestSpec(Struct, frozen=True):
    """A guest as the user gave it. `extra` holds more sources, and the flags for all of them.

    With no `targets`, source is built for the default ones, and a binary has its own.
    `traced` says that the guest's own main makes the calls. `ram_size` is the user's limit on the
    heap, for which source that names a board's linker symbols must be linked. `preset`
    overrides an adapter's.
    """

    name: str
    targets: tuple[str, ...] = ()
    extra: Sources = Sources(())
    own_sbrk: bool = False
    traced: bool = False
    ram_size: int = 0
    preset: str = ""
    call_budget: int | None = None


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
            tests = {"include": os.path.isdir, "compile_commands": os.path.exists}
            if not tests.get(key, os.path.isfile)(path):
                raise BrklabError(f"there is no {'folder' if key == 'include' else 'file'} {path}")
    return paths


def _functions_named(adapter: Adapter, *, optional: bool = False) -> Iterator[str]:
    """A preset's statistics are optional: they may bring in code that fails to link."""
    figures, calls = FIGURES if isinstance(adapter, Preset) else (), asdict(adapter.functions)
    for choice in adapter.init, *(calls[key] for key in calls if (key in figures) == optional):
        for text in listed(choice):
            with suppress(BrklabError):  # it is reported, with its key, when the call is looked up
                yield from parse_signature(text).names


def _variable(text: str) -> tuple[str, int]:
    name, size = parse_variable(text)
    if not (name.isascii() and name.isidentifier()) or size == 0:
        raise BrklabError(f"{text[:60]!r} is not a variable; write it like count or table[64K]")
    return name, size or VARIABLE_SIZE


def _alias(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r" *([A-Za-z_]\w*) *= *([A-Za-z_]\w*) *", text, re.ASCII)):
        raise BrklabError(f"{text[:60]!r} is not an alias; write it like my_copy = memcpy")
    return match[1], match[2]


def sources_of(spec: GuestSpec, adapter: Adapter | None) -> Sources:
    """For a guest that is built. The command line's flags come last, and so win."""
    extra, described = spec.extra, [*presets().values(), adapter or Adapter()]
    names = {*extra.entry_points, *OPERATORS, "main"}.union(*map(_functions_named, described))
    arrays = {text.partition("[")[0].strip() for each in described for text in listed(each.array)}
    optional = {name for each in described for name in _functions_named(each, optional=True)}
    extra = replace(
        extra,
        entry_points=tuple(sorted(names)),
        arrays=tuple(sorted(arrays)),
        optional=tuple(sorted(optional - names)),
        locks=tuple(known_functions()),
    )
    if adapter is None:
        return replace(extra, files=(locate(spec.name), *extra.files))
    with blaming(spec.name, "stubs"):
        stubs = tuple(map(parse_stub, listed(adapter.stubs)))
    with blaming(spec.name, "variables"):
        variables = tuple(map(_variable, listed(adapter.variables)))
    with blaming(spec.name, "aliases"):
        aliases = tuple(map(_alias, listed(adapter.aliases)))
    locks = dict(declared_functions(adapter, spec.name))
    return replace(
        extra,
        files=adapter_paths(spec, adapter, "sources") + extra.files,
        include=extra.include + adapter_paths(spec, adapter, "include"),
        define=listed(adapter.define) + extra.define,
        preinclude=adapter_paths(spec, adapter, "preinclude") + extra.preinclude,
        stubs=(*stubs, *locks.items()),
        locks=(*extra.locks, *locks),
        variables=variables,
        aliases=aliases,
        compile_commands=extra.compile_commands
        or next(iter(adapter_paths(spec, adapter, "compile_commands")), None),
    )
