"""Source lines, inlined functions and prototypes from DWARF, read one unit at a time.

Debug information is a courtesy: where it is missing or damaged, answers are empty.
"""

import io
import ntpath
import os
import posixpath
import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from elftools.dwarf.compileunit import CompileUnit
from elftools.dwarf.die import DIE
from elftools.dwarf.dwarfinfo import DWARFInfo
from elftools.elf.elffile import ELFFile

from brklab._image.dwarf_entries import arrays_within, attribute, name_of, prototype_of
from brklab._image.model import Frame, FrameRule, Image, LineRow, Prototype, Symbol
from brklab._image.unwind import FrameTable, Unwinder
from brklab._trace.events import Site, Stack

_SCOPES = ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine", "DW_TAG_lexical_block")
_DRIVE = re.compile(r"[A-Za-z]:[\\/]")
_SIZE_LIMIT = 1 << 30
_AT_ADDRESS = 3  # DW_OP_addr


class _Row(NamedTuple):
    address: int
    file: int
    line: int
    column: int


def _path(*parts: bytes) -> str:
    """A file that was compiled on Windows has a drive in its path, and backslashes."""
    names = [os.fsdecode(part) for part in parts]
    if any(_DRIVE.match(name) for name in names):
        return ntpath.normpath(ntpath.join(*names)).replace("\\", "/")
    return posixpath.normpath(posixpath.join(*names))


def _ranges(die: DIE) -> Iterator[tuple[int, int]]:
    attributes = die.attributes
    if "DW_AT_high_pc" in attributes:
        low, high = attributes["DW_AT_low_pc"].value, attributes["DW_AT_high_pc"]
        yield low, high.value if high.form.startswith("DW_FORM_addr") else low + high.value
    elif "DW_AT_ranges" in attributes and (lists := die.dwarfinfo.range_lists()):
        base = attribute(die.cu.get_top_DIE(), "DW_AT_low_pc") or 0
        unit: Any = die.cu
        entries: list[Any] = lists.get_range_list_at_offset(attributes["DW_AT_ranges"].value, unit)
        for entry in entries:
            if hasattr(entry, "base_address"):
                base = entry.base_address
            else:
                origin = 0 if entry.is_absolute else base
                yield origin + entry.begin_offset, origin + entry.end_offset


class _Unit:
    def __init__(self, unit: CompileUnit, first_code: int) -> None:
        self.top = unit.get_top_DIE()
        self._first_code = first_code
        program = unit.dwarfinfo.line_program_for_CU(unit)
        assert program
        # Files and folders count from 1 before DWARF 5; folder 0 is where the compiler ran.
        before_5 = program["version"] < 5
        here = attribute(self.top, "DW_AT_comp_dir") or b""
        folders = [here] * before_5 + list(program["include_directory"])
        paths = [_path(here, folders[f.dir_index], f.name) for f in program["file_entry"]]
        self.files = [""] * before_5 + paths
        self.rows: list[_Row] = []
        sequence: list[_Row] = []
        for state in filter(None, (entry.state for entry in program.get_entries())):
            # Line 0 marks code that the optimiser merged; the line before it is the best guess.
            if state.end_sequence:
                self.rows += sequence if sequence and sequence[0].address >= first_code else []
                sequence = []
            elif state.line:
                sequence.append(_Row(state.address, state.file, state.line, state.column))
        self.rows.sort(key=lambda row: row.address)

    def scopes(self, pc: int) -> list[DIE]:
        """The function that holds `pc`, and then those inlined into it."""
        found: list[DIE] = []
        scope: DIE | None = self.top
        while scope:
            children = (child for child in scope.iter_children() if child.tag in _SCOPES)
            scope = next((child for child in children if self._covers(child, pc)), None)
            found += [scope] if scope and scope.tag != "DW_TAG_lexical_block" else []
        return found

    def _covers(self, die: DIE, pc: int) -> bool:
        return any(self._first_code <= low <= pc < high for low, high in _ranges(die))

    def site_of(self, die: DIE) -> Site:
        file, line = (attribute(die, f"DW_AT_decl_{part}") for part in ("file", "line"))
        return Site(0, file=self.files[file], line=line)

    def sites(self, pc: int) -> Iterator[Site]:
        index = bisect_right(self.rows, pc, key=lambda row: row.address) - 1
        if index < 0:
            return
        _, file, line, column = self.rows[index]
        for scope in reversed(self.scopes(pc)[1:]):
            yield Site(pc, name_of(scope), 0, self.files[file], line, column)
            file, line, column = (
                attribute(scope, f"DW_AT_call_{part}") or 0 for part in ("file", "line", "column")
            )
        yield Site(pc, "", 0, self.files[file], line, column)


