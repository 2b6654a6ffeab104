"""A machine that can tell whether the guest has written to its heap.

The heap appears a second time, at `mirror`, `shift` bytes up. brklab's own code in the guest
goes through that, so a store to the heap's real address is the guest's.
"""

from typing import Any

from unicorn import unicorn_const as const
from unicorn.unicorn_py3.unicorn import Uc

from brklab._machine.hasty import HastyMachine
from brklab._machine.memory import READ, READ_WRITE


class MirroredMachine(HastyMachine):
    heap = mirror = range(0)
    shift = 0
    heap_written = False

    def _fill(self, _uc: Uc, address: int, access: int, entry: Any, _data: None) -> bool:
        if address in self.mirror:
            entry.paddr, entry.perms = address - self.shift, READ_WRITE
            return True
        filled = super()._fill(_uc, address, access, entry, _data)
        if filled and address in self.heap and not self.heap_written:
            if access == const.UC_MEM_WRITE:
                self.heap_written = True
            else:
                entry.perms = READ
        return filled
