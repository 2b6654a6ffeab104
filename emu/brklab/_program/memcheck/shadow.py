"""The shadow: a byte for each address, which is 1 if the program may use it, and 0 if not known."""

import ctypes
import mmap
import sys

from brklab._errors import BrklabError

STRETCH = 1 << 16
"""The most bytes that are allowed at a time. The rest of a large block waits until it is used."""
_ALLOWED, _UNKNOWN = b"\1" * STRETCH, bytes(STRETCH)
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0


class Shadow:
    """The host backs only the pages that are written. C reads it at `address`."""

    def __init__(self) -> None:
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
        try:
            self._bytes = mmap.mmap(-1, (1 << 32) + STRETCH, flags=flags)
        except OSError as error:
            raise BrklabError(
                f"--memcheck needs 4 GiB of address space, which the host refuses: {error.strerror}"
            ) from None
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._bytes))

    def allow(self, start: int, size: int) -> None:
        allowed = _ALLOWED[:size]
        self._bytes[start : start + len(allowed)] = allowed

    def forget(self, start: int, end: int) -> None:
        if end - start <= STRETCH:
            self._bytes[start:end] = _UNKNOWN[: end - start]
            return
        first, last = start + -start % STRETCH, end - end % STRETCH
        self._bytes.madvise(mmap.MADV_DONTNEED, first, last - first)
        self.forget(start, first)
        self.forget(last, end)

    def first_unknown(self, start: int, end: int) -> int:
        """The first address in the range that is not allowed, or -1."""
        return self._bytes.find(b"\0", start, end)
