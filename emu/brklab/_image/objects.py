"""Object files and archives: what they are for, and which names they define and use.

Every command imports this, so the ELF readers are imported only once a file needs them.
"""

import io
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from brklab._errors import BrklabError
from brklab._files import read_bytes
from brklab._image.model import ELF_MAGIC, FILE_LIMIT
from brklab._image.target import Target

_ARCHIVE_MAGICS = b"!<arch>\n", b"!<thin>\n"
_TYPE_AT, _RELOCATABLE = 16, b"\1\0"
_FUNCTION, _COMMON = 2, 0xFFF2
# The relocations of a call or a jump, from the i386 and ARM supplements to the ELF specification.
_CALLS = {"EM_386": (2, 4), "EM_ARM": (1, 10, 28, 29, 30)}


class Names(Struct):
    """Of some object files. `lacking` are used and not defined, and `called` are those called.

    `functions` and `statics` are the global and the local functions that they define.
    `zeroed` are the variables that have a `.bss` section to themselves. `common` ones have no
    section yet, but a size and an alignment.
    """

    defined: set[str] = set()
    lacking: set[str] = set()
    called: set[str] = set()
    functions: set[str] = set()
    statics: set[str] = set()
    zeroed: set[str] = set()
    common: dict[str, tuple[int, int]] = {}
    has_thread_locals: bool = False


def _start(path: Path) -> bytes:
    """Nothing for a pipe, which could be read only once, nor for a file that cannot be read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return stream.read(_TYPE_AT + 2)
    return b""


def is_archive(path: Path) -> bool:
    return _start(path).startswith(_ARCHIVE_MAGICS)


def is_prebuilt(path: Path) -> bool:
    start = _start(path)
    return is_archive(path) or (start.startswith(ELF_MAGIC) and start[_TYPE_AT:] == _RELOCATABLE)


def targets_of_prebuilt(path: Path) -> list[Target]:
    """Those that can run an object file, or an archive's first one, the most specific first."""
    from elftools.elf.elffile import ELFFile

    from brklab._image.elf import refuse_foreign
    from brklab._image.elf_platform import targets_for

    content = read_bytes(path, FILE_LIMIT)
    if ELF_MAGIC not in content:
        raise BrklabError(
            f"{path} holds no ELF object file; build it without -flto, and not as a thin archive"
        )
    try:
        elf = ELFFile(io.BytesIO(content[content.index(ELF_MAGIC) :]))
        refuse_foreign(str(path), elf)
        list(elf.iter_sections())
        return sorted(targets_for(str(path), elf), key=lambda target: len(target.cpu.cores))
    except BrklabError:
        raise
    except Exception as error:  # pyelftools raises whatever a damaged field happens to cause
        raise BrklabError(f"{path}: the object file is cut short or damaged ({error})") from None


def names_in(objects: Iterable[Path]) -> Names:
    from elftools.elf.elffile import ELFFile

    from brklab._image.elf import THREAD_LOCAL, section_bytes, symbol_entries

    names = Names()
    for path in objects:
        elf = ELFFile(io.BytesIO(path.read_bytes()))
        symbols = list(symbol_entries(elf))
        sections = (section.name for section in elf.iter_sections("SHT_NOBITS"))
        names.zeroed |= {name[5:] for name in sections if name.startswith(".bss.")}
        for symbol in symbols:
            names.has_thread_locals |= symbol.kind == THREAD_LOCAL
            if symbol.section == _COMMON:
                known = names.common.get(symbol.name, (0, 0))
                names.common[symbol.name] = max(known, (symbol.size, symbol.address))
            if symbol.section and symbol.binding:
                names.defined.add(symbol.name)
            if symbol.section and symbol.kind == _FUNCTION:
                (names.functions if symbol.binding else names.statics).add(symbol.name)
        for table in elf.iter_sections("SHT_REL"):
            for info in {info for _, info in struct.iter_unpack("<II", section_bytes(elf, table))}:
                if not (symbol := symbols[info >> 8]).section:
                    names.lacking.add(symbol.name)
                    if info & 0xFF in _CALLS[elf["e_machine"]]:
                        names.called.add(symbol.name)
    names.lacking -= names.defined
    return names
