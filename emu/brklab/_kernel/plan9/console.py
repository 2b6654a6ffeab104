"""Standard input, output and error, passed through to the host."""

from typing import BinaryIO

from brklab._kernel.plan9 import errors, limits
from brklab._kernel.plan9.errors import Error
from brklab._kernel.plan9.files import File, Stat
from brklab._kernel.plan9.limits import Meter
from brklab._kernel.plan9.pipes import ClosedPipe
from brklab._machine.cpu import Machine


class Console(File):
    seekable = False

    def __init__(
        self,
        machine: Machine,
        source: BinaryIO,
        sink: BinaryIO,
        meters: tuple[Meter, Meter],
    ) -> None:
        self._waiting = machine.waiting_on_host
        self._source, self._sink = source, sink
        self._writes, self._bytes = meters

    def stat(self) -> Stat:
        return Stat("cons", 0, 0o660, device="c")

    def read(self, offset: int, size: int) -> bytes:
        """A line at a time from a pipe or terminal, so that the host's timing changes nothing."""
        try:
            read = self._source.read if self._source.seekable() else self._source.readline
            with self._waiting():
                return read(size)
        except OSError:
            raise Error(errors.HUNG_UP) from None

    def write(self, offset: int, content: memoryview) -> None:
        self._writes.add(1)
        self._bytes.add(len(content))
        try:
            with self._waiting():
                self._sink.write(content)
                self._sink.flush()
        except BrokenPipeError:
            raise ClosedPipe from None
        except OSError as error:
            raise Error(str(error.strerror).lower()) from None


def standard_files(
    machine: Machine, stdin: BinaryIO, stdout: BinaryIO, stderr: BinaryIO
) -> list[File]:
    meters = (
        Meter(limits.OUTPUT_WRITES, "writes to standard output and error"),
        Meter(limits.OUTPUT_BYTES, "output"),
    )
    console = Console(machine, stdin, stdout, meters)
    return [console, console, Console(machine, stdin, stderr, meters)]
