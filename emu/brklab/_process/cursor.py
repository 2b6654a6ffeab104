"""Following the allocator's own break variable."""

from brklab._process.process import Process
from brklab._trace.events import Cursor
from brklab._words import WORD_MAX


class CursorWatch:
    """A hook on the cursor, which emits each move with the store that made it."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._seen = process.cursor()
        address = process.allocator.cursor
        if address:
            process.machine.on_access("write", address, address + 1, self._store)

    def reset(self) -> None:
        self._seen = self._process.cursor()

    def _store(self, _address: int, size: int, value: int) -> None:
        process = self._process
        if size >= 4 and (value := value & WORD_MAX) != self._seen:
            old, self._seen = self._seen, value
            process.emit(Cursor(process.step, old, value, process.stacks.at(process.machine.pc)))

    def catch_up(self) -> None:
        """At the end of a call, report any move that no hook saw."""
        if (value := self._process.cursor()) != self._seen:
            old, self._seen = self._seen, value
            self._process.emit(Cursor(self._process.step, old, value))
