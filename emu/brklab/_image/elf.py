"""Reading 32-bit little-endian ELF executables."""

import io
import struct
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Literal, NamedTuple

from elftools.elf.constants import P_FLAGS, SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section

from brklab._errors import BrklabError
from brklab._image.dwarf import Dwarf
from brklab._image.elf_platform import choose_system, choose_target
from brklab._image.model import ELF_MAGIC, Image, Load, Symbol
from brklab._image.target import Target, all_targets

_SEGMENT_LIMIT = 64
_NAME_LIMIT = 1024
_SYMBOL = struct.Struct("<IIIBBH")
# By symbol type. The others have no address: that of a thread-local variable is an offset.
THREAD_LOCAL = 6
_KINDS: dict[int, Literal["function", "object", "other"]] = {0: "other", 1: "object", 2: "function"}


def read_elf(name: str, content: bytes, target: Target | None = None) -> Image:
    """`target` is the user's choice, which must suit the file."""
    try:
        return _read(name, content, target)
    except BrklabError:
        raise
    except Exception as error:  # pyelftools raises whatever a damaged field happens to cause
        raise BrklabError(f"{name}: the ELF file is cut short or damaged ({error})") from None


def _read(name: str, content: bytes, target: Target | None) -> Image:
    elf = ELFFile(io.BytesIO(content))
    refuse_foreign(name, elf)
    _refuse_unusable(name, elf, len(content))
    loads = tuple(_loads(name, elf, content))
    if len(loads) == 1:
        loads = _by_sections(elf, loads[0]) or loads
    if not any(load.executable and load.data for load in loads):
        raise BrklabError(f"{name} holds no code; is it a file of debug information alone?")
    symbols = tuple(_symbols(elf))
    target, core = choose_target(name, elf, symbols, target)
    system = choose_system(elf, target, loads, symbols)
    model = core or (target.cpu.hosted_model if system == "linux" else target.cpu.model)
    if system == "bare":
        loads += tuple(_stored_copies(elf, loads))
    if symbols:
        symbols += tuple(_array_bounds(elf))
    return Image(name, content, target, model, system, elf["e_entry"], loads, symbols, Dwarf)


def refuse_foreign(name: str, elf: ELFFile) -> None:
    wanted = "brklab runs 32-bit little-endian 386 and ARM code"
    if elf.elfclass != 32:
        raise BrklabError(f"{name} is a 64-bit ELF file ({elf.get_machine_arch()}); {wanted}")
    if not elf.little_endian:
        raise BrklabError(f"{name} is a big-endian ELF file ({elf.get_machine_arch()}); {wanted}")
    if all(target.elf_machine != elf["e_machine"] for target in all_targets().values()):
        raise BrklabError(f"{name} is an ELF file for {elf.get_machine_arch()}; {wanted}")


def _refuse_unusable(name: str, elf: ELFFile, size: int) -> None:
    if elf["e_type"] != "ET_EXEC":
        kind = {"ET_REL": "an object file", "ET_DYN": "position-independent or a shared library"}
        raise BrklabError(
            f"{name} is {kind.get(elf['e_type'], 'not an executable')}; "
            "link it with -static -no-pie, or give the C source"
        )
    for table, letter in ("program", "p"), ("section", "s"):
        end = elf[f"e_{letter}hoff"] + elf[f"e_{letter}hnum"] * elf[f"e_{letter}hentsize"]
        if end > size:
            raise BrklabError(
                f"{name} is cut short: its {table} headers end at byte {end:,} of {size:,}"
            )
    if elf.num_segments() > _SEGMENT_LIMIT:
        raise BrklabError(f"{name} has more than the limit of {_SEGMENT_LIMIT} segments")
    if any(elf.iter_segments("PT_INTERP")):
        raise BrklabError(f"{name} is dynamically linked; link it with -static")


def _loads(name: str, elf: ELFFile, content: bytes) -> Iterator[Load]:
    for segment in elf.iter_segments("PT_LOAD"):
        address, size, flags = segment["p_vaddr"], segment["p_memsz"], segment["p_flags"]
        data = content[segment["p_offset"] : segment["p_offset"] + segment["p_filesz"]]
        if len(data) < segment["p_filesz"]:
            raise BrklabError(f"{name} is cut short inside its segment at {address:#x}")
        if len(data) > size or address + size > 1 << 32:
            raise BrklabError(f"{name}: the segment at {address:#x} has an impossible size")
        if size:
            yield Load(address, size, data, bool(flags & P_FLAGS.PF_W), bool(flags & P_FLAGS.PF_X))


