"""Stacks of samples that fall in an ARM epilogue.

Compilers for ARM describe how a frame is built, but not how it is taken down, so their unwind
tables are wrong for a function's last few instructions. Those are read instead: where straight code
leads to a return, what it does to the stack gives the caller's registers.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from brklab._image.model import Frame, Image

_REACH = 24
_ADD = re.compile(r"addw?(?:\.w)? sp, (?:sp, )?#(\w+)")
_POP = re.compile(r"(?:pop(?:\.w)?|ldm(?:\.w)? sp!,) \{(.*)\}|ldr(?:\.w)? (\w+), \[sp\], #4")
_JUMP = re.compile(r"(?:bx|mov pc,) (\w+)|b(?:\.w)? #(\w+)")
_UNKNOWN_EFFECT = re.compile(
    r"(?!bic|bf)b|cb|it|tb|svc|v?push|vpop|\.|\S+ (sp|lr|pc)\b|.*(sp!|pc\})"
)
_STACK_WRITEBACK = re.compile(r"\[sp[^]]*\][!,]")
_ALIASES = {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12"}


class _Exit(NamedTuple):
    """The stack shrinks by `size`. Each of `loads` is a register and its offset from sp."""

    size: int
    loads: dict[str, int]
    return_register: str


@dataclass
class _Caller:
    """The CPU as it will be after the return."""

    cpu: Frame
    changed: dict[str, int]

    def register(self, name: str) -> int:
        return self.changed[name] if name in self.changed else self.cpu.register(name)

    def peek(self, address: int) -> int | None:
        return self.cpu.peek(address)


def _read_exit(image: Image, pc: int, *, thumb: bool) -> _Exit | None:
    from brklab._image.disassembly import instructions

    size, loads = 0, dict[str, int]()
    for _, text in instructions(image, pc, _REACH, thumb=thumb):
        if add := _ADD.fullmatch(text):
            size += int(add[1], 0)
        elif pop := _POP.fullmatch(text):
            for name in (pop[1] or pop[2]).split(", "):
                loads[_ALIASES.get(name, name)], size = size, size + 4
            if "pc" in loads:
                return _Exit(size, loads, "pc")
        elif jump := _JUMP.fullmatch(text):
            if jump[1]:
                return _Exit(size, loads, jump[1]) if jump[1] in ("lr", *loads) else None
            callee = image.function_at(to := int(jump[2], 0))
            tail_call = callee and image.target.instruction(callee.address) == to
            return (
                _Exit(size, loads, "lr") if tail_call and callee != image.function_at(pc) else None
            )
        elif _UNKNOWN_EFFECT.match(text) or _STACK_WRITEBACK.search(text):
            break
    return None


class Epilogues:
    """An unwinder for any instruction. Go's own tables are always right, and so are the 386's."""

    def __init__(self, image: Image) -> None:
        self._image = image
        self._needed = bool(image.target.registers.link) and not image.is_go
        self._exits: dict[int, _Exit | None] = {}

    def callers(self, pc: int, cpu: Frame, in_thumb: Callable[[], bool]) -> Iterable[int]:
        """The return addresses, innermost first."""
        image = self._image
        if self._needed and pc not in self._exits:
            self._exits[pc] = _read_exit(image, pc, thumb=in_thumb())
        if (way_out := self._exits.get(pc)) is None:
            return image.debug.callers(pc, cpu)
        sp = cpu.register("sp")
        loaded = {name: cpu.peek(sp + offset) or 0 for name, offset in way_out.loads.items()}
        caller = _Caller(cpu, loaded | {"sp": sp + way_out.size})
        address = caller.changed["lr"] = caller.register(way_out.return_register)
        if not image.read(call := image.target.instruction(address) - 1, 1):
            return ()
        return chain([address], image.debug.callers(call, caller))
