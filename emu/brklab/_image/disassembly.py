"""Instructions as text, for code without source lines."""

from collections.abc import Iterator
from itertools import islice

import capstone

from brklab._image.model import Image

_LONGEST = 15
_CONTEXT = 2
# Decoding x86 needs a known start, so a listing begins at the function, if that is this near.
_REACH = 1 << 16


def decoder_for(image: Image, *, thumb: bool) -> capstone.Cs:
    cpu = image.target.cpu
    mode = "thumb" if thumb else cpu.mode
    return capstone.Cs(
        getattr(capstone, f"CS_ARCH_{cpu.arch.upper()}"),
        getattr(capstone, f"CS_MODE_{mode.upper()}"),
    )


def instructions(image: Image, start: int, size: int, *, thumb: bool) -> Iterator[tuple[int, str]]:
    """The address and text of each instruction in a range."""
    decoder = decoder_for(image, thumb=thumb)
    decoder.skipdata = True
    for address, _size, mnemonic, operands in decoder.disasm_lite(image.read(start, size), start):
        yield address, f"{mnemonic} {operands}".strip()


def instruction_text(image: Image, pc: int, *, thumb: bool) -> str:
    found = next(instructions(image, pc, _LONGEST, thumb=thumb), None)
    return f"`{found[1]}`" if found else f"the code at {pc:#x}"


def listing(image: Image, pc: int) -> list[str]:
    """A few instructions around the one that holds `pc`, which is marked."""
    symbol = image.function_at(pc)
    start = image.target.instruction(symbol.address) if symbol else pc
    thumb = start != symbol.address if symbol else image.target.cpu.mode == "thumb"
    if pc - start > _REACH:
        start = pc
    code = list(instructions(image, start, pc - start + _LONGEST * (_CONTEXT + 1), thumb=thumb))
    here = sum(address <= pc for address, _ in code) - 1
    near = islice(enumerate(code), max(here - _CONTEXT, 0), here + _CONTEXT + 1)
    return [f"{'>' if index == here else ' '} {at:#x}  {text}" for index, (at, text) in near]
