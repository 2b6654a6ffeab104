"""A machine for a kernel: it always counts instructions, and changes procs without stopping.

Unicorn tells how many instructions ran only when they were all that it was asked for. So a kernel
that wants exact counts swaps register sets from inside the trap hook, and lets the run go on.
Unicorn also counts several times faster while it has no code hook, so code is watched through
block hooks: a function's entry and every return address start a block.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from unicorn import unicorn_const as const
from unicorn.unicorn_py3.unicorn import Uc

from brklab._image.plan9_abi import plan9_abi
from brklab._image.target import Target
from brklab._machine.cpu import Machine, Stop
from brklab._machine.memory import Memory
from brklab._machine.tlb import widen_tlb
from brklab._machine.unicorn_private import hook_x86_instruction

_UNBOUNDED = 1 << 62
_FIRST_TLB_ENTRIES, _MOST_TLB_ENTRIES = 256, 1 << 18


class Registers(NamedTuple):
    """x86 keeps its flags in one form during a run and in another between runs."""

    context: bytes
    flags: int
    resume: int


class TimesharedMachine(Machine):
    """No access has gone below `stack_low` in the stack segment."""

    def __init__(self, target: Target, model: str, memory: Memory) -> None:
        self.abi = plan9_abi(target.name)
        self._stack_bottom = target.memory.stack_top - target.memory.stack_size
        self.stack_low = target.memory.stack_top
        self._tlb_entries = _FIRST_TLB_ENTRIES
        super().__init__(target, model, memory)

    def _fill(self, _uc: Uc, address: int, access: int, entry: Any, _data: None) -> bool:
        self.note_access(address)
        return super()._fill(_uc, address, access, entry, _data)

    def note_access(self, address: int) -> None:
        """The host must tell of the accesses that it makes for the guest."""
        if self._stack_bottom <= address < self.stack_low:
            self.stack_low = address

    def suspend(self) -> Registers:
        return Registers(self.save(), self.register(self.abi.flags), self.resume_address)

    def resume(self, registers: Registers) -> None:
        self.restore(registers.context)
        self.set_register(self.abi.flags, registers.flags)
        self.set_register(self.target.registers.pc, registers.resume)

    def run(self, address: int, count: int = 0) -> Stop:
        # To stop counting would throw all translated code away.
        return super().run(address, count or _UNBOUNDED)

    def tune_tlb(self) -> None:
        """Between runs: widen the TLB once misses have cost as much as that will."""
        entries, page = self._tlb_entries, self.target.cpu.tlb_page
        if self.tlb_misses > 8 * entries and entries < _MOST_TLB_ENTRIES:
            self._tlb_entries = entries * 4
            widen_tlb(self, self._tlb_entries * page)
            self.tlb_misses = 0

    def on_blocks(self, start: int, end: int, handle: Callable[[int, int], None]) -> None:
        """Before each block that starts in a range, with its address and size.

        A run that ends just there repeats the call when it goes on.
        """
        self._uc.hook_add(
            const.UC_HOOK_BLOCK,
            lambda _uc, address, size, _data: handle(address, size),
            begin=start,
            end=end - 1,
        )

    def on_counter(self, read: Callable[[], int]) -> None:
        """Answer the instructions that read the cycle counter, which is otherwise the host's."""
        if (counter := self.abi.counter) is None:
            return

        def answer(_uc: Uc, _data: int) -> bool:
            count = read()
            self.set_register(counter.low, count)
            self.set_register(counter.high, count >> 32)
            return True

        for name in counter.instructions:
            hook_x86_instruction(self._uc, name, answer)
