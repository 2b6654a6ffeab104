"""What a debugger needs of a machine, and nothing else does."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from brklab._machine.cpu import Machine, Stop
from brklab._machine.memory import EXECUTE

_LONGEST_IT_BLOCK = 14
_FIRST_WIDE_HALFWORD = 0xE800


def around_runs(machine: Machine, context: Callable[[], AbstractContextManager[None]]) -> None:
    """Make each of this machine's runs inside a context, whoever starts it."""
    plain = machine.run

    def run(address: int, count: int = 0) -> Stop:
        with context():
            return plain(address, count)

    machine.run = run  # type: ignore[method-assign]


def in_it_block(machine: Machine) -> bool:
    """Whether a Thumb-2 IT instruction governs the one at pc. Data that looks like one counts too.

    In a hook, the CPU's own record of this is zero, and a new pc takes effect too late.
    """
    if not (machine.target.registers.it_state and machine.in_thumb):
        return False
    memory, pc = machine.memory, machine.pc

    def halfword(address: int) -> int:
        is_code = memory.allows(address, 2, EXECUTE)
        return int.from_bytes(memory.read(address, 2), "little") if is_code else 0

    for start in range(pc - 2, max(pc - _LONGEST_IT_BLOCK, 0) - 1, -2):
        instruction, address = halfword(start), start + 2
        mask = instruction & 0xF if instruction >> 8 == 0xBF else 0
        while mask and address < pc:
            address += 4 if halfword(address) >= _FIRST_WIDE_HALFWORD else 2
            mask = mask << 1 & 0xF
        if mask and address == pc:
            return True
    return False
