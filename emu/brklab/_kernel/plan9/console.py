"""Standard input, output and error, passed through to the host."""

from typing import BinaryIO

from brklab._kernel.host import read_input
from brklab._kernel.plan9 import errors
from brklab._kernel.plan9.errors import Error
from brklab._kernel.plan9.files import File, Stat
from brklab._kernel.plan9.limits import OutputMeter
from brklab._kernel.plan9.pipes import ClosedPipe
from brklab._machine.cpu import Machine


class Console(File):
    seekable = False

    def __init__(
        self, machine: Machine, source: BinaryIO, sink: BinaryIO, meter: OutputMeter
    ) -> None:
        self._waiting = machine.waiting_on_host
        self._source, self._sink, self._meter = source, sink, meter

    def stat(self) -> Stat:
        return Stat("cons", 0, 0o660, device="c")

    def read(self, offset: int, size: int) -> bytes:
        try:
            with self._waiting():
                return read_input(self._source, size)
        except OSError:
            raise Error(errors.HUNG_UP) from None

    def write(self, offset: int, content: memoryview) -> None:
        self._meter.add_write(len(content))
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
    meter = OutputMeter()
    console = Console(machine, stdin, stdout, meter)
    return [console, console, Console(machine, stdin, stderr, meter)]
