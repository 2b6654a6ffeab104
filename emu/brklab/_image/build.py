"""Building a user's C, unmodified, into a Plan 9-style ELF image.

Headers come from musl, then from the sources' own folders, then from guest/include. Functions come
from guest/runtime, and are weak, so that the user's own always win.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from brklab._errors import BrklabError
from brklab._image.bundled import guest_folder
from brklab._image.cache import cached
from brklab._image.compiler import CompilerError, compile_all, digest, zig, zig_folder
from brklab._image.model import Image, Symbol
from brklab._image.target import Target, targets_folder

_FLAGS = (
    "-O2",
    "-g",
    "-gdwarf-4",
    "-fdebug-macro",  # presets read settings such as portBYTE_ALIGNMENT
    "-UNDEBUG",  # zig defines it when optimising, which would drop assertions
    "-fno-sanitize=undefined",
    "-fno-pic",
    "-fno-stack-protector",
    "-fno-unwind-tables",
    "-fno-asynchronous-unwind-tables",
    "-fno-strict-aliasing",
    "-fomit-frame-pointer",
    # A main that ends without a return succeeds; and no malloc or free is optimised away.
    "-fhosted",
    "-fno-builtin",
    # Calls stay calls, so that they can be traced and appear in stacks.
    "-fno-inline-functions",
    "-fno-optimize-sibling-calls",
    # Two calls that are merged into one would share a source line.
    *("-mllvm", "-enable-tail-merge=false"),
    *("-mllvm", "-simplifycfg-sink-common=false"),
    *("-mllvm", "-simplifycfg-hoist-common=false"),
)
# What the compilers of older embedded code only warn about.
_LENIENT = (
    "-w",
    "-fcommon",
    "-Wno-error=implicit-function-declaration",
    "-Wno-error=implicit-int",
    "-Wno-error=int-conversion",
    "-Wno-error=incompatible-pointer-types",
    "-Wno-error=incompatible-function-pointer-types",
)
STRICT = ("-Wall", "-Wextra", "-Werror")
_MALLOC_FAMILY = frozenset(
    {"malloc", "free", "realloc", "calloc", "memalign", "aligned_alloc", "posix_memalign"}
    | {"malloc_usable_size", "malloc_trim"}
)
# An allocator that can also use the break falls back to it when these fail.
_NO_MMAP = (("mmap", -1), ("munmap", -1), ("mremap", -1), ("madvise", -1))
_STUBS = "brklab-stubs.c"
_SHOWN_LINES = 20
_ADVICE = {
    "file not found": "Give the folder that holds the header with -I.",
    "undeclared identifier 'end'": "#include <plan9.h> declares `end` and `brk_`.",
    "<inline asm>": "If the assembly is for one CPU, choose that one with --target.",
    "register name": "If the register is one CPU's, choose that one with --target.",
    "byte order mark": "Save the file as UTF-8.",
}


class MissingSymbols(BrklabError):
    """The sources compile, but use `names` that nothing defines."""

    names: tuple[str, ...] = ()


class Sources(Struct, frozen=True):
    """C files, with what `-I`, `-D` and `-include` would give them.

    `stubs` are functions, each with its result, to define if the files only call them.
    """

    files: tuple[Path, ...]
    include: tuple[Path, ...] = ()
    define: tuple[str, ...] = ()
    preinclude: tuple[Path, ...] = ()
    stubs: tuple[tuple[str, int], ...] = ()


def target_flags(target: Target, own_folders: Sequence[Path] = ()) -> list[str]:
    musl = [
        zig_folder() / "lib/libc/include" / name for name in (target.libc_headers, "generic-musl")
    ]
    ours = guest_folder() / "include"
    folders = [ours / "ahead", *musl, *own_folders, ours]
    return [*target.compiler, *_FLAGS, *(f"-idirafter{folder}" for folder in folders)]


def link(target: Target, inputs: Sequence[Path], script: str, scratch: Path) -> Path:
    output, script_file = scratch / "image.elf", scratch / "image.ld"
    script_file.write_text(script)
    command = ["cc", *target.compiler, "-g", "-O2", "-static", "-Wl,--no-gc-sections"]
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


def _global_names(objects: Sequence[Path]) -> tuple[set[str], set[str]]:
    """The names that the object files define, and those that they only use."""
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    defined, used = set[str](), set[str]()
    for path in objects:
        with path.open("rb") as stream:
            table = ELFFile(stream).get_section_by_name(".symtab")
            for symbol in table.iter_symbols() if isinstance(table, SymbolTableSection) else ():
                if symbol["st_info"]["bind"] != "STB_LOCAL":
                    (used if symbol["st_shndx"] == "SHN_UNDEF" else defined).add(symbol.name)
    return defined, used - defined


def _supplements(
    sources: Sources, target: Target, objects: Sequence[Path], scratch: Path
) -> tuple[list[Path], list[str]]:
    """The stubs and the malloc that these objects lack, and the files that went into them."""
    defined, lacking = _global_names(objects)
    uses_break = {"sbrk", "_sbrk"} & (defined | lacking)
    stubs = dict((_NO_MMAP if uses_break else ()) + sources.stubs)
    text = "".join(
        f"int {name}(void) {{ return {value}; }}\n"
        for name, value in stubs.items()
        if name in lacking
    )
    folder, files = scratch / "supplements", []
    folder.mkdir()
    if text:
        files.append(folder / _STUBS)
        files[0].write_text(text)
    # Half of one allocator and half of another would corrupt both.
    if lacking & {*_MALLOC_FAMILY, "strdup", "strndup"} and not _MALLOC_FAMILY & {*defined, *stubs}:
        files.append(guest_folder() / "runtime/fallback/malloc.c")
    # The scratch folder's name must not reach the image: the same sources give the same bytes.
    flags = [*target_flags(target), "-w", f"-fdebug-prefix-map={folder}=."]
    made, inputs = compile_all(files, flags, folder)
    return made, [name for name in inputs if not Path(name).is_relative_to(scratch)]


def _header_names(folders: Iterable[Path]) -> list[str]:
    """A new header can hide one that an earlier build found further along the search path."""
    return sorted(str(path) for folder in folders for path in folder.glob("*.h"))


def build(sources: Sources, target: Target, break_base: int = 0, ram_size: int = 0) -> bytes:
    """The ELF file. Its heap starts at `break_base`, or after the bss if that is higher.

    Linker symbols such as `__heap_end` allow it at least `ram_size` bytes.
    """
    files = list(dict.fromkeys(path.resolve() for path in sources.files))
    folders = list(dict.fromkeys(path.parent for path in files))
    include = [path.resolve() for path in sources.include]
    bundled = all(path.is_relative_to(guest_folder().resolve()) for path in files)
    flags = [*target_flags(target, folders), *(STRICT if bundled else _LENIENT)]
    flags += [f"-I{path}" for path in include]
    flags += [f"-D{definition}" for definition in sources.define]
    flags += [word for path in sources.preinclude for word in ("-include", str(path.resolve()))]
    if any("\0" in flag or flag == "-D" for flag in flags):
        raise BrklabError("a macro definition is NAME or NAME=VALUE")
    script = f"brklab_break_base = {break_base:#x};\nbrklab_ram_size = {ram_size:#x};\n"
    script += (targets_folder() / "image.ld").read_text()
    start = targets_folder() / target.name / "start.S"
    runtime = _archive(target, [start, *sorted(guest_folder().glob("runtime/*.c"))])

    def make(scratch: Path) -> tuple[Path, list[str]]:
        objects, inputs = compile_all(files, flags, scratch)
        more, more_inputs = _supplements(sources, target, objects, scratch)
        (scratch / "runtime.a").write_bytes(runtime)
        image = link(target, [*objects, *more, scratch / "runtime.a"], script, scratch)
        return image, inputs + more_inputs

    key = [*flags, *map(str, files), repr(sources.stubs), script, digest(runtime)]
    try:
        return cached([*key, *_header_names(folders + include)], files, make)
    except CompilerError as error:
        raise _explained(sources, target, str(error)) from None


def is_runtime(image: Image, function: Symbol) -> bool:
    """In an image built here: whether the function is brklab's, and not from the sources."""
    file = Path(image.sites(image.target.instruction(function.address))[-1].file).resolve()
    ours = [guest_folder() / "runtime", guest_folder() / "heaps", targets_folder()]
    return file.name == _STUBS or any(file.is_relative_to(folder.resolve()) for folder in ours)


