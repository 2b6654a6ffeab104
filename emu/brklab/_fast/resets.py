"""Putting a guest's memory back between cases. `resets.c` does it, and has the same structures."""

import ctypes
from collections.abc import Callable
from ctypes import c_char_p, c_int32, c_uint32, c_void_p
from pathlib import Path

from brklab._allocator.source import OwnSbrk
from brklab._fast.batch import Indices
from brklab._fast.driver import Column, Control, macros_of
from brklab._fast.process import BatchProcess
from brklab._fast.snapshot import Snapshot
from brklab._machine.host_code import fields, host_library
from brklab._machine.library import Handle
from brklab._machine.memory import CLEAR_LIMIT

_SOURCE = Path(__file__).with_suffix(".c")


class _Copy(ctypes.Structure):
    _fields_ = [("to", c_void_p), ("data", c_char_p), *fields(c_uint32, "address size")]


class _State(ctypes.Structure):
    _fields_ = [
        *fields(c_void_p, "set move"),
        *fields(Handle, "reset_kernel drop_pages"),
        *fields(c_void_p, "trapped heap_written control block size starts copies heap"),
        *fields(c_uint32, "copy_count heap_start heap_end unused_start first_top highest"),
        *fields(c_uint32, "wipes rows dropped_start dropped_end"),
        *fields(c_int32, "cases current"),
    ]


class Resets:
    """The hooks on the driver's `next_case` and `clear_released`.

    `reset_kernel` is called after a case that has trapped.
    """

    def __init__(self, process: BatchProcess, reset_kernel: Callable[[], None]) -> None:
        self._process, machine = process, process.machine
        self._copies: dict[Snapshot, ctypes.Array[_Copy]] = {}
        self._state = state = _State()
        state.set, state.move = (ctypes.cast(f, c_void_p) for f in (ctypes.memset, ctypes.memmove))
        state.reset_kernel = Handle(machine.guarded(reset_kernel))
        state.drop_pages = Handle(machine.guarded(self._drop_pages))
        state.trapped = ctypes.addressof(process.trapped)
        state.heap_written = ctypes.addressof(machine.heap_written)
        state.control = ctypes.addressof(c_uint32.from_buffer(process.control))
        state.block, state.size = (
            process.columns[c].ctypes.data for c in (Column.BLOCK, Column.SIZE)
        )
        state.heap_start, state.heap_end = start, end = process.heap.span
        state.heap = process.memory.host_address(start, end - start) if start < end else None
        library = host_library(_SOURCE, *macros_of(Control), f"CLEAR_LIMIT={CLEAR_LIMIT}")
        for name in "next_case", "clear_released":
            at = process.image.target.instruction(process.driver.symbols[name].address)
            machine.on_native("block", at, at + 1, getattr(library, name), state)

    @property
    def case(self) -> int:
        """The case that is running: -1 before the first, and their number after the last."""
        current: int = self._state.current
        return current

    def go_back_to(self, case: int) -> None:
        self._state.current = max(case - 1, -1)

    def begin(self, starts: Indices, *, wipes: bool) -> None:
        """A batch. If it `wipes`, only the driver's marks are cleared until the guest writes."""
        state, self._starts = self._state, starts
        state.starts, state.cases, state.current = starts.ctypes.data, len(starts) - 1, -1
        state.wipes = wipes

    def aim_at(self, snapshot: Snapshot) -> None:
        """Once the heap has been opened under its conditions."""
        state, process = self._state, self._process
        if snapshot not in self._copies:
            self._copies[snapshot] = self._copies_of(snapshot)
        copies = self._copies[snapshot]
        state.copies, state.copy_count = ctypes.addressof(copies), len(copies)
        state.unused_start, state.highest = snapshot.heap_end, process.segment.highest
        # Where the guest's own sbrk keeps the break, all of its memory counts as granted.
        state.first_top = state.highest if isinstance(process.source, OwnSbrk) else snapshot.top

    def _copies_of(self, snapshot: Snapshot) -> "ctypes.Array[_Copy]":
        process, pieces = self._process, snapshot.each_case
        if any(load.writable and load.executable for load in process.image.loads):
            pieces = [*pieces, *((at, len(code), code) for at, code in process.patches.writes)]
        host = process.memory.host_address
        copies = [_Copy(host(at, size), data, at, size) for at, size, data in pieces]
        return (_Copy * len(copies))(*copies)

    def _drop_pages(self) -> None:
        self._process.memory.zero(self._state.dropped_start, self._state.dropped_end)
