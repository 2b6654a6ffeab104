"""What a guest with one thread and no files can ask of the world outside."""

from collections.abc import Callable
from typing import BinaryIO, Protocol

from brklab._machine.memory import READ, WRITE, Memory

PLAN9_EXITS, PLAN9_OPEN, PLAN9_BRK, PLAN9_PWRITE = 8, 14, 24, 51
TRANSFER_LIMIT = 1 << 20
"""The most bytes that one call reads or writes."""


class Host(Protocol):
    """`write` takes a descriptor, 1 or 2. `read` gives up to so many bytes of standard input."""

    write: Callable[[int, bytes], None]
    read: Callable[[int], bytes]

    def exit(self, status: int) -> None: ...

    def abort(self, message: str) -> None: ...

    def wait(self) -> None:
        """The thread has nothing to do until another has run."""


def fetch(memory: Memory, address: int, size: int) -> bytes | None:
    """A guest's buffer, cut to the limit; None if the guest itself could not read it."""
    if not (size := min(size, TRANSFER_LIMIT)):
        return b""
    memory.watcher(address, size, False)
    return memory.read(address, size) if memory.allows(address, size, READ) else None


def store(memory: Memory, address: int, data: bytes) -> bool:
    """Fill a guest's buffer, if the guest itself could."""
    allowed = not data or memory.allows(address, len(data), WRITE)
    if data and allowed:
        memory.watcher(address, len(data), True)
        memory.write(address, data)
    return allowed


def read_input(source: BinaryIO, size: int) -> bytes:
    """A line at a time from a pipe or terminal, so that the host's timing changes nothing."""
    return (source.read if source.seekable() else source.readline)(size)
