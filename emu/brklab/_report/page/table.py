"""Tables of integers, and the packed form that `scripts/unpack.js` reads.

A column is stored as its values or as their differences, whichever is smaller. Signs move to the
lowest bit, and the bytes of each significance go together, which is what deflate does best on.
"""

import struct
import zlib
from array import array

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
# JavaScript holds the sums and differences of such numbers exactly.
NUMBER_LIMIT = 1 << 48
_SAMPLE, _SAMPLE_EVERY = 1 << 15, 1 << 20


class Column(Struct, frozen=True):
    name: str
    differences: bool
    planes: int


class Layout(Struct, frozen=True):
    rows: int
    columns: tuple[Column, ...]


class Table:
    def __init__(self, *names: str) -> None:
        self._places, self._width = {name: i for i, name in enumerate(names)}, len(names)
        self._cells = array("q")
        self._pack_words = struct.Struct("<" + "I4x" * len(names)).pack
        self.rows = 0

    def add(self, *row: int) -> None:
        try:
            # Most rows are all unsigned words, which this checks and converts in one quick step.
            self._cells.frombytes(self._pack_words(*row))
        except struct.error:
            if max(row) > NUMBER_LIMIT or min(row) < -NUMBER_LIMIT:
                raise OverflowError from None
            self._cells.extend(row)
        self.rows += 1

    def set(self, row: int, name: str, value: int) -> None:
        self._cells[row * self._width + self._places[name]] = value

    def column(self, name: str) -> Numbers:
        cells = np.frombuffer(self._cells, np.int64)
        return cells[self._places[name] :: self._width]

    def pack(self) -> tuple[Layout, bytes]:
        columns, data = [], []
        for name in self._places:
            values = self.column(name).copy()
            if not values.any():
                columns.append(Column(name, False, 0))
                continue
            plain, differences = _unsigned(values), _unsigned(np.diff(values, prepend=0))
            chosen = min(plain, differences, key=_bits)
            planes = (int(chosen.max(initial=0)).bit_length() + 7) // 8
            columns.append(Column(name, chosen is differences, planes))
            data += [chosen.view(np.uint8)[plane::8].tobytes() for plane in range(planes)]
        return Layout(self.rows, tuple(columns)), b"".join(data)


def deflated(data: bytes) -> bytes:
    """Unless a run repeats itself, to seek earlier matches is slow and saves next to nothing."""
    starts = range(0, len(data), _SAMPLE_EVERY)
    sample = b"".join(data[start : start + _SAMPLE] for start in starts)
    if len(data) < _SAMPLE_EVERY or len(zlib.compress(sample)) < 0.9 * len(_runs_only(sample)):
        return zlib.compress(data)
    return _runs_only(data)


def _runs_only(data: bytes) -> bytes:
    deflater = zlib.compressobj(strategy=zlib.Z_RLE)
    return deflater.compress(data) + deflater.flush()


def _unsigned(values: Numbers) -> Numbers:
    return (values << 1) ^ (values >> 63)


def _bits(values: Numbers) -> float:
    return float(np.log2(values.astype(np.float32) + 1).sum())
