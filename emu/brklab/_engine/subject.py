"""What is under test: one image, the allocator in it, and where its memory goes."""

import dataclasses
import os
import shlex
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from brklab._allocator.adapter import ADAPTER_LIMIT, Adapter, blaming, listed, parse_adapter
from brklab._allocator.inspection import has_fallback_malloc
from brklab._allocator.model import Allocator
from brklab._allocator.resolve import find_allocator
from brklab._allocator.signature import parse_stub
from brklab._engine.layout import Layout, plan_layout
from brklab._errors import BrklabError
from brklab._files import MIB, read_bytes, read_text
from brklab._image.binary import read_binary
from brklab._image.build import Sources, build
from brklab._image.bundled import bundled_guests
from brklab._image.model import FILE_LIMIT, Image
from brklab._image.target import Target, all_targets, target_named
from brklab._trace.events import PAGE, page_up

_SOURCE_SUFFIXES = (".c", ".h", ".i")
_USUAL_BOARD, _LARGEST_BOARD = 16 * MIB, 1024 * MIB


class Subject(Struct, frozen=True):
    """It can be pickled, and holds all that a worker needs."""

    image: Image
    allocator: Allocator
    layout: Layout


class Guest(Struct, frozen=True):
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
    if Path(name).is_file():
        return Path(name)
    if name.lower() in bundled_guests():
        return bundled_guests()[name.lower()]
    problem = "is a folder" if Path(name).is_dir() else "is neither a file nor a bundled guest"
    raise BrklabError(f"{name} {problem}; `brklab list guests` shows the bundled ones")


def is_source(path: Path) -> bool:
    return path.suffix.lower() in _SOURCE_SUFFIXES


def read_adapter(guest: Guest) -> Adapter | None:
    path = locate(guest.name)
    if path.suffix.lower() != ".toml":
        return None
    return parse_adapter(read_text(path, ADAPTER_LIMIT), guest.name)


def _paths(guest: Guest, adapter: Adapter, key: str) -> tuple[Path, ...]:
    """What one key of the adapter names. Windows users write backslashes."""
    folder = locate(guest.name).parent
    paths = tuple(folder / name.replace("\\", "/") for name in listed(getattr(adapter, key)))
    with blaming(guest.name, key):
        for path in paths:
            if not (os.path.isdir if key == "include" else os.path.isfile)(path):
                raise BrklabError(f"there is no {'folder' if key == 'include' else 'file'} {path}")
    return paths


def sources_of(guest: Guest, adapter: Adapter | None) -> Sources:
    """For a guest that is built. The command line's flags come last, and so win."""
    extra = guest.extra
    if adapter is None:
        return replace(extra, files=(locate(guest.name), *extra.files))
    with blaming(guest.name, "stubs"):
        stubs = tuple(map(parse_stub, listed(adapter.stubs)))
    return Sources(
        _paths(guest, adapter, "sources") + extra.files,
        extra.include + _paths(guest, adapter, "include"),
        listed(adapter.define) + extra.define,
        _paths(guest, adapter, "preinclude") + extra.preinclude,
        stubs,
    )


def input_files(guest: Guest) -> tuple[Path, ...]:
    """The files that the guest is made from, but for headers: no output may replace one."""
    adapter = read_adapter(guest)
    keys = ("sources", "preinclude", "binary", "symbols")
    named = [path for key in keys for path in _paths(guest, adapter, key)] if adapter else []
    return locate(guest.name), *guest.extra.files, *guest.extra.preinclude, *named


def _read_binaries(name: str, path: Path, targets: list[Target]) -> list[Image]:
    content = read_bytes(path, FILE_LIMIT)
    if not content:
        raise BrklabError(f"{name} is empty")
    choices: list[Target | None] = [*targets] or [None]
    return list(filter(None, (read_binary(name, content, each) for each in choices)))


def _adapted_binaries(guest: Guest, adapter: Adapter, targets: list[Target]) -> list[Image]:
    def read(key: str) -> list[Image]:
        [path] = _paths(guest, adapter, key)
        with blaming(guest.name, key):
            if images := _read_binaries(str(path), path, targets):
                return images
            raise BrklabError(f"{path} is not an ELF file or a Plan 9 a.out")

    images = read("binary")
    if not adapter.symbols:
        return images
    twins = read("symbols")
    with blaming(guest.name, "symbols"):
        return [_with_symbols(image, twin) for image, twin in zip(images, twins, strict=True)]


def _with_symbols(image: Image, twin: Image) -> Image:
    def code(each: Image) -> list[tuple[int, bytes]]:
        # The first segment may begin with the file's headers, which strip rewrites.
        return [(load.end, load.data[PAGE:]) for load in each.loads]

    if not twin.symbol_table:
        raise BrklabError(f"{twin.name} is stripped too")
    if twin.entry != image.entry or code(twin) != code(image):
        raise BrklabError(f"{twin.name} is not the same build as {image.name}")
    return dataclasses.replace(twin, name=image.name, loads=image.loads)


def load_images(guest: Guest, break_base: int = 0) -> list[Image]:
    path, adapter = locate(guest.name), read_adapter(guest)
    targets = [target_named(name) for name in dict.fromkeys(guest.targets)]
    if adapter and adapter.binary:
        return _adapted_binaries(guest, adapter, targets)
    if adapter is None:
        if images := _read_binaries(guest.name, path, targets):
            return images
        if not is_source(path):
            raise BrklabError(
                f"{guest.name} is not an ELF file, a Plan 9 a.out, C source (.c) "
                "or an adapter (.toml)"
            )
    from brklab._image.elf import read_elf

    sources = sources_of(guest, adapter)
    targets = targets or [target for target in all_targets().values() if target.default]
    ram_size = min(guest.ram_size, _LARGEST_BOARD) if guest.ram_size > _USUAL_BOARD else 0
    return [
        read_elf(guest.name, build(sources, target, break_base, ram_size), target)
        for target in targets
    ]


def load_subjects(guest: Guest, break_base: int | None = None) -> list[Subject]:
    """`break_base` is a wish: `layout.start` says where the heap does start."""
    subjects, adapter = [], read_adapter(guest)
    for image in load_images(guest, break_base or 0):
        allocator = find_allocator(
            image, adapter, guest.name, own_sbrk=guest.own_sbrk, traced=guest.traced
        )
        layout = plan_layout(image, allocator, break_base)
        if allocator.pool:
            pool_end = page_up(layout.start) + allocator.pool_limit
            layout = replace(layout, ceiling=min(layout.ceiling, pool_end))
        subjects.append(Subject(image, allocator, layout))
    return subjects


def require_allocator(subject: Subject) -> None:
    """Refuse a guest that has no allocator of its own to call."""
    image, allocator = subject.image, subject.allocator
    draft = f"`brklab init {shlex.quote(image.name)}` drafts an adapter"
    if allocator.preset == "standard" and has_fallback_malloc(image):
        raise BrklabError(
            f"{image.name} calls malloc but does not define it. Add the allocator's file with "
            f"--source; or, if its functions have other names, {draft}"
        )
    if allocator.contract != "none":
        return
    if not image.symbol_table:
        raise BrklabError(
            f"{image.name} is stripped; brklab finds an allocator by its symbols. "
            "An adapter can give addresses, or an unstripped twin as `symbols`"
        )
    raise BrklabError(
        f"{image.name} has no allocator that brklab knows by name, such as sysAlloc and sysFree or "
        f"malloc and free (they must not be static); {draft}"
    )
