"""Go's function table, in the layouts of Go 1.18 and 1.20, for 32-bit CPUs.

Every Go binary has one, stripped or not. A header points at the names, the files, and a sorted
list of functions. Each function points at run-length tables that give, for each of its
instructions, the file, the line, the depth of the frame and the inlined call that it belongs to.
The runtime's `moduledata` record, in the data, holds the two addresses that offsets count from.
"""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from brklab._image.model import Load

DAMAGE = (struct.error, IndexError, ValueError)
"""What a damaged table causes."""

_START = re.compile(rb"[\xf0\xf1]\xff\xff\xff\0\0[\x01\x02\x04]\x04")
_INLINE_INDEX, _INLINE_TREE = 2, 3
_MODULE_TEXT = 22
_NONE = 0xFFFFFFFF
_INLINE_DEPTH = 64
_CANDIDATES = 16
_TOP_FRAME, _SP_WRITE = 1, 2


class _Layout(NamedTuple):
    """`gofunc` is a word's index in moduledata."""

    function: struct.Struct
    inlined_call: struct.Struct
    gofunc: int


_LAYOUTS = {
    0xF0: _Layout(struct.Struct("<4xIi4x5I0sxBxB"), struct.Struct("<12xii"), 38),
    0xF1: _Layout(struct.Struct("<4xIi4x5I4sxBxB"), struct.Struct("<4xii4x"), 40),
}


class GoFunction(NamedTuple):
    """`arguments` is the size of the arguments and results. The rest are offsets of tables.

    Nothing can be unwound past an `outermost` function: it starts a stack or moves to another.
    `first_line` is 0 before Go 1.20.
    """

    name: str
    entry: int
    end: int
    arguments: int
    outermost: bool
    first_line: int
    depths: int
    files: int
    lines: int
    unit: int
    inline_indexes: int
    inline_tree: int


class Pclntab:
    def __init__(self, text: Load, header: int, module: Sequence[int]) -> None:
        self._bytes, self._base = text.data, text.address
        self._layout = _LAYOUTS[text.data[header]]
        self._quantum = text.data[header + 6]
        count, _, _, *offsets = struct.unpack_from("<8I", text.data, header + 8)
        self._names, self._units, self._files, self._values, self._records = (
            header + offset for offset in offsets
        )
        pairs = struct.unpack_from(f"<{2 * count + 1}I", text.data, self._records)
        self._entries = [module[_MODULE_TEXT] + offset for offset in pairs[::2]]
        self._offsets = pairs[1::2]
        self._gofunc = module[self._layout.gofunc]
        self._functions: dict[int, GoFunction] = {}
        self._runs: dict[int, tuple[list[int], list[int]]] = {}

    def _word(self, offset: int) -> int:
        value: int = struct.unpack_from("<I", self._bytes, offset)[0]
        return value

    def _string(self, offset: int) -> str:
        end = self._bytes.index(0, offset, offset + (1 << 16))
        return self._bytes[offset:end].decode(errors="replace")

    def named_entries(self) -> Iterator[tuple[str, int]]:
        with suppress(*DAMAGE):
            for entry, offset in zip(self._entries, self._offsets, strict=False):
                yield self._string(self._names + self._word(self._records + offset + 4)), entry

    def function_at(self, pc: int) -> GoFunction | None:
        index = bisect_right(self._entries, pc) - 1
        if not 0 <= index < len(self._offsets):
            return None
        if index not in self._functions:
            self._functions[index] = self._function(index)
        return self._functions[index]

    def _function(self, index: int) -> GoFunction:
        record, at = self._layout.function, self._records + self._offsets[index]
        fields = record.unpack_from(self._bytes, at)
        name, arguments, depths, files, lines, tables, unit, first_line, flags, extras = fields
        at += record.size
        indexes = self._word(at + 4 * _INLINE_INDEX) if tables > _INLINE_INDEX else 0
        tree = self._word(at + 4 * (tables + _INLINE_TREE)) if extras > _INLINE_TREE else _NONE
        return GoFunction(
            self._string(self._names + name),
            self._entries[index],
            self._entries[index + 1],
            arguments,
            bool(flags & (_TOP_FRAME | _SP_WRITE)),
            int.from_bytes(first_line, "little"),
            depths,
            files,
            lines,
            unit,
            0 if tree == _NONE else indexes,
            self._gofunc + tree - self._base,
        )

    def _varint(self, at: int) -> tuple[int, int]:
        value = 0
        for length, byte in enumerate(self._bytes[at : at + 5]):
            value |= (byte & 0x7F) << 7 * length
            if byte < 0x80:
                return value, at + length + 1
        raise ValueError("unending number")

    def _value(self, function: GoFunction, table: int, pc: int) -> int:
        """A table's value at `pc`, or -1. Each run is a signed change and then a length."""
        if not table:
            return -1
        if table not in self._runs:
            ends: list[int] = []
            values: list[int] = []
            at, value, end = self._values + table, -1, 0
            while not ends or self._bytes[at]:
                change, at = self._varint(at)
                length, at = self._varint(at)
                value += -(change & 1) ^ change >> 1
                end += length * self._quantum
                ends.append(end)
                values.append(value)
            self._runs[table] = ends, [*values, -1]
        ends, values = self._runs[table]
        return values[bisect_right(ends, pc - function.entry)]

    def frame_depth(self, function: GoFunction, pc: int) -> int:
        """How far the stack pointer is below where it was on entry."""
        return max(self._value(function, function.depths, pc), 0)

    def sources(self, function: GoFunction, pc: int) -> Iterator[tuple[str, str, int]]:
        """The function, file and line of each inlined call at `pc`, and then of `function`."""
        call = self._layout.inlined_call
        for _ in range(_INLINE_DEPTH):
            number = self._value(function, function.files, pc)
            offset = (
                self._word(self._units + 4 * (function.unit + number)) if number >= 0 else _NONE
            )
            file = "" if offset == _NONE else self._string(self._files + offset)
            line = max(self._value(function, function.lines, pc), 0)
            if (index := self._value(function, function.inline_indexes, pc)) < 0:
                yield function.name, file, line
                return
            name, parent = call.unpack_from(self._bytes, function.inline_tree + index * call.size)
            yield self._string(self._names + name), file, line
            pc = function.entry + parent


def find_pclntab(loads: Sequence[Load]) -> Pclntab | None:
    """The header is the one that moduledata points at, just before it points at the names."""
    text, data = loads
    for start in islice(_START.finditer(text.data), _CANDIDATES):
        with suppress(*DAMAGE):
            header = text.address + start.start()
            (names,) = struct.unpack_from("<I", text.data, start.start() + 20)
            module = data.data.index(struct.pack("<2I", header, header + names))
            return Pclntab(text, start.start(), struct.unpack_from("<41I", data.data, module))
    return None
