"""From what the user named to an image for each target: read as it is, or built."""

import dataclasses
from pathlib import Path

from brklab._allocator.adapter import Adapter, blaming, listed
from brklab._errors import BrklabError
from brklab._files import read_bytes
from brklab._image.binary import read_binary
from brklab._image.build import build
from brklab._image.compile_commands import CompileCommands
from brklab._image.model import FILE_LIMIT, Image
from brklab._image.objects import is_prebuilt, targets_of_prebuilt
from brklab._image.sources import Sources, is_source
from brklab._image.target import Target, all_targets, target_named
from brklab._loader.spec import (
    GuestSpec,
    adapter_paths,
    go_files,
    locate,
    read_adapter,
    sources_of,
)
from brklab._words import MIB, PAGE

_USUAL_BOARD, _LARGEST_BOARD = 16 * MIB, 1024 * MIB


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
