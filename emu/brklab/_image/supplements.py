"""What is compiled for one build alone, to fill the gaps that its own files leave."""

import re
from collections.abc import Iterator
from pathlib import Path

from brklab._image.bundled import guest_folder
from brklab._image.compiler import compile_all
from brklab._image.flags import target_flags
from brklab._image.objects import Names
from brklab._image.sources import Sources
from brklab._image.target import Target

STUBS_FILE = "brklab-stubs.c"
MALLOC_FAMILY = frozenset(
    {"malloc", "free", "realloc", "calloc", "memalign", "aligned_alloc", "posix_memalign"}
    | {"malloc_usable_size", "malloc_trim"}
)
_ROOM_FOR_A_JUMP = '__asm__ volatile("nop; nop; nop; nop");'
_NEEDS_MALLOC = re.compile(r"strn?dup|_Zn[wa]j.*")
# An allocator that can also use the break falls back to it when these fail.
_NO_MMAP = (("mmap", -1), ("munmap", -1), ("mremap", -1), ("madvise", -1))
# The C++ library's exception classes and type information, and its functions that throw.
_ONLY_FOR_THROWING = re.compile(
    r"_Z(T[IVS](N?St|N10__cxxabiv|\w$|PK?\w$)|N?St\w*__throw_"
    r"|NK?St\d+(bad_|exception|[a-z]+_error|out_of_range|invalid_argument))"
)


def _definitions(sources: Sources, names: Names) -> Iterator[str]:
    uses_break = {"sbrk", "_sbrk"} & (names.defined | names.lacking)
    for name, value in dict((_NO_MMAP if uses_break else ()) + sources.stubs).items():
        if name in names.lacking:
            yield f"int {name}(void) {{ {_ROOM_FOR_A_JUMP} return {value}; }}\n"
    for name, size in dict(sources.variables).items():
        if name not in names.defined:
            yield f"_Alignas(16) char {name}[{size}];\n"
    for name in sorted(filter(_ONLY_FOR_THROWING.match, filter(str.isidentifier, names.lacking))):
        yield f"void __cxa_allocate_exception(void), {name}(void);\n"
        yield f"void {name}(void) {{ __cxa_allocate_exception(); }}\n"


def _needs_malloc(sources: Sources, names: Names) -> bool:
    """Half of one allocator and half of another would corrupt both."""
    if MALLOC_FAMILY & {*names.defined, *dict(sources.stubs)}:
        return False
    return bool(names.lacking & MALLOC_FAMILY) or any(map(_NEEDS_MALLOC.fullmatch, names.lacking))


def supplements(
    sources: Sources, target: Target, names: Names, scratch: Path
) -> tuple[list[Path], list[str]]:
    """The objects with the stubs and the malloc that `names` lack, and the files that they read."""
    folder, files = scratch / "supplements", []
    folder.mkdir()
    if text := "".join(_definitions(sources, names)):
        files.append(folder / STUBS_FILE)
        files[0].write_text(text)
    if _needs_malloc(sources, names):
        files.append(guest_folder() / "runtime/fallback/malloc.c")
    # The scratch folder's name must not reach the image: the same sources give the same bytes.
    flags = [*target_flags(target), "-w", f"-fdebug-prefix-map={folder}=."]
    return compile_all(files, flags, folder)
