"""Pipes. Each end reads what the other wrote, and a read never joins two writes."""

from collections import deque
from collections.abc import Callable, Hashable

from brklab._kernel.plan9 import errors
from brklab._kernel.plan9.errors import Blocked, Error
from brklab._kernel.plan9.files import File, Stat
from brklab._kernel.plan9.memory_files import Disk

_CAPACITY = 256 << 10
_OVERHEAD = 64
"""What a write takes besides its bytes, so that empty ones fill a pipe too."""


class ClosedPipe(Error):
    """Plan 9 also posts a note for this."""

    def __init__(self) -> None:
        super().__init__(errors.HUNG_UP)


class PipeEnd(File):
    """Its readers, and the other end's writers, wait on the end itself."""

    seekable = False

    def __init__(self, disk: Disk, name: str, wake: Callable[[Hashable], None]) -> None:
        self._meter, self._wake = disk.storage.bytes, wake
        self._stat = Stat(name, next(disk.identities), 0o600, device="|")
        self._unread: deque[memoryview] = deque()
        self._held = 0
        self.other: PipeEnd | None = None

    def stat(self) -> Stat:
        return self._stat._replace(length=sum(map(len, self._unread)))

    def _hold(self, amount: int) -> None:
        self._meter.add(amount)
        self._held += amount
        self._wake(self)

    def read(self, offset: int, size: int) -> bytes:
        if not self._unread:
            if self.other:
                raise Blocked(self)
            return b""
        first = self._unread.popleft()
        if len(first) > size:
            self._unread.appendleft(first[size:])
            self._hold(-size)
        else:
            self._hold(-len(first) - _OVERHEAD)
        return bytes(first[:size])

    def write(self, offset: int, content: memoryview) -> None:
        if not (other := self.other):
            raise ClosedPipe
        if other._held >= _CAPACITY:
            raise Blocked(other)
        other._hold(len(content) + _OVERHEAD)
        other._unread.append(memoryview(bytes(content)))

    def close(self) -> None:
        self._unread.clear()
        self._hold(-self._held)
        if other := self.other:
            self.other = other.other = None
            self._wake(other)


def new_pipe(disk: Disk, wake: Callable[[Hashable], None]) -> tuple[PipeEnd, PipeEnd]:
    first, second = PipeEnd(disk, "data", wake), PipeEnd(disk, "data1", wake)
    first.other, second.other = second, first
    return first, second
