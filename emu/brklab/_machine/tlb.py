"""Widening the emulator's TLB, because each miss is a call into Python."""

from brklab._machine.convention import C
from brklab._machine.cpu import Machine
from brklab._words import PAGE


def widen_tlb(machine: Machine, size: int) -> None:
    """Make the TLB cover `size` bytes. Not for use inside a hook.

    QEMU starts with 256 entries, and doubles them only when it flushes a nearly full table.
    A later flush of a nearly empty one shrinks it again.
    """
    registers, entries = machine.save(), 64
    machine.widening = True
    while entries * machine.target.cpu.tlb_page < size:
        C.prepare_call(machine, [0, entries * 3 // 4], machine.scratch + PAGE)
        machine.run(machine.touch_pages)
        machine.flush_tlb()
        entries *= 2
    machine.widening = False
    machine.restore(registers)
