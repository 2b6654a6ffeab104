"""Changes to a guest's code that send the calls of a function to a stub of the driver."""

import struct
from collections.abc import Iterator

import numpy as np

from brklab._image.model import Load
from brklab._process.process import Process
from brklab._words import page_up

_LONGEST_JUMP = 8
_REACH = 1 << 22
"""Of Thumb-1's BL, which is the shortest."""
_ARM_B, _ARM_CONDITION_AND_LINK = 0x0A00_0000, 0xF100_0000
_THUMB_BL, _THUMB_B_WIDE = 0xF800_F000, 0xB800_F000


class Patches:
    """They reach the memory only at `apply`."""

    def __init__(self, process: Process) -> None:
        self._image, self._memory, layout = process.image, process.memory, process.layout
        self._used = [(load.address, load.end) for load in process.image.loads]
        self._used += [process.heap.span, (layout.stack_bottom, layout.stack_top), *layout.ram]
        self._branches: dict[int, bytes] = {}
        self._jumps: dict[int, bytes] = {}

    @property
    def writes(self) -> list[tuple[int, bytes]]:
        """A jump may lie where a branch was, and so is written last."""
        return [*self._branches.items(), *self._jumps.items()]

    def apply(self) -> None:
        """After every restore, because code may lie in a writable segment."""
        for address, code in self.writes:
            self._memory.write(address, code)

    def redirect(self, function: int, stub: int) -> bool:
        """Have a function begin with a jump. Says whether it is long enough for one."""
        start = self._image.target.instruction(function)
        jump, symbol = self._jump(function, stub), self._image.function_at(start)
        if symbol and symbol.address == function and len(jump) <= symbol.size:
            self._jumps[start] = jump
        return start in self._jumps

    def redirect_callers(self, function: int, stub: int) -> None:
        """For an ARM function that is too short for a jump. Some calls may still reach it.

        A branch cannot reach the driver, so each goes to a jump in the unused end of the code's
        last page.
        """
        target = self._image.target
        start = target.instruction(function)
        load = next((each for each in self._image.loads if each.address <= start < each.end), None)
        if target.cpu.arch == "arm" and load and (spare := self._spare_room(load)):
            is_thumb = start != function
            self._jumps[spare] = self._jump(spare | is_thumb, stub)
            branches = _thumb_branches if is_thumb else _arm_branches
            self._branches.update(branches(load, start, spare))

    def _spare_room(self, load: Load) -> int | None:
        spare = page_up(load.end) - _LONGEST_JUMP
        while spare in self._jumps:
            spare -= _LONGEST_JUMP
        is_used = any(start < spare + _LONGEST_JUMP and spare < end for start, end in self._used)
        return None if is_used or spare - load.address >= _REACH else spare

    def _jump(self, source: int, destination: int) -> bytes:
        target = self._image.target
        start = target.instruction(source)
        is_thumb = start != source
        before, after = (target.code.thumb_jump if is_thumb else target.code.jump) or ("", "")
        # The address must be word-aligned.
        padding = target.code.thumb_nop if is_thumb and start % 4 else ""
        address = struct.pack("<I", destination)
        return bytes.fromhex(padding + before) + address + bytes.fromhex(after)


def _arm_branches(load: Load, old: int, new: int) -> Iterator[tuple[int, bytes]]:
    """The address of each B or BL to `old`, and the same instruction with `new` in its place."""
    words = np.frombuffer(load.data, "<u4", len(load.data) // 4).astype(np.int64)
    sites = load.address + 4 * np.arange(len(words))
    before, after = ((to - sites - 8) >> 2 & 0xFF_FFFF for to in (old, new))
    opcodes = words & _ARM_CONDITION_AND_LINK | _ARM_B
    for index in np.flatnonzero(words == before | opcodes):
        yield int(sites[index]), struct.pack("<I", after[index] | opcodes[index])


def _thumb_branches(load: Load, old: int, new: int) -> Iterator[tuple[int, bytes]]:
    """Likewise for BL and B.W. Within `_REACH`, each halfword holds 11 bits of the distance."""
    halves = np.frombuffer(load.data, "<u2", len(load.data) // 2).astype(np.int64)
    words = halves[:-1] | halves[1:] << 16
    sites = load.address + 2 * np.arange(len(words))
    distances = (to - sites - 4 for to in (old, new))
    before, after = (each >> 12 & 0x7FF | (each >> 1 & 0x7FF) << 16 for each in distances)
    for opcode in _THUMB_BL, _THUMB_B_WIDE:
        for index in np.flatnonzero(words == before | opcode):
            yield int(sites[index]), struct.pack("<I", after[index] | opcode)
