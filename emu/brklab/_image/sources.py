"""What a guest is built from, and the kinds of file among it."""

from pathlib import Path

from msgspec import Struct

HEADER_SUFFIXES = ".h", ".hh", ".hpp", ".hxx"
CXX_SUFFIXES = ".cpp", ".cc", ".cxx", ".c++", *HEADER_SUFFIXES[1:]
SOURCE_SUFFIXES = ".c", ".i", ".h", *CXX_SUFFIXES


class Sources(Struct, frozen=True):
    """Source files, objects and archives, with what `-I`, `-D` and `-include` would give them.

    `stubs` are functions, each with its result, and `variables` each have a size. `aliases` each
    stand for another function. All are defined unless the files define them. `entry_points` are the
    names that brklab may look for, and `optional` are those that it can do without. `arrays` name
    the variables that may hold a heap, and `locks` the functions whose calls must all be kept.
    A `redefined` macro has that value, whatever the files say.
    """

    files: tuple[Path, ...]
    include: tuple[Path, ...] = ()
    define: tuple[str, ...] = ()
    preinclude: tuple[Path, ...] = ()
    stubs: tuple[tuple[str, int], ...] = ()
    variables: tuple[tuple[str, int], ...] = ()
    aliases: tuple[tuple[str, str], ...] = ()
    compile_commands: Path | None = None
    entry_points: tuple[str, ...] = ()
    arrays: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    locks: tuple[str, ...] = ()
    redefined: tuple[str, int] | None = None


def is_source(path: Path) -> bool:
    return path.suffix.lower() in SOURCE_SUFFIXES


def is_cxx(path: Path) -> bool:
    return path.suffix.lower() in CXX_SUFFIXES
