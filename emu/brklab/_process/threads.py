"""What makes a second caller a thread of its own: its thread-local variables, and its identity."""

import struct

from brklab._allocator.locks import known
from brklab._image.elf import thread_block, thread_block_offset, thread_offset
from brklab._machine.convention import C
from brklab._machine.descriptors import describe_thread
from brklab._machine.memory import READ
from brklab._process.caller import Caller
from brklab._words import PAGE

_CONTROL_SIZES = 2304, 32
"""As much of the first thread's own record is copied as is there."""
_SPARE = 3584
"""The second thread's identity is the address of these bytes in the scratch page."""


class SecondThread:
    """Its hooks answer only while the `locks` say that the second caller runs."""

    def __init__(self, caller: Caller) -> None:
        self._caller, self._machine = caller, caller.process.machine
        self._image = image = caller.process.image
        self._names, self._first_values = known().threads, dict[int, int]()
        self._variables = list(filter(None, map(image.address_of, self._names.variables)))
        self._initial = thread_block(image)
        self._block = self._pointer = 0
        for symbol in filter(None, map(image.function, self._names.functions)):
            self._machine.on_code(symbol.address, lambda: self._answer(self._identity))
        if self._initial and (getter := image.function("__aeabi_read_tp")):
            self._machine.on_code(getter.address, lambda: self._answer(self._pointer))
        self._machine.flush_code()

    @property
    def _identity(self) -> int:
        return self._machine.scratch + _SPARE

    def _answer(self, value: int) -> None:
        if self._caller.locks.caller:
            C.return_now(self._machine, value)

    @property
    def _first_pointer(self) -> int:
        linux = self._caller.traps.linux
        return linux.thread_pointer if linux else self._image.address_of("brklab_thread") or 0

    def announce(self) -> None:
        """Between calls: tell a C library that spares one thread its locks that there are more."""
        image, memory = self._image, self._machine.memory
        for name, value in self._names.flags.items():
            if address := image.address_of(name):
                memory.write(address, bytes([value]))
        for name, word in self._names.control_flags.items():
            if name in image.symbols and image.target.registers.thread_segment:
                memory.set_word(self._first_pointer + 4 * word, 1)
        self._first_values = {address: memory.word(address) for address in self._variables}

    def create(self) -> None:
        """Give the CPU a fresh thread, whose variables lie at the far end of the stack."""
        if not self._initial:
            return
        machine, target = self._machine, self._image.target
        self._block = self._caller.process.layout.stack_bottom + PAGE
        self._pointer = self._block - thread_block_offset(self._image)
        machine.memory.write(self._block, self._initial)
        if segment := target.registers.thread_segment:
            self._copy_control()
            machine.set_register(segment, describe_thread(machine, self._pointer))
            describe_thread(machine, self._first_pointer)
        elif target.linux and target.linux.thread_register:
            machine.set_register(target.linux.thread_register, self._pointer)

    def _copy_control(self) -> None:
        """The 386 keeps the thread's own record at its pointer, and that points at itself."""
        memory, first = self._machine.memory, self._first_pointer
        size = next((size for size in _CONTROL_SIZES if memory.allows(first, size, READ)), 0)
        old, new = (struct.pack("<I", pointer) for pointer in (first, self._pointer))
        memory.write(self._pointer, memory.read(first, size).replace(old, new) if size else new)

    def make_current(self, *, second: bool) -> None:
        for address, value in self._first_values.items():
            self._machine.memory.set_word(address, self._identity if second else value)

    @property
    def has_kept_anything(self) -> bool:
        """Whether it changed a variable of its own, as a cache of blocks does. errno is none."""
        if not self._block:
            return False
        now = bytearray(self._machine.memory.read(self._block, len(self._initial)))
        if (at := thread_offset(self._image, "errno")) is not None:
            now[at : at + 4] = self._initial[at : at + 4]
        return now != self._initial
