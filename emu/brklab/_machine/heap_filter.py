"""A C hook on an allocator's loads and stores, which passes on only the few that may be wrong."""

import ctypes
from array import array
from bisect import bisect_left, insort
from collections.abc import Callable, Iterable
from ctypes import c_uint32, c_uint64, c_void_p

from brklab._machine.cpu import Machine
from brklab._machine.host_code import fields
from brklab._machine.library import Handle, hook_library
from brklab._trace.blocks import Block
from brklab._trace.placed import Placed


def block_key(block: Block) -> int:
    return block.start << 32 | block.start + block.size - 1


class HeapFilter(ctypes.Structure):
    """It looks at the next `left` accesses, and `overruns` counts the times that those ran out.

    `handle` hears of one that may be misaligned, a store that ends above `top`, and one that
    touches a block other than that whose key is `concerned`. It finds the access in `address`,
    `size`, `is_write` and `starts_doubleword`.
    """

    _fields_ = [
        ("cpu", c_void_p),
        ("handle", Handle),
        ("blocks", c_void_p),
        *fields(c_uint64, "block_count concerned top"),
        *fields(
            c_uint32, "left overruns previous minds_alignment doubleword_mask doubleword_value"
        ),
        *fields(c_uint32, "address size is_write starts_doubleword"),
    ]

    def __init__(self, machine: Machine, handle: Callable[[], None]) -> None:
        super().__init__(ctypes.addressof(machine.native), Handle(machine.guarded(handle)))
        self._machine, cpu = machine, machine.target.cpu
        self.minds_alignment = bool(cpu.strict_alignment or cpu.word_aligned)
        if cpu.strict_alignment and cpu.doubleword:
            self.doubleword_mask, self.doubleword_value = cpu.doubleword

    def watch(self, spans: Iterable[tuple[int, int]]) -> None:
        for start, end in spans:
            self._machine.on_native("access", start, end, hook_library().on_heap_access, self)
        self._machine.flush_code()
        self._machine.flush_tlb()


class FilteredBlocks(Placed[Block]):
    """Those that a filter knows of, from now on. It must be kept for as long as the filter runs."""

    def __init__(self, heap_filter: HeapFilter) -> None:
        super().__init__()
        self._filter, self._keys = heap_filter, array("Q")
        heap_filter.block_count = 0

    def add(self, block: Block) -> bool:
        if is_added := Placed.add(self, block):
            if (key := block_key(block)) > (self._keys[-1] if self._keys else 0):
                self._keys.append(key)  # a search boxes each key that it looks at
            else:
                insort(self._keys, key)
            self._filter.blocks, self._filter.block_count = self._keys.buffer_info()
        return is_added

    def remove(self, block: Block) -> None:
        Placed.remove(self, block)
        del self._keys[bisect_left(self._keys, block.start << 32)]
        self._filter.blocks, self._filter.block_count = self._keys.buffer_info()
