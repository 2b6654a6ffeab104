"""The machine of the fast engine."""

import ctypes
from collections.abc import Callable
from typing import Any

from unicorn import unicorn_const as const
from unicorn.unicorn_py3.unicorn import Uc

from brklab._image.target import Target
from brklab._machine.cpu import Machine
from brklab._machine.memory import READ, READ_WRITE, Memory
from brklab._machine.unicorn_private import hook_block, stop_only_between_blocks


class BatchMachine(Machine):
    """A machine that counts no instructions, and can tell whether the guest wrote to its heap.

    The heap appears a second time, at `mirror`, `shift` bytes up. brklab's own code in the guest
    goes through that, so a store to the heap's real address is the guest's.
    """

    heap = mirror = range(0)
    shift = 0

    def __init__(self, target: Target, model: str, memory: Memory) -> None:
        super().__init__(target, model, memory)
        stop_only_between_blocks(self._uc)
        self.heap_written = ctypes.c_bool()

    def on_code(self, address: int, handle: Callable[[], None]) -> int:
        """`address` must start a function: a code hook could no longer stop or jump in time."""
        return self.on_block(address, handle)

    def on_busy_block(self, address: int, handle: Callable[[], None]) -> None:
        """Like `on_block` at a fraction of the cost, for a `handle` that cannot raise."""
        hook_block(self._uc, self.target.instruction(address), handle)

    def _choose_fill(self) -> None:
        """C leaves the mirror to `_fill`, since its pages allow nothing."""
        super()._choose_fill()
        if not self.heap or self.heap_written:
            self.native.python_fills = self._stops_at_access

    def mirror_heap(self, heap: range, mirror: range, shift: int) -> None:
        self.heap, self.mirror, self.shift = heap, mirror, shift
        self._choose_fill()

    def _fill(self, _uc: Uc, address: int, access: int, entry: Any, _data: None) -> bool:
        if address in self.mirror:
            entry.paddr, entry.perms = address - self.shift, READ_WRITE
            return True
        filled = super()._fill(_uc, address, access, entry, _data)
        if filled and address in self.heap and not self.heap_written:
            if access == const.UC_MEM_WRITE:
                self.heap_written.value = True
                self._choose_fill()
            else:
                entry.perms = READ
        return filled
