"""Tables of integers, and the packed form that `scripts/unpack.js` reads.

A column is stored as its values or as their differences, whichever is smaller. Signs move to the
lowest bit, and the bytes of each significance go together, which is what deflate does best on.
"""

from array import array

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
# JavaScript holds the sums and differences of such numbers exactly.
NUMBER_LIMIT = 1 << 48


class Column(Struct, frozen=True):
    name: str
    differences: bool
    planes: int


class Layout(Struct, frozen=True):
    rows: int
    columns: tuple[Column, ...]


class Table:
    def __init__(self, *names: str) -> None:
        self._names = names
        self._cells = array("q")
        self.rows = 0

    def add(self, *row: int) -> None:
        if max(row) > NUMBER_LIMIT or min(row) < -NUMBER_LIMIT:
            raise OverflowError
        self._cells.extend(row)
        self.rows += 1

    def set(self, row: int, name: str, value: int) -> None:
        self._cells[row * len(self._names) + self._names.index(name)] = value

    def column(self, name: str) -> Numbers:
        cells = np.frombuffer(self._cells, np.int64)
        return cells[self._names.index(name) :: len(self._names)]

    def pack(self) -> tuple[Layout, bytes]:
        columns, data = [], []
        for name in self._names:
            values = self.column(name)
            plain, differences = _unsigned(values), _unsigned(np.diff(values, prepend=0))
            chosen = min(plain, differences, key=_bits)
            planes = (int(chosen.max(initial=0)).bit_length() + 7) // 8
            columns.append(Column(name, chosen is differences, planes))
            data += [(chosen >> 8 * plane).astype(np.uint8).tobytes() for plane in range(planes)]
        return Layout(self.rows, tuple(columns)), b"".join(data)


def _unsigned(values: Numbers) -> Numbers:
    return (values << 1) ^ (values >> 63)


def _bits(values: Numbers) -> float:
    return float(np.log2(values + 1).sum())
