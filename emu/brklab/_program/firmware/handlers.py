"""A program's interrupt handlers. brklab raises no interrupt, so one runs only if it is called."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

from brklab._image.model import Image
from brklab._process.process import Process
from brklab._text import count

_HANDLER = re.compile(r"\w+_IRQHandler|(SysTick|PendSV)_Handler|xPort\w+Handler|\w+_isr|isr_\w+")
_VECTOR_TABLES = "g_pfnVectors", "__isr_vector", "__Vectors", "vector_table", "_vectors", "vectors"
_PENDSV, _MOST_VECTORS = 14, 512
"""Before this vector come only reset, the faults and the supervisor call."""
_NAMES_SHOWN = 4


def _vectors(image: Image) -> list[int]:
    table = next((image.symbols[name] for name in _VECTOR_TABLES if name in image.symbols), None)
    words = image.read(table.address, min(table.size, 4 * _MOST_VECTORS)) if table else b""
    return list(memoryview(words[: len(words) & -4]).cast("I"))[_PENDSV:]


def _handlers(image: Image) -> dict[int, str]:
    """By address. One that several vectors or names share is only the default."""
    functions = [symbol for symbol in image.symbol_table if symbol.kind == "function"]
    named = Counter(symbol.address for symbol in functions if _HANDLER.fullmatch(symbol.name))
    uses = named | Counter(_vectors(image))
    del uses[image.address_of("Default_Handler") or 0]
    return {symbol.address: symbol.name for symbol in functions if uses[symbol.address] == 1}


class HandlerWatch:
    def __init__(self, process: Process) -> None:
        image = process.image
        self._unrun = {} if image.system == "linux" or image.is_go else _handlers(image)
        for address in self._unrun:
            process.machine.on_entry(address, partial(self._ran, address))

    def _ran(self, address: int) -> None:
        self._unrun.pop(address, None)

    def notes(self) -> Iterator[str]:
        if names := sorted(self._unrun.values()):
            more = f", and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
            handlers = count(len(names), "interrupt handler")
            listed = ", ".join(names[:_NAMES_SHOWN]) + more
            yield f"{handlers} never ran, since brklab raises no interrupts: {listed}"
