"""A loaded executable, whatever its file format."""

import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from brklab._image.target import Target
from brklab._trace.events import Site, Stack

System = Literal["plan9", "linux", "bare"]
FILE_LIMIT = 256 << 20
ELF_MAGIC = b"\x7fELF"
_REMEMBERED_IMAGES, _REMEMBERED_SIZE = 8, 4 << 20


def demangled(name: str) -> str:
    """A C++ or Rust symbol as its source has it. Other names stay as they are."""
    if not name.startswith(("_Z", "_R")):
        return name
    from pydemumble import demangle

    return str(demangle(name) or name)


def without_parameters(name: str) -> str:
    """Of a demangled name. Go's have brackets too, but never at the end."""
    plain = name.replace("(anonymous namespace)::", "")
    return plain.partition("(")[0] if plain.endswith((")", " const")) else plain


def source_name(symbol: str) -> str:
    """As an adapter writes it."""
    return without_parameters(demangled(symbol))


class Load(Struct, frozen=True):
    """`size` bytes at `address`: first `data`, then zeros."""

    address: int
    size: int
    data: bytes
    writable: bool
    executable: bool

    @property
    def end(self) -> int:
        return self.address + self.size


class Symbol(Struct, frozen=True, gc=False):
    """`address` is a code pointer for a function, so it keeps the Thumb bit."""

    name: str
    address: int
    size: int
    kind: Literal["function", "object", "other"]
    local: bool = False


class CType(Struct, frozen=True):
    """`name` is the source's own, without any star. `spelling` needs none of its headers.

    For a pointer, `reach` is the size of what it points to, where that is known.
    """

    name: str
    spelling: str
    size: int = 4
    signed: bool = False
    reach: int = 0

    @property
    def is_pointer(self) -> bool:
        return self.spelling.endswith("*")

    @property
    def mask(self) -> int:
        """The bits of a word that it uses."""
        return (1 << 8 * min(self.size, 4)) - 1

    @property
    def largest(self) -> int:
        """The largest value that both it and a word can hold."""
        return self.mask >> (self.signed and self.size <= 4)


class Prototype(Struct, frozen=True):
    """Each parameter's name and type. A void function has no `result`."""

    parameters: tuple[tuple[str, CType], ...]
    result: CType | None
    variadic: bool = False


class LineRow(NamedTuple):
    """The code of a source line starts, or goes on, at this address."""

    address: int
    file: str
    line: int


class Frame(Protocol):
    """A stopped CPU, as an unwinder sees it."""

    def register(self, name: str) -> int: ...

    def peek(self, address: int) -> int | None:
        """The word at `address`, or None where there is no memory."""


class FrameRule(NamedTuple):
    """The frame's address is a register plus an offset; `saved` registers lie relative to it."""

    base: int
    offset: int
    saved: tuple[tuple[int, int], ...]
    return_register: int


class DebugInfo(Protocol):
    """What the file knows about its code. A file that knows nothing gives empty answers."""

    def sites(self, pc: int) -> Stack:
        """The source of one instruction: more than one site where functions were inlined."""

    def callers(self, pc: int, frame: Frame) -> Iterator[int]:
        """The return addresses above the instruction at `pc`, innermost first."""

    def frame_rule(self, pc: int) -> FrameRule | None:
        """How to leave the frame of the instruction at `pc`, in DWARF's terms."""

    def prototype(self, function: Symbol) -> Prototype | None:
        """The types that the function takes and gives."""

    def line_table(self, pc: int) -> list[LineRow]:
        """Of all the code that was compiled from the same file as the instruction at `pc`."""


class _Recent(threading.local):
    """Debug information is parsed as it is asked for, so two threads cannot share it."""

    def __init__(self) -> None:
        self.debug: deque[tuple[object, DebugInfo]] = deque(maxlen=_REMEMBERED_IMAGES)


_recent = _Recent()


@dataclass(frozen=True, eq=False)
class Image:
    """`name` is what the user called it. `model` is the Unicorn CPU model that it needs.

    Images can be pickled, so that workers need no shared disk.
    """

    name: str
    content: bytes
    target: Target
    model: str
    system: System
    entry: int
    loads: tuple[Load, ...]
    symbol_table: tuple[Symbol, ...]
    read_debug: Callable[["Image"], DebugInfo]
    _stacks: dict[int, Stack] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__} | {"_stacks": {}}

    @property
    def is_go(self) -> bool:
        """Even a stripped Go program keeps its table of functions and its build information."""
        return self.system == "plan9" and b"\xff Go buildinf:" in self.content

    @cached_property
    def debug(self) -> DebugInfo:
        """Shared with a recent equal image, since to read it is most of a short replay."""
        key = self.content, self.name, self.target, self.loads, self.symbol_table, self.read_debug
        for known, debug in _recent.debug:
            if known == key:
                return debug
        debug = self.read_debug(self)
        if len(self.content) <= _REMEMBERED_SIZE:
            _recent.debug.append((key, debug))
        return debug

    @cached_property
    def symbols(self) -> dict[str, Symbol]:
        """By name; a global symbol hides a local one."""
        ordered = sorted(self.symbol_table, key=lambda symbol: not symbol.local)
        return {symbol.name: symbol for symbol in ordered}

    def function(self, *names: str) -> Symbol | None:
        """The first of `names` that is a function."""
        found = (self.symbols.get(name) for name in names)
        return next((symbol for symbol in found if symbol and symbol.kind == "function"), None)

    def address_of(self, *names: str) -> int | None:
        return next((self.symbols[name].address for name in names if name in self.symbols), None)

    @cached_property
    def _functions(self) -> tuple[list[int], list[Symbol]]:
        # Of several names for one address, the last after this sort is the plainest.
        functions = sorted(
            (symbol for symbol in self.symbol_table if symbol.kind == "function"),
            key=lambda symbol: (symbol.address, symbol.size > 0, -len(symbol.name)),
        )
        return [self.target.instruction(symbol.address) for symbol in functions], functions

    def entry_site(self, address: int) -> Site:
        """Where the function that is called by this address is written."""
        return self.sites(self.target.instruction(address))[-1]

    def function_at(self, pc: int) -> Symbol | None:
        starts, functions = self._functions
        index = bisect_right(starts, pc) - 1
        if index < 0 or not self.read(pc, 1):
            return None
        symbol = functions[index]
        return symbol if not symbol.size or pc < starts[index] + symbol.size else None

    def read(self, address: int, size: int) -> bytes:
        """The file's bytes at a guest address: fewer, or none, where it has none."""
        for load in self.loads:
            if 0 <= (offset := address - load.address) < len(load.data):
                return load.data[offset : offset + size]
        return b""

    def sites(self, pc: int) -> Stack:
        """Like `DebugInfo.sites`, but never empty: the symbol table fills the gaps."""
        if (known := self._stacks.get(pc)) is None:
            symbol = self.function_at(pc)
            name = demangled(symbol.name) if symbol else ""
            offset = pc - self.target.instruction(symbol.address) if symbol else 0
            known = self._stacks[pc] = tuple(
                Site(
                    pc, demangled(site.function) or name, offset, site.file, site.line, site.column
                )
                for site in self.debug.sites(pc) or (Site(pc),)
            )
        return known

    def call_sites(self, return_addresses: Iterable[int]) -> Stack:
        """A return address may belong to the next line, so each site is the byte before it."""
        instruction = self.target.instruction
        return tuple(site for pc in return_addresses for site in self.sites(instruction(pc) - 1))
