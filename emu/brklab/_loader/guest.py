"""What is under test: one image, the allocator in it, and where its memory goes."""

import dataclasses
import shlex
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from brklab._allocator.adapter import Adapter, blaming, listed
from brklab._allocator.inspection import has_fallback_malloc
from brklab._allocator.model import Allocator
from brklab._allocator.resolve import find_allocator
from brklab._allocator.source import MemorySource
from brklab._errors import BrklabError
from brklab._files import read_bytes
from brklab._image.binary import read_binary
from brklab._image.build import build
from brklab._image.compile_commands import CompileCommands
from brklab._image.model import FILE_LIMIT, Image
from brklab._image.objects import is_prebuilt, targets_of_prebuilt
from brklab._image.sources import Sources, is_source
from brklab._image.target import Target, all_targets, target_named
from brklab._loader.layout import Layout, plan_memory
from brklab._loader.spec import (
    GuestSpec,
    adapter_paths,
    go_files,
    locate,
    read_adapter,
    sources_of,
)
from brklab._text import as_argument
from brklab._words import MIB, PAGE

_USUAL_BOARD, _LARGEST_BOARD = 16 * MIB, 1024 * MIB


class Guest(Struct, frozen=True):
    """An image with its allocator and its memory. It can be pickled, and is all a worker needs."""

    image: Image
    allocator: Allocator
    layout: Layout
    source: MemorySource
    call_budget: int | None = None
    """The user's limit on the instructions of one call."""


def guest_of(image: Image, allocator: Allocator, break_base: int | None = None) -> Guest:
    return Guest(image, allocator, *plan_memory(image, allocator, break_base))


def _read_binaries(name: str, path: Path, targets: list[Target]) -> list[Image]:
    content = read_bytes(path, FILE_LIMIT)
    if not content:
        raise BrklabError(f"{name} is empty")
    choices: list[Target | None] = [*targets] or [None]
    return list(filter(None, (read_binary(name, content, each) for each in choices)))


def _adapted_binaries(spec: GuestSpec, adapter: Adapter, targets: list[Target]) -> list[Image]:
    def read(key: str) -> list[Image]:
        [path] = adapter_paths(spec, adapter, key)
        with blaming(spec.name, key):
            if images := _read_binaries(str(path), path, targets):
                return images
            raise BrklabError(f"{path} is not an ELF file or a Plan 9 a.out")

    images = read("binary")
    if not adapter.symbols:
        return images
    twins = read("symbols")
    with blaming(spec.name, "symbols"):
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


def default_targets() -> list[Target]:
    return [target for target in all_targets().values() if target.default]


def _go_images(spec: GuestSpec, targets: list[Target]) -> list[Image]:
    from brklab._image.aout import read_aout
    from brklab._image.go.build import build_runtime

    sources = sources_of(spec, None)
    if sources.include or sources.define or sources.preinclude:
        raise BrklabError(f"-I, -D and --preinclude are for C, and {spec.name} is Go")
    for path in sources.files:
        if not go_files(path):
            raise BrklabError(f"{path} is not a .go file, so it cannot be built with {spec.name}")
    files = [file for path in sources.files for file in go_files(path)]
    return [read_aout(spec.name, program) for program in build_runtime(files, targets)]


def _targets_of(sources: Sources, chosen: list[Target]) -> list[Target]:
    """Object files decide the CPU. So does a project's build, if the user has not."""
    for path in filter(is_prebuilt, sources.files):
        fitting = targets_of_prebuilt(path)
        for target in chosen:
            if target not in fitting:
                raise BrklabError(f"{path} is code for {fitting[0].name}, not for {target.name}")
        chosen = chosen or fitting[:1]
    if not chosen and sources.compile_commands:
        own = CompileCommands(sources.compile_commands).target(sources.files[0])
        chosen = [own] if own else []
    return chosen or default_targets()


