"""Every use of Unicorn's internals. Check these first when Unicorn's version changes."""

import ctypes
from collections.abc import Callable
from functools import cache

from unicorn import unicorn_const as const
from unicorn import x86_const
from unicorn.unicorn_py3.unicorn import Uc, UcContext, UcError, uccallback, uclib

from brklab._words import PAGE

_INSTRUCTION_HOOK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_PLAIN_HOOK = ctypes.CFUNCTYPE(None)
"""In C, a function may leave out the arguments that it is passed."""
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


def stop_only_between_blocks(uc: Uc) -> None:
    """Keep Unicorn from looking for a request to stop after every load and store.

    That look takes a third of a batch's time. No API reaches its switch, `no_exit_request`, so it
    is set in the engine's own memory, once a trial has shown that it lies where Unicorn 2.1.4 has
    it. Faults still stop at once. Translating Thumb code clears it, so Thumb guests gain nothing.
    """
    if switch_is_known():
        _switch(uc).value = 1


def fill_context(context: UcContext, registers: bytes) -> None:
    assert len(registers) == context.size
    ctypes.memmove(context.context, registers, len(registers))


def register_access(uc: Uc) -> tuple[object, object, object]:
    """For C to use: the engine, and the library's own functions that read and write a register."""
    return uc._uch, uclib.uc_reg_read, uclib.uc_reg_write


def _add_hook(uc: Uc, kind: int, callback: object, start: int, end: int, *more: object) -> int:
    hook: int = getattr(uc, "_Uc__do_hook_add")(kind, callback, start, end, *more)  # noqa: B009
    return hook


def hook_block(uc: Uc, address: int, handle: Callable[[], None]) -> None:
    """Without the binding's wrappers, which cost more than a small `handle`. It must not raise."""
    _add_hook(uc, const.UC_HOOK_BLOCK, _PLAIN_HOOK(handle), address, address)


def guarded(uc: Uc, handle: Callable[[], None]) -> Callable[[], None]:
    """For C to call. If `handle` raises, the run ends and raises that again."""

    def call() -> None:
        try:
            handle()
        except Exception as error:
            uc._hook_exception = uc._hook_exception or error
            uc.emu_stop()

    return call


def hook_code(uc: Uc, address: int, handle: Callable[[], None]) -> int:
    """As the binding would, but with no arguments to convert."""
    return _add_hook(uc, const.UC_HOOK_CODE, _PLAIN_HOOK(guarded(uc, handle)), address, address)


def hook_native(uc: Uc, kind: int, start: int, end: int, function: object, data: int) -> None:
    """A C function, which is passed the address `data`. The binding passes none."""
    bounds = ctypes.c_uint64(start), ctypes.c_uint64(end - 1)
    handle = ctypes.byref(ctypes.c_size_t())
    if error := uclib.uc_hook_add(uc._uch, handle, kind, function, data, *bounds):
        raise UcError(error)


def map_native_device(
    uc: Uc, start: int, size: int, read: object, write: object, data: int
) -> None:
    if error := uclib.uc_mmio_map(uc._uch, start, size, read, data, write, data):
        raise UcError(error)


def hook_x86_instruction(uc: Uc, name: str, answer: Callable[[Uc, int], bool]) -> None:
    """The library has hooks for RDTSC and its like, but the binding's hook_add lacks them."""
    instruction = ctypes.c_int(getattr(x86_const, f"UC_X86_INS_{name.upper()}"))
    callback = uccallback(uc, _INSTRUCTION_HOOK)(answer)
    _add_hook(uc, const.UC_HOOK_INSN, callback, 1, 0, instruction)
