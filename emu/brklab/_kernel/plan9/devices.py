"""The kernel's own files: /dev and /proc."""

import struct
from functools import partial
from random import Random

from brklab._kernel.plan9.clock import SECOND, Clock
from brklab._kernel.plan9.errors import Error
from brklab._kernel.plan9.files import USER, File
from brklab._kernel.plan9.notes import Notes
from brklab._kernel.plan9.procs import FIRST_PID, Proc, Procs
from brklab._kernel.plan9.synthetic import Device, Listed, text_reader
from brklab._kernel.plan9.user import ERROR_SIZE
from brklab._words import PAGE


def _nothing(_offset: int, _size: int) -> bytes:
    return b""


def _numbers(*numbers: int) -> str:
    return "".join(f"{number:11} " for number in numbers)


def _bintime(clock: Clock, _offset: int, size: int) -> bytes:
    return struct.pack(">3Q", clock.now % 2**64, (clock.now - clock.start) % 2**64, SECOND)[:size]


def dev_directory(console: File, clock: Clock, procs: Procs, cpus: int, seed: int) -> File:
    random = Random(str(seed))
    processors = "".join(_numbers(number, *[0] * 9) + "\n" for number in range(cpus))
    files = [
        Device("bintime", partial(_bintime, clock)),
        console,
        Device("null", _nothing, lambda _content: None),
        Device("pid", text_reader(lambda: _numbers(procs.current.pid))),
        Device("ppid", text_reader(lambda: _numbers(FIRST_PID - 1))),
        Device("random", lambda _offset, size: random.randbytes(size)),
        Device("swap", text_reader(lambda: f"{PAGE} pagesize\n")),
        Device("sysname", text_reader(lambda: "brklab")),
        Device("sysstat", text_reader(lambda: processors)),
        Device("user", text_reader(lambda: USER)),
        Device("zero", lambda _offset, size: bytes(size)),
    ]
    return Listed("dev", lambda: files)


def proc_directory(procs: Procs, notes: Notes, program: bytes) -> File:
    def post(proc: Proc, content: memoryview) -> None:
        if proc.pid not in procs.living:
            raise Error("process exited")
        if len(content) >= ERROR_SIZE - 1:
            raise Error("i/o count too large")
        if not notes.post(proc, bytes(content)):
            raise Error("note not posted")

    text = Device("text", lambda offset, size: program[offset : offset + size])

    def directory(proc: Proc) -> File:
        return Listed(str(proc.pid), lambda: [Device("note", _nothing, partial(post, proc)), text])

    return Listed("proc", lambda: map(directory, procs.living.values()))
