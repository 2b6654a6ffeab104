"""Thumb-2's IT blocks, inside which a debugger cannot change registers."""

from brklab._machine.cpu import Machine
from brklab._machine.memory import EXECUTE

_LONGEST_IT_BLOCK = 14
_FIRST_WIDE_HALFWORD = 0xE800


def in_it_block(machine: Machine) -> bool:
    """Whether a Thumb-2 IT instruction governs the one at pc. Data that looks like one counts too.

    In a hook, the CPU's own record of this is zero, and a new pc takes effect too late.
    """
    if not (machine.target.registers.it_state and machine.in_thumb):
        return False
    memory, pc = machine.memory, machine.pc

    def halfword(address: int) -> int:
        is_code = address >= 0 and memory.allows(address, 2, EXECUTE)
        return int.from_bytes(memory.read(address, 2), "little") if is_code else 0

    def starts_instruction(address: int) -> bool:
        """Any halfword that cannot begin a wide instruction ends one of either width."""
        first = address
        while halfword(first - 2) >= _FIRST_WIDE_HALFWORD:
            first -= 2
        return not (address - first) % 4

    for start in filter(starts_instruction, range(pc - _LONGEST_IT_BLOCK, pc, 2)):
        instruction, address = halfword(start), start + 2
        mask = instruction & 0xF if instruction >> 8 == 0xBF else 0
        while mask and address < pc:
            address += 4 if halfword(address) >= _FIRST_WIDE_HALFWORD else 2
            mask = mask << 1 & 0xF
        if mask and address == pc:
            return True
    return False
