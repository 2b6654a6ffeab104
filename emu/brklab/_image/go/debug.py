"""Source lines and stacks of a Go program, from its function table.

Go keeps no frame pointer on 32-bit CPUs. The table gives each instruction's frame depth, and the
return address lies just above the frame (386) or at its bottom (ARM, unless it is still in the
link register).
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice

from brklab._image.go.pclntab import DAMAGE, GoFunction, find_pclntab
from brklab._image.model import Frame, Image, LineRow, Symbol
from brklab._image.plan9_abi import plan9_abi
from brklab._trace.events import Site, Stack
from brklab._words import WORD_MAX

# Offsets in the runtime's g, which its assembly code has relied on since Go 1.11.
_G_M, _G_SAVED_SP, _G_SAVED_PC = 24, 28, 32
_M_PREFIX = 256
"""The goroutine that a thread is running is among this many first bytes of its m."""
_PLAIN_NAME = re.compile(r"[\w/]+\.(?!init$)\w+")


class GoDebug:
    """`table` is None if the file is not Go's, or is older than Go 1.18."""

    def __init__(self, image: Image) -> None:
        self._image = image
        self._abi = plan9_abi(image.target.name).go
        self.table = find_pclntab(image.loads)

    def function_at(self, pc: int) -> GoFunction | None:
        with suppress(*DAMAGE):
            return self.table.function_at(pc) if self.table else None
        return None

    def sites(self, pc: int) -> Stack:
        with suppress(*DAMAGE):
            if self.table and (function := self.function_at(pc)):
                sources = self.table.sources(function, pc)
                return tuple(Site(pc, name, 0, file, line) for name, file, line in sources)
        return ()

    def function_lines(self, file: str) -> Iterator[int]:
        """The lines of a file on which plain functions were declared, where the table says."""
        for symbol in self._image.symbol_table:
            function = self.function_at(symbol.address)
            if function and function.first_line and _PLAIN_NAME.fullmatch(function.name):
                sites = self.sites(function.entry)
                if sites and sites[-1].file == file:
                    yield function.first_line

    def line_table(self, pc: int) -> list[LineRow]:
        """Only that file's own lines. What it inlines from elsewhere counts as the calling line."""
        file = next((site.file for site in self.sites(pc)[-1:]), None)
        functions = (self.function_at(symbol.address) for symbol in self._image.symbol_table)
        rows = []
        for function in filter(None, functions):
            if not function.name.startswith("runtime.") or not file:
                continue
            if any(site.file == file for site in self.sites(function.entry)[-1:]):
                for address in range(function.entry, function.end):
                    own = (site for site in self.sites(address) if site.file == file)
                    rows += [LineRow(address, file, site.line) for site in islice(own, 1)]
        return rows

    def frame_rule(self, pc: int) -> None:
        return None

    def prototype(self, function: Symbol) -> None:
        return None

    def callers(self, pc: int, frame: Frame) -> Iterator[int]:
        registers = self._image.target.registers
        sp, innermost = frame.register(registers.sp), True
        function = self.function_at(pc)
        while self.table and function:
            if function.name == "runtime.systemstack" and not innermost:
                # The frame proper is on the stack of the goroutine that asked for the switch.
                if not (sp := self._left_stack(frame, sp)):
                    return
            elif function.outermost:
                return
            try:
                depth = self.table.frame_depth(function, pc)
            except DAMAGE:
                return
            if not registers.link:
                address, sp = frame.peek(sp + depth), sp + depth + 4
            elif innermost and not depth:
                address = frame.register(registers.link)
            else:
                address, sp = frame.peek(sp), sp + depth
            if not address or not (function := self.function_at(address - 1)):
                return
            yield address
            pc, innermost = address - 1, False

    @cached_property
    def _g_pointer(self) -> int:
        main = self._image.function("runtime.main")
        code = self._image.read(main.address, 8) if main else b""
        load = re.match(self._abi.g_load.encode(), code, re.DOTALL)
        return int.from_bytes(load[1], "little") if load else 0

    def goroutine(self, frame: Frame) -> int:
        """The address of the running g, or 0."""
        if self._abi.g:
            return frame.register(self._abi.g)
        return frame.peek(frame.peek(self._g_pointer) or 0) or 0

    def _left_stack(self, frame: Frame, sp: int) -> int:
        """On the system stack: the stack pointer that this thread's goroutine saved, or 0."""
        thread = frame.peek(self.goroutine(frame) + _G_M & WORD_MAX) or 0
        for field in range(thread + 4, thread + _M_PREFIX, 4):
            g = frame.peek(field)
            if g and frame.peek(g + _G_M) == thread:
                saved = self.function_at(frame.peek(g + _G_SAVED_PC) or 0)
                if saved and saved.name == "runtime.systemstack_switch":
                    left = frame.peek(g + _G_SAVED_SP) or 0
                    return left if left != sp else 0
        return 0

    def _code(self, function: GoFunction) -> bytes:
        return self._image.read(function.entry, function.end - function.entry)

    def stores(self, function: GoFunction, variable: int) -> Iterator[int]:
        """The instructions of a function that store to a variable."""
        code = self._code(function)
        for match in re.finditer(self._abi.store.encode(), code, re.DOTALL):
            if "address" in match.re.groupindex:
                address = match["address"]
            else:
                at = match.start() + 8 + (int.from_bytes(match["literal"], "little") & 0xFFF)
                address = code[at : at + 4]
            if int.from_bytes(address, "little") == variable:
                yield function.entry + match.start("store")

    def variables(self, function: GoFunction) -> set[int]:
        """The addresses in the data and the bss that a function's code holds."""
        code, data = self._code(function), self._image.loads[-1]
        words = (int.from_bytes(code[at : at + 4], "little") for at in range(len(code) - 3))
        return {word for word in words if data.address <= word < data.end and not word % 4}

    def users(self, variable: int) -> list[GoFunction]:
        """The functions whose code holds a variable's address."""
        text = self._image.loads[0]
        places = re.finditer(re.escape(variable.to_bytes(4, "little")), text.data)
        functions = (self.function_at(text.address + place.start()) for place in places)
        return list(dict.fromkeys(function for function in functions if function))
