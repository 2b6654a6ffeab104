"""Which registers an instruction reads and writes."""

from functools import lru_cache
from typing import NamedTuple

from brklab._image.disassembly import decoder_for
from brklab._image.model import Image


class Operands(NamedTuple):
    mnemonic: str = ""
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()

    @property
    def compares(self) -> bool:
        return self.mnemonic.startswith(("cmp", "cmn", "test", "tst", "teq", "cb"))


@lru_cache(1 << 14)
def operands(image: Image, pc: int, *, thumb: bool) -> Operands:
    """Only whole general registers are named, and the stack pointer and pc are left out."""
    registers, decoder = image.target.registers, decoder_for(image, thumb=thumb)
    decoder.detail = True
    general = {*registers.dwarf, "sb", "sl", "fp", "ip"} - {registers.sp, registers.pc}
    for instruction in decoder.disasm(image.read(pc, 16), pc, 1):
        reads, writes = (
            tuple(name for number in numbers if (name := instruction.reg_name(number)) in general)
            for numbers in instruction.regs_access()
        )
        return Operands(instruction.mnemonic, reads, writes)
    return Operands()
