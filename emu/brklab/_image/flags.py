"""The compiler's flags.

Headers come from musl, then from the sources' own folders, then from guest/include. C++ has those
of LLVM's library ahead of them all.
"""

from collections.abc import Sequence
from pathlib import Path

from brklab._errors import BrklabError
from brklab._image.bundled import guest_folder
from brklab._image.compile_commands import CompileCommands
from brklab._image.compiler import zig_folder
from brklab._image.sources import Sources, is_cxx
from brklab._image.target import Target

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
_KEEP_CALLS = "noinline", "optnone"
STRICT = ("-Wall", "-Wextra", "-Werror")
# What a build of LLVM's C++ library would have written into its headers.
_CXX_LIBRARY_SETTINGS = (
    "ABI_VERSION=1", "ABI_NAMESPACE=__1", "HAS_THREADS=1", "HAS_THREAD_API_PTHREAD=1",
    "HAS_MUSL_LIBC=1", "HAS_MONOTONIC_CLOCK", "HAS_LOCALIZATION", "HAS_UNICODE",
    "HAS_WIDE_CHARACTERS", "DISABLE_VISIBILITY_ANNOTATIONS", "PSTL_BACKEND_SERIAL",
    "HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
    "ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE",
)  # fmt: skip
_LENIENT_CXX = "-Wno-c++11-narrowing", "-Wno-register", "-Wno-dynamic-exception-spec"


def target_flags(target: Target, own_folders: Sequence[Path] = ()) -> list[str]:
    musl = [
        zig_folder() / "lib/libc/include" / name for name in (target.libc_headers, "generic-musl")
    ]
    ours = guest_folder() / "include"
    folders = [ours / "ahead", *musl, *own_folders, ours]
    return [*target.compiler, *_FLAGS, *(f"-idirafter{folder}" for folder in folders)]


def _cxx_flags() -> list[str]:
    headers = zig_folder() / "lib/libcxx/include"
    settings = (f"-D_LIBCPP_{setting}" for setting in _CXX_LIBRARY_SETTINGS)
    # With exceptions, frames would otherwise be described only in tables that are dropped.
    language = "-D_GNU_SOURCE", "-fsized-deallocation", "-fforce-dwarf-frame"
    return [f"-I{headers}", *settings, *language, *_LENIENT_CXX]


def source_flags(sources: Sources, files: Sequence[Path], target: Target) -> dict[Path, list[str]]:
    """For each of the `files`. The user's own flags win over those of a project's build."""
    folders = list(dict.fromkeys(path.parent for path in files))
    bundled = all(path.is_relative_to(guest_folder().resolve()) for path in files)
    first = [*target_flags(target, folders), *(STRICT if bundled else _LENIENT)]
    first += [f"-I{path.resolve()}" for path in sources.include]
    # A lock that a file defines for itself would otherwise be inlined, or dropped if it is empty.
    kept = (f"-force-attribute={name}:{each}" for name in sources.locks for each in _KEEP_CALLS)
    first += [word for flag in kept for word in ("-mllvm", flag)]
    last = [f"-D{definition}" for definition in sources.define]
    last += [word for path in sources.preinclude for word in ("-include", str(path.resolve()))]
    if any("\0" in flag or flag == "-D" for flag in last):
        raise BrklabError("a macro definition is NAME or NAME=VALUE")
    project = sources.compile_commands and CompileCommands(sources.compile_commands)
    return {
        path: [
            *first,
            *(project.flags(path, sources.files[0]) if project else ()),
            *(_cxx_flags() if is_cxx(path) else ()),
            *last,
        ]
        for path in files
    }
