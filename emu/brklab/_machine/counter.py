"""Counting the instructions that a guest runs, by a C hook on each one."""

import ctypes
from collections.abc import Iterable

from brklab._machine.cpu import Machine
from brklab._machine.library import hook_library


class InstructionCounter:
    """It adds to `count` for each instruction in the `spans`. That may be a word of the guest's."""

    def __init__(
        self, machine: Machine, spans: Iterable[tuple[int, int]], word: memoryview | None = None
    ) -> None:
        self.count = ctypes.c_uint32.from_buffer(word) if word else ctypes.c_uint32()
        for start, end in spans:
            machine.on_native("code", start, end, hook_library().count_instruction, self.count)
