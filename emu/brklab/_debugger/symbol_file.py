"""An ELF file that holds only the symbols of an a.out image, whose own format gdb cannot read."""

import struct

from elftools.elf.enums import ENUM_E_MACHINE

from brklab._image.model import ELF_MAGIC, Image

_HEADER = struct.Struct("<16sHHIIIIIHHHHHH")
_SECTION = struct.Struct("<10I")
_SYMBOL = struct.Struct("<IIIBxH")
_IDENTITY = ELF_MAGIC + bytes([1, 1, 1])  # 32 bits, little-endian, version 1
_EXECUTABLE = 2
_SYMBOL_TABLE, _STRING_TABLE, _NO_BITS = 2, 3, 8
_CODE_FLAGS, _DATA_FLAGS = 0b110, 0b011
_GLOBAL_FUNCTION, _GLOBAL_OBJECT = 0x12, 0x11


def symbol_file(image: Image) -> bytes:
    """Its sections are the image's loads, with no contents, then the symbols and then all names."""
    names = bytearray(1)

    def name(text: str) -> int:
        start = len(names)
        names.extend(text.encode() + b"\0")
        return start

    sections, symbols = bytearray(_SECTION.size), bytearray(_SYMBOL.size)
    for index, load in enumerate(image.loads, 1):
        title, flags = (".text", _CODE_FLAGS) if load.executable else (".bss", _DATA_FLAGS)
        sections += _SECTION.pack(
            name(title), _NO_BITS, flags, load.address, 0, load.size, *[0] * 4
        )
        for symbol in image.symbol_table:
            if load.address <= symbol.address < load.end:
                kind = _GLOBAL_FUNCTION if symbol.kind == "function" else _GLOBAL_OBJECT
                symbols += _SYMBOL.pack(name(symbol.name), symbol.address, symbol.size, kind, index)
    names_index, names_at = len(image.loads) + 2, _HEADER.size + len(symbols)
    sections += _SECTION.pack(
        name(".symtab"), _SYMBOL_TABLE, 0, 0, _HEADER.size, len(symbols),
        names_index, 1, 0, _SYMBOL.size,
    )  # fmt: skip
    sections += _SECTION.pack(name(".strtab"), _STRING_TABLE, 0, 0, names_at, len(names), *[0] * 4)
    header = _HEADER.pack(
        _IDENTITY, _EXECUTABLE, ENUM_E_MACHINE[image.target.elf_machine], 1, image.entry,
        0, names_at + len(names), 0, _HEADER.size, 0, 0,
        _SECTION.size, names_index + 1, names_index,
    )  # fmt: skip
    return header + symbols + names + sections
