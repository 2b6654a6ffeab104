"""`hooks.c`, built for the host, and what it knows of one machine."""

import ctypes
import platform
from collections.abc import Callable, Sequence
from ctypes import c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path

from brklab._errors import BrklabError
from brklab._files import write_bytes
from brklab._image.cache import cached
from brklab._image.compiler import cache_folder, digest, zig
from brklab._image.target import Target
from brklab._machine.memory import Memory
from brklab._words import WORD_MAX

_SOURCE = Path(__file__).with_name("hooks.c")
_FLAGS = (
    "-O2", "-mcpu=baseline", "-shared", "-nostdlib", "-ffreestanding", "-fno-stack-protector",
    "-fno-sanitize=undefined",
)  # fmt: skip
REGISTERS = 16
Handle = ctypes.CFUNCTYPE(None)


@cache
def hook_library() -> ctypes.CDLL:
    def make(scratch: Path) -> tuple[Path, list[str]]:
        zig("cc", *_FLAGS, _SOURCE, "-o", product := scratch / "hooks.so")
        return product, [str(_SOURCE)]

    key = "hooks", platform.system(), platform.machine(), str(_SOURCE), *_FLAGS
    code = cached(key, [_SOURCE], make)
    if not (path := cache_folder("hooks") / f"{digest(code)}.so").exists():
        write_bytes(path, code)
    try:
        # Python calls only functions that are too short to be worth giving up the GIL for.
        library = ctypes.PyDLL(str(path))
    except OSError as error:
        raise BrklabError(
            f"cannot load brklab's hooks ({error}); set BRKLAB_CACHE to another folder"
        ) from None
    library.get_register.restype, library.unwind_from.restype = c_uint32, c_uint64
    return library


def fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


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
        *fields(c_uint32, "argument_count sp_number code_mask it_register it_mask python_fills"),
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
