"""Walking a stack by call frame information, which is right for optimised code too."""

import io
import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from elftools.dwarf.callframe import CallFrameInfo, RegisterRule
from elftools.dwarf.structs import DWARFStructs

from brklab._image.model import Frame, FrameRule, Image
from brklab._words import WORD_MAX

_HEAD = struct.Struct("<III")
_GNU_ARGS_SIZE = 0x2E


class FrameTable:
    """One section's records, indexed by address and parsed only when needed.

    To parse all of a C library's takes pyelftools most of a second.
    """

    def __init__(self, data: bytes, address: int, structs: DWARFStructs, *, for_eh: bool) -> None:
        self._data, self._address, self._structs, self._for_eh = data, address, structs, for_eh
        self.index: list[tuple[int, int, int]] = []
        offset = 0
        while offset + _HEAD.size <= len(data):
            length, link, start = _HEAD.unpack_from(data, offset)
            if length and link != (0 if for_eh else WORD_MAX):
                common = offset + 4 - link if for_eh else link
                # Compilers that name an encoding for addresses name the relative one.
                relative = for_eh and b"R" in data[common + 9 : common + 16].partition(b"\0")[0]
                origin = address + offset + 8 if relative else 0
                self.index.append(((origin + start) & WORD_MAX, offset, common))
            offset += 4 + length
        self.index.sort()

    def _record(self, offset: int) -> bytes:
        return self._data[offset : offset + 4 + _HEAD.unpack_from(self._data, offset)[0]]

    def function(self, pc: int, first_code: int) -> Any:
        """The record of the function that holds `pc`, or None."""
        position = bisect_right(self.index, (pc + 1,)) - 1
        if position < 0 or self.index[position][0] < first_code:
            return None
        start, offset, common_offset = self.index[position]
        common, own = self._record(common_offset), self._record(offset)
        # A section of just these two, with the second's link to the first put right.
        pair = common + own[:4] + struct.pack("<I", (len(common) + 4) * self._for_eh) + own[8:]
        address = self._address + offset - len(common)
        section = CallFrameInfo(io.BytesIO(pair), len(pair), address, self._structs, self._for_eh)
        function: Any = section.get_entries()[-1]
        # It matters only to exception handlers, and pyelftools cannot decode it.
        function.instructions = [i for i in function.instructions if i.opcode != _GNU_ARGS_SIZE]
        return function if pc < start + function["address_range"] else None


class Unwinder:
    def __init__(self, image: Image, tables: Sequence[FrameTable], first_code: int) -> None:
        self._image, self._tables, self._first_code = image, tables, first_code
        self._names = image.target.registers.dwarf
        self._sp = self._names.index(image.target.registers.sp)
        self._rules: dict[int, FrameRule | None] = {}

    def rule(self, pc: int) -> FrameRule | None:
        if pc not in self._rules:
            self._rules[pc] = None
            with suppress(Exception):  # damaged information only ends the stack early
                self._rules[pc] = self._decode(pc)
        return self._rules[pc]

    def _decode(self, pc: int) -> FrameRule | None:
        found = (table.function(pc, self._first_code) for table in self._tables)
        if (function := next((each for each in found if each is not None), None)) is None:
            return None
        row = [row for row in function.get_decoded().table if row["pc"] & WORD_MAX <= pc][-1]
        return_register = function.cie["return_address_register"]
        rules = {n: rule for n, rule in row.items() if n in range(len(self._names))}
        outermost = (
            return_register in rules and rules[return_register].type == RegisterRule.UNDEFINED
        )
        if outermost or not {row["cfa"].reg, return_register} <= set(range(len(self._names))):
            return None
        saved = tuple(
            (n, rule.arg) for n, rule in rules.items() if rule.type == RegisterRule.OFFSET
        )
        return FrameRule(row["cfa"].reg, row["cfa"].offset, saved, return_register)

    def callers(self, pc: int, frame: Frame) -> Iterator[int]:
        image, known = self._image, dict[int, int]()

        def value(number: int) -> int:
            return known[number] if number in known else frame.register(self._names[number])

        if (rule := self.rule(pc)) is None and (link := image.target.registers.link):
            # Hand-written routines such as memcpy carry no rules, but return through the link.
            function, caller = image.function_at(pc), image.function_at(frame.register(link) & ~1)
            if function and caller and function != caller:
                yield (returns_to := frame.register(link))
                if pc == image.target.instruction(function.address):
                    rule = self.rule(pc := image.target.instruction(returns_to) - 1)
        while rule:
            address = (value(rule.base) + rule.offset) & WORD_MAX
            for number, offset in rule.saved:
                known[number] = frame.peek((address + offset) & WORD_MAX) or 0
            known[self._sp], returns_to = address, value(rule.return_register)
            previous, pc = pc, image.target.instruction(returns_to) - 1
            if not image.read(pc, 1) or (pc == previous and not rule.saved):
                return
            yield returns_to
            rule = self.rule(pc)
