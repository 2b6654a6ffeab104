"""Guest memory: a few lazily backed host reservations, and a permission for each page.

Reserving is slow to undo in Unicorn, so it is done once. What the guest may touch is only the
permission table, which the CPU consults when it fills its TLB.
"""

import ctypes
import mmap
import struct
from collections.abc import Callable, Iterable
from typing import NamedTuple

from brklab._errors import BrklabError
from brklab._words import PAGE, Ranges, page_down, page_up

NONE, READ, WRITE, EXECUTE = 0, 1, 2, 4
READ_WRITE = READ | WRITE
# Clearing fewer bytes than this is quicker than dropping the pages and faulting them in again.
CLEAR_LIMIT = 1 << 20
_WORD = struct.Struct("<I")
_ZEROS = bytes(1 << 16)


class BadAddress(Exception):
    """The host was asked to reach guest memory that is not there."""


class Reservation(NamedTuple):
    start: int
    end: int
    data: mmap.mmap
    host: int


def _reserve(start: int, end: int) -> Reservation:
    # A private mapping: forked workers must not share it, and dropped pages must read as zero.
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    try:
        data = mmap.mmap(-1, end - start, flags=flags)
    except OSError as error:
        raise BrklabError(
            f"the host will not reserve {(end - start) >> 20} MiB of address space for the guest "
            f"({error.strerror}); try a smaller --brk-limit"
        ) from None
    return Reservation(start, end, data, ctypes.addressof(ctypes.c_char.from_buffer(data)))


class Memory:
    """`read` and `write` ignore permissions; a kernel asks `allows` first.

    While there is a `journal`, each page of data is copied to it before it can change. A kernel
    tells the `watcher` of each buffer that it reads or writes for the guest.
    """

    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        self.reservations = [_reserve(start, end) for start, end in Ranges.of_pages(spans)]
        self.permissions = bytearray((1 << 32) // PAGE)
        self.journal: dict[int, tuple[memoryview, bytes]] | None = None
        self.watcher: Callable[[int, int, bool], None] = lambda _address, _size, _is_write: None

    def keep(self, start: int, end: int) -> None:
        assert self.journal is not None
        for page in range(page_down(start), end, PAGE):
            if page not in self.journal and self.permissions[page // PAGE] != READ | EXECUTE:
                self.journal[page] = self.view(page, PAGE), self.read(page, PAGE)

    def protect(self, start: int, end: int, permission: int) -> None:
        """Set whole pages. After taking rights away, flush the CPU's TLB."""
        first, last = start // PAGE, page_up(end) // PAGE
        self.permissions[first:last] = bytes([permission]) * (last - first)

    def allows(self, address: int, size: int, permission: int) -> bool:
        if 0 < size <= PAGE - address % PAGE and 0 <= address < 1 << 32:
            return bool(self.permissions[address // PAGE] & permission)
        pages = self.permissions[address // PAGE : page_up(address + size) // PAGE]
        return address + size <= 1 << 32 and all(page & permission for page in set(pages))

    def holding(self, address: int, size: int) -> Reservation:
        for reservation in self.reservations:
            if reservation.start <= address <= reservation.end - size:
                return reservation
        raise BadAddress(hex(address))

    def host_address(self, address: int, size: int) -> int:
        start, _, _, host = self.holding(address, size)
        return host + address - start

    def view(self, address: int, size: int) -> memoryview:
        start, _, data, _ = self.holding(address, size)
        return memoryview(data)[address - start : address - start + size]

    def read(self, address: int, size: int) -> bytes:
        start, _, data, _ = self.holding(address, size)
        return data[address - start : address - start + size]

    def write(self, address: int, content: bytes) -> None:
        start, _, data, _ = self.holding(address, len(content))
        if self.journal is not None:
            self.keep(address, address + len(content))
        data[address - start : address - start + len(content)] = content

    def word(self, address: int) -> int:
        start, _, data, _ = self.holding(address, 4)
        value: int = _WORD.unpack_from(data, address - start)[0]
        return value

    def set_word(self, address: int, value: int) -> None:
        self.write(address, (value & 0xFFFFFFFF).to_bytes(4, "little"))

    def string(self, address: int, limit: int = 256) -> bytes:
        """The bytes up to a NUL, the limit or the end of readable memory."""
        text = b""
        while len(text) < limit and b"\0" not in text and self.allows(address, 1, READ):
            size = PAGE - address % PAGE
            text += self.read(address, size)
            address += size
        return text[:limit].partition(b"\0")[0]

    def zero(self, start: int, end: int) -> None:
        if end <= start:
            return
        base, _, data, host = self.holding(start, end - start)
        for span in () if self.journal is None else self.used_pages(start, end):
            self.keep(*span)
        if end - start <= CLEAR_LIMIT:
            ctypes.memset(host + start - base, 0, end - start)
            return
        first, last = (
            -(-(start - base) // mmap.PAGESIZE) * mmap.PAGESIZE,
            (end - base) // mmap.PAGESIZE * mmap.PAGESIZE,
        )
        data.madvise(mmap.MADV_DONTNEED, first, last - first)
        self.zero(start, base + first)
        self.zero(base + last, end)

    def first_nonzero(self, start: int, end: int) -> int | None:
        for address in range(start, end, len(_ZEROS)):
            chunk = self.read(address, min(len(_ZEROS), end - address))
            if not _ZEROS.startswith(chunk):
                return address + len(chunk) - len(chunk.lstrip(b"\0"))
        return None

    def used_pages(self, start: int, end: int) -> Ranges:
        """The pages of a span that are not all zero."""
        used = []
        while (found := self.first_nonzero(start, end)) is not None:
            used.append((found, found + 1))
            start = page_up(found + 1)
        return Ranges.of_pages(used)
