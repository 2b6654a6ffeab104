"""The kernel's one door to guest memory: every address that a guest passes is checked here."""

import struct

from brklab._kernel.plan9.errors import Error
from brklab._machine.memory import READ, WRITE
from brklab._machine.timeshared import TimesharedMachine
from brklab._words import WORD_MAX

ERROR_SIZE = 128
"""Plan 9's ERRMAX: the room for an error string, a note or an exit status, with its NUL."""
_NAME_SIZE = 4096


class InvalidAddress(Error):
    """Plan 9 also posts a note for this, which kills a proc that has no handler."""

    def __init__(self, address: int) -> None:
        super().__init__("bad address in syscall")
        self.address = address


class UserMemory:
    def __init__(self, machine: TimesharedMachine) -> None:
        self._machine, self._memory = machine, machine.memory

    def view(self, address: int, size: int, *, writing: bool = False) -> memoryview:
        if not size:
            return memoryview(bytearray())
        if address < 0 or not self._memory.allows(address, size, WRITE if writing else READ):
            raise InvalidAddress(address)
        self._machine.note_access(address)
        self._memory.watcher(address, size, writing)
        return self._memory.view(address, size)

    def write(self, address: int, content: bytes) -> None:
        self.view(address, len(content), writing=True)[:] = content

    def words(self, address: int, count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}I", self.view(address, 4 * count))

    def set_words(self, address: int, *words: int) -> None:
        self.write(address, struct.pack(f"<{len(words)}I", *(w & WORD_MAX for w in words)))

    def string(self, address: int, limit: int = ERROR_SIZE - 1) -> bytes:
        self.view(address, 1)
        return self._memory.string(address, limit)

    def name(self, address: int) -> str:
        if len(text := self.string(address, _NAME_SIZE)) == _NAME_SIZE:
            raise Error("name too long")
        return text.decode(errors="surrogateescape")

    def set_string(self, address: int, size: int, text: bytes) -> None:
        """As much of `text` as fits in `size` bytes with a NUL."""
        if size:
            self.write(address, text[: size - 1] + b"\0")