class Dwarf:
    def __init__(self, image: Image) -> None:
        self._image = image
        self._units: dict[int, _Unit] = {}
        # The linker leaves the records of code that it dropped at address 0 or thereabouts.
        self._first_code = max(min(load.address for load in image.loads if load.executable), 2)

    @cached_property
    def _info(self) -> DWARFInfo:
        elf = ELFFile(io.BytesIO(self._image.content))
        # A compressed or empty section can claim any size.
        wanted = (
            each for each in elf.iter_sections() if "debug" in each.name or "eh_" in each.name
        )
        if sum(section.data_size for section in wanted) > _SIZE_LIMIT:
            raise ValueError("too much debug information")
        # An executable's relocations have been applied, and to look for them takes long.
        return elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)

    @cached_property
    def _spans(self) -> list[tuple[int, int, CompileUnit]]:
        spans = []
        with suppress(Exception):
            for unit in self._info.iter_CUs():
                ranges = _ranges(unit.get_top_DIE())
                spans += [(low, high, unit) for low, high in ranges if low >= self._first_code]
        return spans

    @cached_property
    def _unwinder(self) -> Unwinder:
        tables = []
        with suppress(Exception):
            info = self._info
            for section, for_eh in (info.debug_frame_sec, False), (info.eh_frame_sec, True):
                if section:
                    section.stream.seek(0)
                    data = section.stream.read()
                    tables.append(FrameTable(data, section.address, info.structs, for_eh=for_eh))
        return Unwinder(self._image, tables, self._first_code)

    def _unit(self, pc: int) -> _Unit | None:
        for low, high, unit in self._spans:
            if low <= pc < high:
                if unit.cu_offset not in self._units:
                    self._units[unit.cu_offset] = _Unit(unit, self._first_code)
                return self._units[unit.cu_offset]
        return None

    def sites(self, pc: int) -> Stack:
        with suppress(Exception):
            if unit := self._unit(pc):
                return tuple(unit.sites(pc))
        return ()

    def line_table(self, pc: int) -> list[LineRow]:
        with suppress(Exception):
            if unit := self._unit(pc):
                return [LineRow(row.address, unit.files[row.file], row.line) for row in unit.rows]
        return []

    def array_declarations(self, variable: Symbol) -> list[Site]:
        """Where the source gives the length of each array in the variable."""
        location = [_AT_ADDRESS, *variable.address.to_bytes(4, "little")]
        with suppress(Exception):
            for unit in self._info.iter_CUs():
                for die in unit.iter_DIEs():
                    if attribute(die, "DW_AT_location") == location:
                        return list(map(_Unit(unit, self._first_code).site_of, arrays_within(die)))
        return []

    def callers(self, pc: int, frame: Frame) -> Iterator[int]:
        return self._unwinder.callers(pc, frame)

    def frame_rule(self, pc: int) -> FrameRule | None:
        return self._unwinder.rule(pc)

    def prototype(self, function: Symbol) -> Prototype | None:
        pc = self._image.target.instruction(function.address)
        with suppress(Exception):
            if (unit := self._unit(pc)) and (scopes := unit.scopes(pc)):
                found = prototype_of(scopes[0])
                # Assemblers, and -g1, describe a function and none of its types.
                return found if found.parameters or found.result else None
        return None
