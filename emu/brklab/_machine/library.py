"""`hooks.c`, built for the host, and what it knows of one machine."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path

from brklab._image.target import Target
from brklab._machine.host_code import fields, host_library
from brklab._machine.memory import Memory
from brklab._words import WORD_MAX

REGISTERS = 16
Handle = ctypes.CFUNCTYPE(None)


@cache
def hook_library() -> ctypes.CDLL:
    library = host_library(Path(__file__).with_name("hooks.c"))
    library.get_register.restype, library.unwind_from.restype = c_uint32, c_uint64
    return library


def address_of(value: object) -> int | None:
    """Of a ctypes function or array, which the caller must keep alive."""
    return ctypes.cast(value, c_void_p).value  # type: ignore[arg-type]


class _Span(ctypes.Structure):
    _fields_ = [*fields(c_uint32, "start last"), ("host", c_void_p)]


class NativeCpu(ctypes.Structure):
    """`access` is Unicorn's engine, and its functions that read and write a register.

    While `python_fills` is not 0, every miss in the TLB is left to Python.
    """

    _fields_ = [
        *fields(c_void_p, "uc read_register write_register"),
        ("permissions", ctypes.POINTER(ctypes.c_char)),
        ("spans", ctypes.POINTER(_Span)),
        ("tlb_misses", c_uint64),
        ("span_count", c_uint32),
        ("registers", c_uint32 * REGISTERS),
        *fields(c_uint32, "pc sp link result"),
        ("arguments", c_uint32 * 4),
        *fields(c_uint32, "argument_count sp_number code_mask it_register it_mask"),
        *fields(c_uint32, "python_fills home"),
    ]

    def __init__(
        self, access: Sequence[object], target: Target, memory: Memory, number: Callable[[str], int]
    ) -> None:
        super().__init__(*map(address_of, access))
        registers = target.registers
        spans = [_Span(start, end - 1, host) for start, end, _, host in memory.reservations]
        self.spans, self.span_count = (_Span * len(spans))(*spans), len(spans)
        self.permissions = ctypes.pointer(ctypes.c_char.from_buffer(memory.permissions))
        self.registers[: len(registers.dwarf)] = list(map(number, registers.dwarf))
        self.arguments[: len(registers.arguments)] = list(map(number, registers.arguments))
        self.argument_count = len(registers.arguments)
        self.pc, self.sp, self.result = map(number, (registers.pc, registers.sp, registers.result))
        self.link = number(registers.link) if registers.link else 0
        self.sp_number = registers.dwarf.index(registers.sp)
        self.code_mask = target.instruction(WORD_MAX)
        if registers.it_state:
            self.it_register, self.it_mask = number(registers.it_state[0]), registers.it_state[1]
