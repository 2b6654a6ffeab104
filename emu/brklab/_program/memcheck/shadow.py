"""Which bytes are the heap's, and which of all bytes are known to be the program's to use."""

import ctypes
import mmap
import sys

from brklab._errors import BrklabError
from brklab._machine.native import NativeHooks
from brklab._words import Ranges

STRETCH = 1 << 16
"""The most bytes that are allowed at a time. The rest of a large block waits until it is used."""
_ALLOWED, _FORBIDDEN = b"\1" * STRETCH, bytes(STRETCH)
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0


class Shadow:
    """A byte for each address: 1 if the program may use it, and 0 if Python must be asked.

    `heap` is the memory that the allocator manages, and accesses are seen in what is `watched`.
    """

    def __init__(self, hooks: NativeHooks) -> None:
        self._hooks = hooks
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
        try:
            self._bytes = mmap.mmap(-1, 1 << 32, flags=flags)
        except OSError as error:
            raise BrklabError(
                f"--memcheck needs 4 GiB of address space, which the host refuses: {error.strerror}"
            ) from None
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._bytes))
        self.heap, self._watched = Ranges(), Ranges()

    def watch(self, start: int, end: int) -> None:
        for low, high in Ranges.of([(start, end)]) - self._watched:
            self._hooks.watch(low, high)
        self._watched.add(start, end)

    def claim(self, start: int, end: int) -> None:
        """Make this memory the heap's."""
        self.heap.add(start, end)
        self.forbid(start, end)

    def allow(self, start: int, size: int) -> None:
        allowed = _ALLOWED[:size]
        self._bytes[start : start + len(allowed)] = allowed

    def forbid(self, start: int, end: int) -> None:
        if end - start <= STRETCH:
            self._bytes[start:end] = _FORBIDDEN[: end - start]
            return
        first, last = start + -start % STRETCH, end - end % STRETCH
        self._bytes.madvise(mmap.MADV_DONTNEED, first, last - first)
        self.forbid(start, first)
        self.forbid(last, end)

    def first_unknown(self, start: int, end: int) -> int:
        """The first address in the range that is not allowed, or -1."""
        return self._bytes.find(b"\0", start, end)
