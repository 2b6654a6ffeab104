"""Open files, and the one table of descriptors that all procs share."""

from collections import deque
from contextlib import suppress
from itertools import count

from brklab._kernel.plan9 import errors, limits
from brklab._kernel.plan9.errors import Error
from brklab._kernel.plan9.files import DIRECTORY, File, Mode


class Channel:
    """An open file with its position. Descriptors made by dup share one."""

    def __init__(self, file: File, path: str, mode: Mode) -> None:
        self.file, self.path, self.mode = file, path, mode
        self.is_directory = bool(file.stat().mode & DIRECTORY)
        self.position = self.references = 0
        self._records: deque[bytes] = deque()

    def read(self, offset: int | None, size: int) -> bytes:
        """None is the channel's own position."""
        if not self.mode.read:
            raise Error(errors.BAD_USE)
        at = self.position if offset is None else offset
        if self.is_directory:
            content = self._read_directory(at, size)
            self.position = at + len(content)
        else:
            content = self.file.read(at, size)
            self.position += len(content) if offset is None else 0
        return content

    def _read_directory(self, offset: int, size: int) -> bytes:
        """Whole records only, from a listing made when the start is read."""
        if offset == 0:
            self._records = deque(stat.record() for stat in self.file.listing())
        elif offset != self.position:
            raise Error("seek in directory")
        content = bytearray()
        while self._records and len(content) + len(self._records[0]) <= size:
            content += self._records.popleft()
        if self._records and not content:
            raise Error(errors.SHORT_BUFFER)
        return bytes(content)

    def write(self, offset: int | None, content: memoryview) -> None:
        if not self.mode.write:
            raise Error(errors.BAD_USE)
        self.file.write(self.position if offset is None else offset, content)
        self.position += len(content) if offset is None else 0

    def release(self) -> None:
        self.references -= 1
        if not self.references:
            if self.mode.remove_on_close:
                with suppress(Error):
                    self.file.remove()
            self.file.close()


class Descriptors:
    def __init__(self) -> None:
        self._channels: dict[int, Channel] = {}

    def __getitem__(self, number: int) -> Channel:
        if number not in self._channels:
            raise Error(errors.BAD_FD)
        return self._channels[number]

    def free_number(self) -> int:
        number = next(number for number in count() if number not in self._channels)
        if number >= limits.DESCRIPTORS:
            raise limits.LimitReached(limits.DESCRIPTORS, "open files")
        return number

    def put(self, number: int, channel: Channel) -> int:
        if number >= limits.DESCRIPTORS:
            raise Error(errors.BAD_FD)
        channel.references += 1
        if number in self._channels:
            self.close(number)
        self._channels[number] = channel
        return number

    def close(self, number: int) -> None:
        self[number].release()
        del self._channels[number]

    def close_all(self) -> None:
        for number in list(self._channels):
            self.close(number)
