"""Building a user's code, unmodified, into a Plan 9-style ELF image.

Library functions come from guest/runtime, and are weak, so that the user's own always win.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from brklab._image.build_errors import MissingSymbols, explained
from brklab._image.bundled import guest_folder
from brklab._image.cache import cached, cached_with_inputs
from brklab._image.compiler import CompilerError, compile_all, digest, zig, zig_folder
from brklab._image.flags import STRICT, source_flags, target_flags
from brklab._image.guards import with_guards
from brklab._image.header_only import as_unit
from brklab._image.macros import redefining
from brklab._image.model import Image, Symbol, source_name
from brklab._image.objects import Names, is_archive, is_prebuilt, names_in
from brklab._image.sources import HEADER_SUFFIXES, Sources
from brklab._image.supplements import STUBS_FILE, supplements
from brklab._image.target import Target, targets_folder

BOARD_SBRK = "brklab_board_sbrk"
"""Defined if the sources take memory from `_sbrk` or `_sbrk_r`, and not from `sbrk`."""


def link(
    target: Target, inputs: Sequence[Path], script: str, scratch: Path, *, pruned: bool = False
) -> Path:
    """If `pruned`, only what the script's entry and its EXTERN names reach is kept."""
    output, script_file = scratch / "image.elf", scratch / "image.ld"
    script_file.write_text(script)
    command = ["cc", *target.compiler, "-g", "-O2", "-static"]
    command += ["-Wl,--gc-sections" if pruned else "-Wl,--no-gc-sections"]
    command += ["-Wl,-z,max-page-size=4096", f"-Wl,-T,{script_file}", "-o", str(output)]
    try:
        zig(*command, "-nostdlib", *inputs)
    except CompilerError as error:
        # Helpers such as division come from compiler-rt, which takes seconds to build at first.
        if "undefined symbol: __" not in str(error):
            raise
        zig(*command, *inputs)
    return output


def _archive(target: Target, files: Sequence[Path]) -> bytes:
    runtime = guest_folder() / "runtime"
    flags = [*target_flags(target), *STRICT, "-Wno-unused-command-line-argument", f"-I{runtime}"]

    def make(scratch: Path) -> tuple[Path, list[str]]:
        objects, inputs = compile_all(files, flags, scratch)
        zig("ar", "rcs", scratch / "runtime.a", *objects)
        return scratch / "runtime.a", inputs

    return cached([*flags, *map(str, files)], files, make)


def _outside(scratch: Path, names: Iterable[str]) -> list[str]:
    return [name for name in names if not Path(name).is_relative_to(scratch)]


