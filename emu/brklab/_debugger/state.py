"""The registers and memory of a stopped guest, as gdb reads and changes them."""

from brklab._machine.cpu import Machine
from brklab._machine.it_blocks import in_it_block
from brklab._machine.memory import EXECUTE, READ
from brklab._words import PAGE


class Refused(Exception):
    """gdb asked for something that cannot be done."""


class GuestState:
    """Registers can be changed only `between_instructions`, inside a run.

    Elsewhere, translated code holds copies of them, or the run that would use them is over.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine, self._target = machine, machine.target
        self._names = machine.target.gdb.registers
        self.between_instructions = self._is_code_stale = False

    def description(self) -> bytes:
        """gdb's target.xml."""
        gdb, registers = self._target.gdb, self._target.registers
        types = {registers.pc: "code_ptr", registers.sp: "data_ptr"}
        listed = "".join(
            f'<reg name="{name}" bitsize="32" type="{types.get(name, "uint32")}"/>'
            for name in self._names
        )
        feature = f'<feature name="{gdb.feature}">{listed}</feature>' if gdb.feature else ""
        system = f"<architecture>{gdb.architecture}</architecture><osabi>none</osabi>"
        return f'<?xml version="1.0"?><target version="1.0">{system}{feature}</target>'.encode()

    def registers(self) -> list[int]:
        return [self._machine.register(name) for name in self._names]

    def set_register(self, number: int, value: int) -> None:
        """gdb sets some that the emulator lacks, such as Linux's orig_eax. Those are ignored."""
        machine, registers = self._machine, self._target.registers
        if number >= len(self._names) or value == machine.register(name := self._names[number]):
            return
        status, flags = self._target.gdb.flags
        if not self.between_instructions or in_it_block(machine):
            raise Refused
        if name == registers.pc:
            machine.set_register(name, self._target.instruction(value) | machine.in_thumb)
        elif name == status:
            machine.set_register(name, machine.register(name) & ~flags | value & flags)
            self._is_code_stale = True
        elif name in registers.dwarf:
            machine.set_register(name, value)
        else:
            raise Refused

    def read(self, address: int, size: int) -> bytes:
        """As many of the bytes as the guest could read."""
        memory, data = self._machine.memory, b""
        while len(data) < size and memory.allows(at := address + len(data), 1, READ):
            data += memory.read(at, min(size - len(data), PAGE - at % PAGE))
        if size and not data:
            raise Refused
        return data

    def write(self, address: int, data: bytes) -> None:
        """Code and constants can be changed too."""
        memory = self._machine.memory
        if len(self.read(address, len(data))) < len(data):
            raise Refused
        for at, byte in enumerate(data, address):
            memory.write(at, bytes([byte]))
            if memory.allows(at, 1, EXECUTE):
                self._machine.forget_code(at)
                self._is_code_stale = True

    def resume(self) -> None:
        """The block that is running was translated for the old code and flags, so leave it."""
        machine = self._machine
        if self._is_code_stale and self.between_instructions and not in_it_block(machine):
            machine.set_register(self._target.registers.pc, machine.resume_address)
        self.between_instructions = self._is_code_stale = False