def _by_sections(elf: ELFFile, only: Load) -> tuple[Load, ...]:
    """Keil's linker writes one segment, for flash. Only the sections say what lies in RAM."""
    loads: list[Load] = []
    for section in sorted(elf.iter_sections(), key=lambda each: each["sh_addr"]):
        address, size, flags = section["sh_addr"], section["sh_size"], section["sh_flags"]
        if flags & SH_FLAGS.SHF_ALLOC and not flags & SH_FLAGS.SHF_TLS and size:
            data = b"" if section["sh_type"] == "SHT_NOBITS" else section_bytes(elf, section)
            rights = bool(flags & SH_FLAGS.SHF_WRITE), bool(flags & SH_FLAGS.SHF_EXECINSTR)
            loads.append(Load(address, size, data, *rights))
        if len(loads) > _SEGMENT_LIMIT or (loads and loads[-1].end > 1 << 32):
            return ()
    outside = any(not only.address <= load.address < only.end for load in loads)
    return tuple(loads) if outside else ()


def _stored_copies(elf: ELFFile, loads: tuple[Load, ...]) -> Iterator[Load]:
    """Firmware keeps its data in flash as well, for start-up code to copy to where it runs."""
    for segment in elf.iter_segments("PT_LOAD"):
        start, end = segment["p_paddr"], segment["p_paddr"] + segment["p_filesz"]
        clear = all(end <= load.address or load.end <= start for load in loads)
        if clear and 0 < start < end < 1 << 32:
            yield Load(start, end - start, segment.data(), writable=False, executable=False)


def _array_bounds(elf: ELFFile) -> Iterator[Symbol]:
    """The names that a linker script gives the lists of constructors, in case it left them out."""
    for array in "preinit_array", "init_array":
        for section in islice(elf.iter_sections(f"SHT_{array.upper()}"), 1):
            start = section["sh_addr"]
            yield Symbol(f"__{array}_start", start, 0, "other", local=True)
            yield Symbol(f"__{array}_end", start + section["sh_size"], 0, "other", local=True)


class SymbolEntry(NamedTuple):
    """A `section` of 0 means undefined, and a `binding` of 0 local."""

    name: str
    address: int
    size: int
    binding: int
    kind: int
    hidden: int
    section: int


def symbol_entries(elf: ELFFile) -> Iterator[SymbolEntry]:
    """pyelftools takes fifty times as long over the table, and a C library's is large."""
    for table in islice(elf.iter_sections("SHT_SYMTAB"), 1):
        names = section_bytes(elf, elf.get_section(table["sh_link"]))
        for at, address, size, info, *rest in _SYMBOL.iter_unpack(section_bytes(elf, table)):
            name = names[at : at + _NAME_LIMIT].partition(b"\0")[0].decode(errors="replace")
            yield SymbolEntry(name, address, size, *divmod(info, 16), *rest)


def _symbols(elf: ELFFile) -> Iterator[Symbol]:
    for name, address, size, binding, kind, hidden, section in symbol_entries(elf):
        # Names with a dollar sign only mark where ARM code, Thumb code and data begin.
        if section and name and not name.startswith("$") and kind in _KINDS:
            # The linker makes hidden symbols local, but they are not static.
            yield Symbol(name, address, size, _KINDS[kind], local=not (binding or hidden))


@lru_cache(8)
def thread_offset(image: Image, name: str) -> int | None:
    """Where a thread-local variable lies in its thread's block."""
    entries = symbol_entries(ELFFile(io.BytesIO(image.content)))
    return next((e.address for e in entries if e.name == name and e.kind == THREAD_LOCAL), None)


@lru_cache(8)
def thread_block(image: Image) -> bytes:
    """A new thread's variables; or nothing, if there are none, or too many for a stack."""
    is_elf = image.content.startswith(ELF_MAGIC)
    segments = ELFFile(io.BytesIO(image.content)).iter_segments("PT_TLS") if is_elf else ()
    for segment in segments:
        if (size := segment["p_memsz"]) <= image.target.memory.stack_size // 4:
            return image.content[segment["p_offset"] :][: min(segment["p_filesz"], size)].ljust(
                size, b"\0"
            )
    return b""


@lru_cache(8)
def thread_block_offset(image: Image) -> int:
    """How far a thread's block lies from the thread pointer: below it on 386, above it on ARM."""
    for segment in ELFFile(io.BytesIO(image.content)).iter_segments("PT_TLS"):
        alignment: int = max(segment["p_align"], 1)
        size: int = segment["p_memsz"]
        is_below = image.target.registers.thread_segment
        return -size // alignment * alignment if is_below else max(alignment, 8)
    return 0


def section_bytes(elf: ELFFile, section: Section) -> bytes:
    """The bytes in the file. `Section.data` would make up any size that a header claims."""
    elf.stream.seek(section["sh_offset"])
    content: bytes = elf.stream.read(section["sh_size"])
    return content