class _Build:
    """One attempt to build. `names` are those of the user's own objects, once they exist.

    A `pruned` one leaves out what the entry points do not reach, and so what only that lacks.
    """

    def __init__(self, sources: Sources, target: Target, script: str, *, pruned: bool) -> None:
        self._sources, self._target, self._script, self._pruned = sources, target, script, pruned
        self._files = list(dict.fromkeys(path.resolve() for path in sources.files))
        self._prebuilt = list(filter(is_prebuilt, self._files))
        compiled = [path for path in self._files if path not in self._prebuilt]
        self._flags = source_flags(sources, compiled, target)
        for flags in self._flags.values():
            flags += ["-fdata-sections", *["-ffunction-sections"] * pruned]
        start = targets_folder() / target.name / "start.S"
        self._runtime = _archive(target, [start, *sorted(guest_folder().glob("runtime/*.c"))])
        folders = [*(path.parent for path in compiled), *map(Path.resolve, sources.include)]
        self._headers = _header_names(folders)
        self.names = Names()

    def image(self) -> bytes:
        sources = self._sources
        key = [*(word for flags in self._flags.values() for word in flags), *map(str, self._files)]
        key += [repr((sources.stubs, sources.variables, sources.arrays, sources.redefined))]
        key += [self._script, digest(self._runtime)]
        key += sources.entry_points if self._prebuilt or self._pruned else ()
        try:
            return cached([*key, self._target.name, *self._headers], self._files, self._make)
        except CompilerError as error:
            raise explained(sources, self._target, str(error), self.names) from None

    def entry_points(self) -> list[str]:
        wanted = set(self._sources.entry_points)
        return sorted(n for n in self.names.defined if n in wanted or source_name(n) in wanted)

    def _compile(self, source: Path) -> tuple[bytes, list[str]]:
        """Each object file is kept too, because a large one may be linked in several ways."""
        flags, redefined = self._flags[source], self._sources.redefined

        def make(scratch: Path, more: Sequence[str] = ()) -> tuple[Path, list[str]]:
            is_header = source.suffix.lower() in HEADER_SUFFIXES
            unit, own = as_unit(source, flags, scratch / "unit") if is_header else (source, flags)
            [output], inputs = compile_all([unit], [*own, *more], scratch)
            return output, [str(source), *_outside(scratch, inputs)]

        key = [*flags, str(source), *self._headers]
        content, read = cached_with_inputs(key, [source], make)
        if not redefined:
            return content, read
        return cached_with_inputs(
            [*key, repr(redefined)],
            map(Path, read),
            lambda scratch: make(scratch, redefining(*redefined, read, scratch)),
        )

    def _with_prebuilt(self, objects: list[Path], scratch: Path) -> Path:
        """One object file. An archive gives the members that hold an entry point, or else all."""
        joined, files = scratch / "joined.o", [*self._prebuilt, *objects]
        wanted = [f"--undefined={name}" for name in self._sources.entry_points]
        zig("ld.lld", "-r", "-o", joined, *wanted, *files)
        found = names_in([joined]).defined.intersection(self._sources.entry_points)
        if is_archive(self._files[0]) and found <= {"main"}:
            whole = "--whole-archive", files[0], "--no-whole-archive"
            zig("ld.lld", "-r", "-o", joined, *whole, *files[1:])
        return joined

    def _make(self, scratch: Path) -> tuple[Path, list[str]]:
        objects, inputs = [], list(map(str, self._prebuilt))
        with ThreadPoolExecutor() as pool:
            for index, (content, read) in enumerate(pool.map(self._compile, self._flags)):
                objects.append(scratch / f"{index}.o")
                objects[-1].write_bytes(content)
                inputs += read
        if self._prebuilt:
            objects = [self._with_prebuilt(objects, scratch)]
        self.names = names = names_in(objects)
        more, more_inputs = supplements(self._sources, self._target, names, scratch)
        script, arrays = with_guards(
            self._script, self._sources.arrays, names, self._target, scratch
        )
        runtime, objects = scratch / "runtime.a", objects + arrays
        if (used := names.lacking | names.defined) & {"_sbrk", "_sbrk_r"} and "sbrk" not in used:
            script += f"{BOARD_SBRK} = 1;\n"
        if names.has_thread_locals or any("__stack_chk" in name for name in names.lacking):
            script += (targets_folder() / "thread.ld").read_text()
        if self._pruned:
            kept = [*self.entry_points(), *sorted(names_in(more).defined)]
            script += f"EXTERN({' '.join(filter(str.isidentifier, kept))})\n"
        runtime.write_bytes(self._runtime)
        image = link(self._target, [*objects, *more, runtime], script, scratch, pruned=self._pruned)
        return image, inputs + _outside(scratch, more_inputs)


def _header_names(folders: Iterable[Path]) -> list[str]:
    """A new header can hide one that an earlier build found further along the search path."""
    return sorted({str(path) for folder in folders for path in folder.glob("*.h")})


def build(sources: Sources, target: Target, break_base: int = 0, ram_size: int = 0) -> bytes:
    """The ELF file. Its heap starts at `break_base`, or after the bss if that is higher.

    Linker symbols such as `__heap_end` allow it at least `ram_size` bytes.
    """
    script = f"brklab_break_base = {break_base:#x};\nbrklab_ram_size = {ram_size:#x};\n"
    script += (targets_folder() / "image.ld").read_text()
    for name, other in sources.aliases:
        script += f"EXTERN({other})\nPROVIDE({name} = {other});\n"
    whole = _Build(sources, target, script, pruned=False)
    try:
        return whole.image()
    except MissingSymbols:
        # A file of a large project may hold much beside its allocator.
        if not set(whole.entry_points()) - {"main"}:
            raise
    if whole.names.defined.intersection(sources.optional):
        with suppress(MissingSymbols):
            more = replace(sources, entry_points=sources.entry_points + sources.optional)
            return _Build(more, target, script, pruned=True).image()
    return _Build(sources, target, script, pruned=True).image()


def runtime_digest() -> str:
    """Of brklab's own part of every image, whose debug information also holds these paths."""
    ours = [*guest_folder().glob("runtime/*.*"), *targets_folder().glob("**/*.[Sl]*")]
    return digest(*(part for path in sorted(ours) for part in (bytes(path), path.read_bytes())))


def is_runtime(image: Image, function: Symbol) -> bool:
    """In an image built here: whether the function is brklab's, and not from the sources."""
    file = image.entry_site(function.address).file
    return is_supplied(file) or _is_within(file, guest_folder() / "heaps")


def is_supplied(file: str) -> bool:
    """Whether a source file is one of those that brklab and its compiler add to every build."""
    ours = guest_folder() / "runtime", targets_folder(), zig_folder()
    return Path(file).name == STUBS_FILE or any(_is_within(file, folder) for folder in ours)


def _is_within(file: str, folder: Path) -> bool:
    return Path(file).resolve().is_relative_to(folder.resolve())
