"""A machine that looks for a request to stop only between basic blocks.

Unicorn also looks after every load and store, by a helper call that takes a third of a batch's
time. It has a switch for that, `no_exit_request`, but no API reaches it. So the switch is set in
the engine's own memory, once a trial has shown that it lies where Unicorn 2.1.4 has it. Faults
still stop at once. Translating Thumb code clears the switch, so Thumb guests gain nothing.
"""

import ctypes
from collections.abc import Callable
from functools import cache

from unicorn import unicorn_const as const
from unicorn.unicorn_py3.unicorn import Uc

from brklab._image.target import Target
from brklab._machine.cpu import Machine
from brklab._machine.memory import Memory
from brklab._trace.events import PAGE

_SWITCH_OFFSET = 0x7F2
# Thumb: `it al; b .+2` ends its block inside the IT block, and `nop; b .+2` does not.
_INSIDE_IT, _OUTSIDE_IT = bytes.fromhex("e8bfffe7"), bytes.fromhex("00bfffe7")


def _switch(uc: Uc) -> ctypes.c_uint8:
    return ctypes.c_uint8.from_address((uc._uch.value or 0) + _SWITCH_OFFSET)


@cache
def switch_is_known() -> bool:
    """Unicorn leaves the switch on just if the last Thumb instruction was in an IT block."""
    uc, seen = Uc(const.UC_ARCH_ARM, const.UC_MODE_THUMB), []
    uc.ctl_set_tcg_buffer_size(1 << 20)
    uc.ctl_exits_enabled(True)
    uc.mem_map(0, PAGE)
    # A run ends as its first block starts, so that no other block is translated.
    uc.hook_add(const.UC_HOOK_BLOCK, lambda *_: uc.emu_stop())
    for index, code in enumerate((_OUTSIDE_IT, _INSIDE_IT, _OUTSIDE_IT)):
        uc.mem_write(16 * index, code)
        uc.emu_start(16 * index | 1, 0)
        seen.append(_switch(uc).value)
    return seen == [0, 1, 0]


class HastyMachine(Machine):
    """It cannot count instructions, and its `on_code` must be given the start of a function."""

    def __init__(self, target: Target, model: str, memory: Memory) -> None:
        super().__init__(target, model, memory)
        if switch_is_known():
            _switch(self._uc).value = 1

    def on_code(self, address: int, handle: Callable[[], None]) -> int:
        # A code hook could no longer stop or jump before its instruction. A block hook still can.
        at = self.target.instruction(address)
        return self._uc.hook_add(const.UC_HOOK_BLOCK, lambda *_: handle(), begin=at, end=at)
