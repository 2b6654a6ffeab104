"""The system calls on files. Each parameter is one word of the caller's stack."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from brklab._kernel.plan9 import errors
from brklab._kernel.plan9.descriptors import Channel, Descriptors
from brklab._kernel.plan9.errors import Error
from brklab._kernel.plan9.files import DIRECTORY, Change, File, Mode, checked_name, encode
from brklab._kernel.plan9.memory_files import Disk
from brklab._kernel.plan9.namespace import Namespace, absolute
from brklab._kernel.plan9.pipes import new_pipe
from brklab._kernel.plan9.procs import Procs
from brklab._kernel.plan9.scheduler import Scheduler
from brklab._kernel.plan9.user import UserMemory
from brklab._words import MIB, signed

_LARGEST_READ = MIB
_BYTES_PER_INSTRUCTION = 8
_NAME_IN_ERROR = 64
# Cleaning a name would hide that what comes before one of these is not a directory.
_USED_AS_DIRECTORY = re.compile(r"(?<=[^/])/+\.{0,2}(?=/|$)")


def _offset(low: int, high: int) -> int | None:
    """-1 stands for the channel's own position."""
    offset = signed(high) << 32 | low
    if offset < -1:
        raise Error(errors.NEGATIVE_OFFSET)
    return None if offset == -1 else offset


class FileCalls:
    def __init__(
        self,
        user: UserMemory,
        procs: Procs,
        scheduler: Scheduler,
        disk: Disk,
        namespace: Namespace,
        standard: Sequence[File],
    ) -> None:
        self._user, self._procs, self._scheduler = user, procs, scheduler
        self._disk, self._namespace = disk, namespace
        self.descriptors = Descriptors()
        for number, file in enumerate(standard):
            mode = Mode(read=number == 0, write=number > 0)
            self.descriptors.put(number, Channel(file, "/dev/cons", mode))

    @contextmanager
    def _path(self, address: int) -> Iterator[str]:
        """The absolute form of a name, which any error then quotes."""
        name = self._user.name(address)
        here = self._procs.current.directory
        try:
            for step in _USED_AS_DIRECTORY.finditer(name):
                self._refuse_plain_file(absolute(here, name[: step.start()]))
            yield absolute(here, name)
        except Error as error:
            if type(error) is not Error:
                raise
            shown = name if len(name) <= _NAME_IN_ERROR else "..." + name[-_NAME_IN_ERROR:]
            raise Error(f"'{shown}' {error}") from None

    def _refuse_plain_file(self, path: str) -> None:
        try:
            mode = self._namespace.find(path).stat().mode
        except Error:
            return
        if not mode & DIRECTORY:
            raise Error(errors.NOT_DIRECTORY)

    def open(self, name: int, bits: int) -> int:
        number, mode = self.descriptors.free_number(), Mode.of(bits)
        with self._path(name) as path:
            file = self._namespace.find(path).open(mode)
        return self.descriptors.put(number, Channel(file, path, mode))

    def create(self, name: int, bits: int, permissions: int) -> int:
        number, mode = self.descriptors.free_number(), Mode.of(bits)
        with self._path(name) as path:
            parent, last = posixpath.split(path)
            directory = self._namespace.find(parent)
            try:
                existing = directory.walk(last) if last else directory
            except Error as error:
                if str(error) != errors.MISSING:
                    raise
                file = directory.create(checked_name(last), permissions, mode)
            else:
                if mode.exclusive or permissions & DIRECTORY:
                    raise Error(errors.EXISTS)
                file = existing.open(mode._replace(truncate=True))
        return self.descriptors.put(number, Channel(file, path, mode))

    def close(self, number: int) -> int:
        self.descriptors.close(number)
        return 0

    def dup(self, old: int, new: int) -> int:
        channel = self.descriptors[old]
        number = self.descriptors.free_number() if signed(new) == -1 else new
        return self.descriptors.put(number, channel)

    def pipe(self, numbers: int) -> int:
        self._user.view(numbers, 8, writing=True)
        for index, end in enumerate(new_pipe(self._disk, self._scheduler.wake)):
            channel = Channel(end, f"#|/{end.stat().name}", Mode(read=True, write=True))
            number = self.descriptors.put(self.descriptors.free_number(), channel)
            self._user.set_words(numbers + 4 * index, number)
        return 0

    def pread(self, number: int, address: int, size: int, low: int, high: int) -> int:
        buffer = self._user.view(address, size, writing=True)
        content = self.descriptors[number].read(_offset(low, high), min(size, _LARGEST_READ))
        buffer[: len(content)] = content
        return self._moved(len(content))

    def pwrite(self, number: int, address: int, size: int, low: int, high: int) -> int:
        self.descriptors[number].write(_offset(low, high), self._user.view(address, size))
        return self._moved(size)

    def _moved(self, size: int) -> int:
        self._scheduler.charge(size // _BYTES_PER_INSTRUCTION)
        return size

    def seek(self, result: int, number: int, low: int, high: int, whence: int) -> int:
        channel, offset = self.descriptors[number], signed(high) << 32 | low
        if not channel.file.seekable:
            raise Error("seek on a stream")
        if whence > 2:
            raise Error(errors.BAD_ARGUMENT)
        if channel.is_directory and (offset or whence):
            raise Error(errors.IS_DIRECTORY)
        offset += (0, channel.position, channel.file.stat().length)[whence]
        if not 0 <= offset < 1 << 63:
            raise Error(errors.NEGATIVE_OFFSET)
        channel.position = offset
        self._user.set_words(result, offset, offset >> 32)
        return 0

    def _put_stat(self, file: File, address: int, size: int) -> int:
        """A buffer that is too small gets just the size, so that the caller can try again."""
        if size < 2:
            raise Error(errors.SHORT_BUFFER)
        record = file.stat().record()
        content = record if len(record) <= size else record[:2]
        self._user.write(address, content)
        return len(content)

    def stat(self, name: int, address: int, size: int) -> int:
        with self._path(name) as path:
            return self._put_stat(self._namespace.find(path), address, size)

    def fstat(self, number: int, address: int, size: int) -> int:
        return self._put_stat(self.descriptors[number].file, address, size)

    def _change(self, file: File, address: int, size: int) -> int:
        file.change(Change.parse(bytes(self._user.view(address, size)[: 1 << 16])))
        return size

    def wstat(self, name: int, address: int, size: int) -> int:
        with self._path(name) as path:
            return self._change(self._namespace.find(path), address, size)

    def fwstat(self, number: int, address: int, size: int) -> int:
        return self._change(self.descriptors[number].file, address, size)

    def remove(self, name: int) -> int:
        with self._path(name) as path:
            self._namespace.find(path).remove()
        return 0

    def chdir(self, name: int) -> int:
        with self._path(name) as path:
            self._namespace.find(path)
            self._refuse_plain_file(path)
        self._procs.current.directory = path
        return 0

    def fd2path(self, number: int, address: int, size: int) -> int:
        self._user.set_string(address, size, encode(self.descriptors[number].path))
        return 0