def _built(spec: GuestSpec, sources: Sources, target: Target, break_base: int) -> Image:
    from brklab._image.elf import read_elf

    ram_size = min(spec.ram_size, _LARGEST_BOARD) if spec.ram_size > _USUAL_BOARD else 0
    image = read_elf(spec.name, build(sources, target, break_base, ram_size), target)
    if not any(map(is_prebuilt, sources.files)):
        return image
    # The core must run both the user's objects and the runtime, which is built for the target.
    cores = list(target.cpu.cores.values()) or [target.cpu.model, target.cpu.hosted_model]
    return dataclasses.replace(
        image, model=max(image.model, target.cpu.hosted_model, key=cores.index)
    )


def _chosen_targets(spec: GuestSpec, adapter: Adapter | None) -> list[Target]:
    names = spec.targets or (listed(adapter.targets) if adapter else ())
    return [target_named(name) for name in dict.fromkeys(names)]


def planned_targets(spec: GuestSpec) -> list[str]:
    """Those that it would be built for; or none for a binary, unless the user has chosen."""
    path, adapter = locate(spec.name), read_adapter(spec)
    is_binary = adapter.binary if adapter else not (is_source(path) or go_files(path))
    if spec.targets or is_binary:
        return list(spec.targets)
    targets = _targets_of(sources_of(spec, adapter), _chosen_targets(spec, adapter))
    return [target.name for target in targets]


def load_images(spec: GuestSpec, break_base: int = 0) -> list[Image]:
    path, adapter = locate(spec.name), read_adapter(spec)
    targets = _chosen_targets(spec, adapter)
    if adapter and adapter.binary:
        return _adapted_binaries(spec, adapter, targets)
    if adapter is None and not is_prebuilt(path):
        if not path.is_dir() and (images := _read_binaries(spec.name, path, targets)):
            return images
        if go_files(path):
            return _go_images(spec, targets or default_targets())
        if not is_source(path):
            raise BrklabError(
                f"{spec.name} is not an ELF file, an archive, a Plan 9 a.out, C or C++ source "
                "(.c, .cpp), a file of Go's runtime (.go) or an adapter (.toml)"
            )
    sources = sources_of(spec, adapter)
    return [_built(spec, sources, target, break_base) for target in _targets_of(sources, targets)]


def load_guests(spec: GuestSpec, break_base: int | None = None) -> list[Guest]:
    """`break_base` is a wish: `layout.start` says where the heap does start."""
    guests, adapter = [], read_adapter(spec)
    if spec.preset:
        adapter = replace(adapter or Adapter(), preset=spec.preset)
    for image in load_images(spec, break_base or 0):
        allocator = find_allocator(
            image, adapter, spec.name, own_sbrk=spec.own_sbrk, traced=spec.traced
        )
        guest = guest_of(image, allocator, break_base)
        guests.append(replace(guest, call_budget=spec.call_budget))
    return guests


def no_go_arena(image: Image) -> str:
    """Why a Go program's arena was not found."""
    if image.address_of("runtime.buildVersion"):
        return f"{image.name} has no arena like that of Go 1.18 or later"
    return f"{image.name} is stripped, and its arena is unusual; build it with -ldflags=-s=false"


def require_allocator(guest: Guest) -> None:
    """Refuse a guest that has no allocator of its own to call."""
    image, allocator = guest.image, guest.allocator
    draft = f"`brklab init {shlex.quote(as_argument(image.name))}` drafts an adapter"
    if allocator.preset == "standard" and has_fallback_malloc(image):
        raise BrklabError(
            f"{image.name} calls malloc but does not define it. Add the allocator's file with "
            f"--source; or, if its functions have other names, {draft}"
        )
    if allocator.contract != "none":
        return
    if image.is_go:
        raise BrklabError(no_go_arena(image))
    for note in allocator.notes:
        raise BrklabError(f"{image.name}: {note}; add its file, or link with -Wl,-u,NAME")
    if not image.symbol_table:
        raise BrklabError(
            f"{image.name} is stripped; brklab finds an allocator by its symbols. "
            "An adapter can give addresses, or an unstripped twin as `symbols`"
        )
    raise BrklabError(
        f"{image.name} has no allocator that brklab knows by name, such as sysAlloc and sysFree or "
        f"malloc and free (they must not be static); {draft}"
    )
