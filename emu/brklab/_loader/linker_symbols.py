"""What a linker script's symbols say about RAM that lies outside every segment."""

from msgspec import Struct

from brklab._image.guards import GUARD, GUARD_SIZE
from brklab._image.model import Image, Symbol
from brklab._words import Area

DEFAULT_RAM = 16 << 20
"""The heap of a board whose file does not say; targets/image.ld gives C source the same."""
_HEAP_START = (
    "__heap_start", "__heap_start__", "_heap_start", "__heap_base__", "__HeapBase", "_sheap",
    "_pvHeapStart", "end", "_end", "__end__", "__end",
)  # fmt: skip
_HEAP_END = (
    "__heap_end", "__heap_end__", "_heap_end", "__heap_limit", "__HeapLimit", "_eheap",
    "_pvHeapLimit",
)  # fmt: skip
_STACK_TOP = (
    "_estack", "__stack", "__StackTop", "_stack_top", "_vStackTop", "__ram_end__", "_stack",
)  # fmt: skip
_STACK_LIMIT = "__StackLimit", "_sstack", "__stack_limit", "_stack_bottom", "brklab_heap_end"
_STACK_SIZE = "_Min_Stack_Size", "__stack_size"
# The GNU linker's default script puts `_stack` here, whatever the board.
_PLACEHOLDER = "_stack", 0x80000


class Board(Struct, frozen=True):
    """Each is 0 where the file does not say, or names a place that is not above the heap."""

    heap_end: int
    stack_top: int
    stack_size: int
    stack_limit: int

    @property
    def heap_limit(self) -> int:
        return self.heap_end or (self.stack_top and self.stack_top - self.stack_size)


def _marker(image: Image, names: tuple[str, ...], above: int = 0) -> int:
    """A variable or function of the same name marks nothing."""
    symbols = filter(None, map(image.symbols.get, names))
    markers = ((each.name, each.address) for each in symbols if each.kind == "other")
    return next((each[1] for each in markers if each[1] > above and each != _PLACEHOLDER), 0)


def data_end(image: Image) -> int:
    return max(load.end for load in [load for load in image.loads if load.writable] or image.loads)


def heap_start(image: Image) -> int:
    return _marker(image, _HEAP_START) or data_end(image)


def board_for(image: Image, start: int) -> Board:
    """The RAM around a heap that begins at `start`."""
    top, size = _marker(image, _STACK_TOP, start), _marker(image, _STACK_SIZE)
    size = size if size < top - start else 0
    limit = _marker(image, _STACK_LIMIT, start) or (size and top - size)
    return Board(_marker(image, _HEAP_END, start), top, size, 0 if 0 < top <= limit else limit)


def guards_in(image: Image) -> tuple[Area, ...]:
    starts = sorted(each.address for each in image.symbol_table if each.name.startswith(GUARD))
    return tuple(Area(start, start + GUARD_SIZE) for start in starts)


def array_at(image: Image, address: int) -> Symbol | None:
    objects = (symbol for symbol in image.symbol_table if symbol.kind == "object")
    return next((each for each in objects if 0 <= address - each.address < each.size), None)


def next_in_use(image: Image, start: int) -> int:
    """The first code or data above `start`. Scripts also make segments that only keep room."""
    objects = (each.address for each in image.symbol_table if each.kind == "object" and each.size)
    loads = (load.address for load in image.loads if not load.writable or any(load.data))
    return min((address for address in (*objects, *loads) if address > start), default=1 << 32)
