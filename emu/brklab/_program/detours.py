"""Calls that brklab makes in the middle of a program, from a hook at a function's boundary."""

from collections.abc import Callable, Generator
from typing import NamedTuple

from brklab._machine.convention import C
from brklab._process.process import Process
from brklab._program.entries import Words

_CLEAR_OF_FRAME = 32

Calls = Generator[tuple[int, Words], int, None]
"""Yields each function's address and arguments, and is sent what that returned."""


class _Detour(NamedTuple):
    calls: Calls
    then: Callable[[], None]
    registers: bytes
    pc: int
    stack_top: int


class Detours:
    """The detours in progress, at most one for each proc."""

    def __init__(self, process: Process) -> None:
        self._process, self._machine = process, process.machine
        self.active: dict[int, _Detour] = {}
        self._machine.on_block(self._machine.home, self._returned)

    def take(self, calls: Calls, then: Callable[[], None]) -> None:
        """Make the calls, put the registers back, and call `then`. The hook may run again."""
        machine = self._machine
        if (first := next(calls, None)) is None:
            then()
            return
        top = machine.sp - _CLEAR_OF_FRAME
        detour = _Detour(calls, then, machine.save(), machine.resume_address, top)
        self.active[self._process.pid] = detour
        self._call(detour, *first)

    def _call(self, detour: _Detour, address: int, words: Words) -> None:
        C.prepare_call(self._machine, words, detour.stack_top)
        self._machine.set_register(self._machine.target.registers.pc, address)

    def _returned(self) -> None:
        machine, pid = self._machine, self._process.pid
        if (detour := self.active.get(pid)) is None:
            return
        try:
            self._call(detour, *detour.calls.send(machine.result))
        except StopIteration:
            del self.active[pid]
            machine.restore(detour.registers)
            machine.set_register(machine.target.registers.pc, detour.pc)
            detour.then()
