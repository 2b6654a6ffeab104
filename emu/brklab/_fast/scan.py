"""The pass over a batch's log that flags its rows. `scan.c` makes it, with the same structures."""

import ctypes
from ctypes import c_uint32, c_void_p
from pathlib import Path
from typing import NamedTuple

import numpy as np

from brklab._fast.batch import CALL_KINDS, LONGEST_CASE, Batch, Kind, Words
from brklab._fast.driver import ENDS_CASE, ORDER_MACROS, Column, Flag, macros_of
from brklab._fast.snapshot import Snapshot
from brklab._machine.host_code import fields, host_library
from brklab._trace.events import ARENAS
from brklab._words import PAGE, WORD_MAX

_SOURCE = Path(__file__).with_suffix(".c")


class _Scan(ctypes.Structure):
    _fields_ = [
        *fields(c_void_p, "order wanted extra starts block size cursor fell_to flags"),
        *fields(c_void_p, "live_start live_end live_row place"),
        *fields(c_uint32, "cases has_cursor calls served failed any_flags"),
    ]


class _Heap(ctypes.Structure):
    _fields_ = [
        *fields(ctypes.POINTER(c_uint32), "span_start span_end"),
        *fields(c_uint32, "spans largest_start largest_end"),
        *fields(c_uint32, "is_arena is_go start capacity first_cursor alignment small"),
    ]


class Calls(NamedTuple):
    """How many calls the driver made, how many of them gave a block, and how many failed to."""

    made: int
    succeeded: int
    failed: int


def _heap(snapshot: Snapshot) -> _Heap:
    header, (spans, largest, small) = snapshot.header, snapshot.bounds
    starts, ends = ((c_uint32 * len(spans))(*edges) for edges in zip(*spans, strict=True))
    contract = header.contract in ARENAS, header.contract == "go"
    numbers = header.start, min(header.capacity, WORD_MAX), header.cursor, header.alignment
    return _Heap(starts, ends, len(spans), *largest, *contract, *numbers, small)


class Scanner:
    """For the `columns` of one driver."""

    def __init__(self, columns: Words) -> None:
        calls = sum(1 << kind for kind in CALL_KINDS)
        macros = *macros_of(Kind, Flag), f"CALLS={calls}", f"ENDS_CASE={ENDS_CASE.value}"
        self._scan_log = host_library(_SOURCE, *macros, *ORDER_MACROS).scan_log
        self._heaps: dict[Snapshot, _Heap] = {}
        self._cursor = columns[Column.CURSOR]
        self._live = np.zeros((4, LONGEST_CASE + PAGE), np.uint32)
        self._scan = scan = _Scan()
        scan.live_start, scan.live_end, scan.live_row, scan.place = map(_address, self._live)
        for column in Column.BLOCK, Column.SIZE, Column.CURSOR, Column.FELL_TO, Column.FLAGS:
            setattr(scan, column.name.lower(), _address(columns[column]))

    def scan(
        self, batch: Batch, wanted: Words, snapshot: Snapshot, cases: int
    ) -> tuple[Calls, int]:
        """Add to the flags of the first `cases`. Gives their calls, and the union of the flags."""
        if snapshot not in self._heaps:
            self._heaps[snapshot] = _heap(snapshot)
        scan, shape, cursor = self._scan, batch.shape, self._cursor[: len(wanted)]
        words = [np.ascontiguousarray(each, np.uint32) for each in (wanted, batch.extra)]
        scan.order, scan.starts = _address(shape.packed), _address(shape.starts)
        scan.wanted, scan.extra = map(_address, words)
        scan.cases, scan.has_cursor = cases, bool(cursor[0] or cursor.any())
        scan.calls = scan.served = scan.failed = scan.any_flags = 0
        self._scan_log(ctypes.byref(scan), ctypes.byref(self._heaps[snapshot]))
        return Calls(scan.calls, scan.served, scan.failed), scan.any_flags


def _address(values: np.ndarray) -> int:
    return values.ctypes.data