def _explained(sources: Sources, target: Target, output: str) -> BrklabError:
    name = ", ".join(str(path) for path in sources.files)
    if missing := dict.fromkeys(re.findall(r"undefined symbol: (\S+)", output)):
        uses = re.findall(r"referenced by (.+?:\d+)", output)
        advice = (
            "Add the file that does with --source; or name it under `stubs` in an adapter, "
            "to make it return a constant; or define it away with -D."
        )
        if _MALLOC_FAMILY.issuperset(missing):
            advice = (
                "The sources define part of the malloc family, and brklab never mixes its own "
                "malloc with another. Define the rest, or add its file with --source."
            )
        first = f" (first at {uses[0]})" if uses else ""
        error = MissingSymbols(
            f"{name} uses {', '.join(missing)}, which nothing defines{first}.\n{advice}"
        )
        error.names = tuple(missing)
        return error
    if twice := dict.fromkeys(re.findall(r"duplicate symbol: (\S+)", output)):
        places = " and ".join(re.findall(r"defined at (.+?:\d+)", output)[:2]) or name
        return BrklabError(
            f"{', '.join(twice)} is defined twice, in {places}.\n"
            "Leave one file out; one that another #includes is not a source of its own."
        )
    lines = output.splitlines()[:_SHOWN_LINES]
    lines += [advice for symptom, advice in _ADVICE.items() if symptom in output]
    return BrklabError("\n".join([f"{name} does not compile for {target.name}:", *lines]))
