"""Reading Plan 9 a.out executables.

Eight big-endian words (magic; the sizes of text, data, bss and symbols; the entry; two more table
sizes) are followed by the text, the data and the symbols. The header is loaded with the text, one
page above zero, and the data starts on the next page boundary.
"""

import re
import struct
from collections.abc import Iterator
from itertools import pairwise

from msgspec.structs import replace

from brklab._errors import BrklabError
from brklab._image.go.debug import GoDebug
from brklab._image.go.pclntab import find_pclntab
from brklab._image.model import Image, Load, Symbol
from brklab._image.plan9_abi import plan9_abi
from brklab._image.target import Target, all_targets
from brklab._words import PAGE, page_up

_HEADER = struct.Struct(">8I")
_OTHER_CPUS = {0x8A97: "amd64", 0x8C47: "arm64", 0x407: "mips", 0x6EB: "power", 0x2AB: "sparc"}
# A value, a type letter with its top bit set, and a name. The name of a file (z or Z) is a NUL
# and then a list of 16-bit numbers that ends in 0.
_SYMBOL = re.compile(rb"(....)(?:[\xfa\xda]\0(?:..)*?\0\0|([\x80-\xff])([^\0]*)\0)", re.DOTALL)


def is_aout(content: bytes) -> bool:
    magic = int.from_bytes(content[:4], "big")
    return len(content) >= 4 and (magic in _OTHER_CPUS or _target_of(magic) is not None)


def _target_of(magic: int) -> Target | None:
    return next((t for t in all_targets().values() if magic and t.aout_magic == magic), None)


def read_aout(name: str, content: bytes) -> Image:
    if len(content) < _HEADER.size:
        raise BrklabError(f"{name} is cut short: {len(content)} bytes of a 32-byte a.out header")
    magic, text, data, bss, symbols, entry, *tables = _HEADER.unpack_from(content)
    if (target := _target_of(magic)) is None:
        what = f"for {_OTHER_CPUS[magic]}" if magic in _OTHER_CPUS else f"with magic {magic:#x}"
        raise BrklabError(
            f"{name} is a Plan 9 a.out {what}; build with GOARCH=386, or GOARCH=arm GOARM=5"
        )
    text_end = _HEADER.size + text
    data_end = text_end + data
    parts = {"text": text_end, "data": data_end, "symbol table": data_end + symbols}
    for part, end in [*parts.items(), ("line table", data_end + symbols + sum(tables))]:
        if end > len(content):
            raise BrklabError(
                f"{name} is cut short or its header is wrong: "
                f"the {part} ends at byte {end:,} of {len(content):,}"
            )
    code = Load(PAGE, text_end, content[:text_end], writable=False, executable=True)
    variables = Load(
        page_up(code.end), data + bss, content[text_end:data_end], writable=True, executable=False
    )
    if not PAGE + _HEADER.size <= entry < code.end:
        raise BrklabError(f"{name}: the entry point {entry:#x} is outside the text")
    if variables.end > target.memory.stack_top - target.memory.stack_size:
        raise BrklabError(f"{name}: a bss of {bss:,} bytes runs into the stack")
    _refuse_unfit(name, target, content)
    loads = code, variables
    table = tuple(_symbols(name, content, data_end, data_end + symbols))
    if not table and (pclntab := find_pclntab(loads)):
        table = tuple(Symbol(*function, 0, "function") for function in pclntab.named_entries())
    model = target.cpu.hosted_model
    return Image(name, content, target, model, "plan9", entry, loads, _sized(table), GoDebug)


def _sized(table: tuple[Symbol, ...]) -> tuple[Symbol, ...]:
    """The format has no sizes, so a function is taken to reach the next."""
    starts = sorted({symbol.address for symbol in table if symbol.kind == "function"})
    sizes = {start: following - start for start, following in pairwise(starts)}
    return tuple(
        replace(each, size=sizes.get(each.address, 0)) if each.kind == "function" else each
        for each in table
    )


def _refuse_unfit(name: str, target: Target, content: bytes) -> None:
    go = plan9_abi(target.name).go
    if go.unfit and (setting := re.search(go.unfit.encode(), content)):
        raise BrklabError(
            f"{name} was built with {setting[1].decode()}, which needs a later CPU than "
            f"{target.name}; build with {go.remedy}"
        )


def _symbols(name: str, content: bytes, offset: int, end: int) -> Iterator[Symbol]:
    while offset < end:
        if not (record := _SYMBOL.match(content, offset, end)):
            raise BrklabError(f"{name}: the symbol table is damaged at byte {offset:,}")
        offset = record.end()
        letter = chr(record[2][0] & 0x7F) if record[2] else "z"
        if letter in "TtLlDdBb":
            yield Symbol(
                record[3].decode(errors="replace"),
                int.from_bytes(record[1], "big"),
                0,
                "function" if letter in "TtLl" else "object",
                letter.islower(),
            )
