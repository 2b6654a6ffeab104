"""The 386's segment descriptors, through which it reaches thread-local storage."""

import struct

from brklab._machine.cpu import Machine

THREAD_SLOT = 6
"""Linux's first slot for thread-local storage."""
_FLAT_SLOT = 5
_TABLE = 3072
"""Where the descriptor table lies in the scratch page."""


def _describe(machine: Machine, slot: int, base: int, ring: int) -> None:
    """A 32-bit writable data segment of 4 GiB."""
    fields = 0xFFFF, base & 0xFFFF, base >> 16 & 0xFF, 0x93 | ring << 5, 0xCF, base >> 24
    machine.memory.write(machine.scratch + _TABLE + 8 * slot, struct.pack("<HHBBBB", *fields))


def load_flat_segments(machine: Machine) -> None:
    """Once any segment register is loaded, the CPU takes the others at their word."""
    if segments := machine.target.registers.segments:
        machine.set_register("gdtr", (0, machine.scratch + _TABLE, 8 * THREAD_SLOT + 7, 0))
        _describe(machine, _FLAT_SLOT, 0, ring=0)
        for segment in segments:
            machine.set_register(segment, 8 * _FLAT_SLOT)


def describe_thread(machine: Machine, pointer: int) -> int:
    """Start a segment at the thread's `pointer`, and give its selector."""
    _describe(machine, THREAD_SLOT, pointer, ring=3)
    return 8 * THREAD_SLOT + 3


def thread_base(machine: Machine) -> int:
    """The pointer that `describe_thread` was last given, or 0."""
    descriptor = machine.memory.read(machine.scratch + _TABLE + 8 * THREAD_SLOT, 8)
    return int.from_bytes(descriptor[2:5] + descriptor[7:], "little")
