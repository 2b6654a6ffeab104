"""Procs, and putting one of them on the CPU.

All procs share the data and the bss. Each has its own stack segment at the same address, so a
switch copies the part of it that has ever been used. At its top is the Tos, which holds the pid.
"""

import struct
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from brklab._errors import BrklabError
from brklab._kernel.plan9 import limits
from brklab._machine.cpu import Stop
from brklab._machine.timeshared import Registers, TimesharedMachine

FIRST_PID = 100
ARGUMENT_BYTES = 256 << 10
_TOS_SIZE, _TOS_PID = 56, 48


class Note(NamedTuple):
    """`cause` is the stray access, or the number of the CPU exception, that gave rise to it."""

    text: bytes
    cause: Stop | int | None = None


class Wait(NamedTuple):
    """A blocked system call: `retry` makes it again."""

    retry: Callable[[], int | None]
    channel: Hashable
    deadline: int | None


@dataclass(eq=False)
class Proc:
    """`handling` is the note whose handler is running, and `ureg` where its Ureg lies."""

    pid: int
    directory: str
    handler: int = 0
    error: bytes = b""
    wait: Wait | None = None
    notes: deque[Note] = field(default_factory=deque)
    handling: Note | None = None
    ureg: int = 0
    registers: Registers | None = None
    stack: bytes = b""


class Procs:
    """`current` is the proc whose registers and stack are in the machine; it may have exited."""

    def __init__(self, machine: TimesharedMachine, directory: str) -> None:
        self._machine = machine
        self._top = machine.target.memory.stack_top
        self._last_pid = FIRST_PID
        self.current = Proc(FIRST_PID, directory)
        self.living = {FIRST_PID: self.current}
        self.on_switch: Callable[[int], None] = lambda _pid: None

    def start(self, entry: int, arguments: Sequence[bytes]) -> None:
        """Lay out the first proc's stack: argc, the argv pointers and a nil, the text, the Tos."""
        machine, registers = self._machine, self._machine.target.registers
        text = b"".join(argument + b"\0" for argument in arguments)
        if len(text) + 4 * len(arguments) > ARGUMENT_BYTES:
            raise BrklabError(f"the arguments pass the limit of {ARGUMENT_BYTES >> 10} KiB")
        tos = self._top - _TOS_SIZE
        pointers = [tos - len(text)]
        for argument in arguments[:-1]:
            pointers.append(pointers[-1] + len(argument) + 1)
        sp = pointers[0] - 4 * (len(pointers) + 2) & -16
        machine.memory.write(pointers[0], text)
        machine.memory.write(sp, struct.pack(f"<{len(pointers) + 1}I", len(pointers), *pointers))
        machine.memory.set_word(tos + _TOS_PID, FIRST_PID)
        machine.note_access(sp)
        machine.set_register(registers.sp, sp)
        machine.set_register(registers.pc, entry)
        machine.set_result(tos)
        self.on_switch(FIRST_PID)

    def fork(self) -> Proc:
        """A copy of the current proc, in which the system call under way returns 0."""
        if len(self.living) >= limits.PROCS:
            raise limits.LimitReached(limits.PROCS, "procs")
        self.check_stacks()
        self._last_pid += 1
        child = Proc(self._last_pid, self.current.directory, self.current.handler)
        self.living[child.pid] = child
        self._machine.set_result(0)
        self._save(child)
        at = len(child.stack) - _TOS_SIZE + _TOS_PID
        child.stack = child.stack[:at] + struct.pack("<I", child.pid) + child.stack[at + 4 :]
        return child

    def _save(self, proc: Proc) -> None:
        low = self._machine.stack_low
        proc.registers = self._machine.suspend()
        proc.stack = self._machine.memory.read(low, self._top - low)

    def check_stacks(self) -> None:
        if len(self.living) * (self._top - self._machine.stack_low) > limits.STACK_BYTES:
            raise limits.LimitReached(limits.STACK_BYTES, "stack in all its procs")

    def load(self, proc: Proc) -> None:
        if proc is self.current:
            return
        assert proc.registers
        if self.current.pid in self.living:
            self._save(self.current)
        machine, low = self._machine, self._machine.stack_low
        machine.memory.write(low, proc.stack.rjust(self._top - low, b"\0"))
        machine.resume(proc.registers)
        self.current = proc
        self.on_switch(proc.pid)
