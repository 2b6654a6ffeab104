"""Running a whole Linux or bare-metal program.

Linux starts at the entry point. Firmware's start-up code waits for clocks that are not there, so
brklab stands in for it, and calls `main`.
"""

import struct
from contextlib import suppress

from brklab._allocator.call import Function
from brklab._errors import BrklabError
from brklab._kernel.host import read_input
from brklab._kernel.plan9.limits import LimitReached, OutputMeter
from brklab._kernel.semihosting import NEWLIB_SEMIHOSTING
from brklab._kernel.timer import Runner
from brklab._loader.loading import constructors, thread_set_up
from brklab._machine.convention import C
from brklab._machine.cpu import Machine, Stop
from brklab._process.faults import stop_fault
from brklab._process.process import Process
from brklab._process.traps import Traps
from brklab._program.launch import KILLED, Launch, ProgramEnd

_ARGUMENT_LIMIT = 32 << 10


def execute(process: Process, launch: Launch, budget: int, runner: Runner) -> ProgramEnd:
    traps, image = Traps(process), process.image
    _connect_console(process.machine, traps, launch)
    # A path would put the length of a temporary folder's name into the trace.
    arguments = image.name.rpartition("/")[2], *launch.arguments
    try:
        if traps.linux:
            traps.linux.start(image, process.layout.stack_top, arguments, launch.environment)
            stop = runner(image.entry, budget)
        else:
            stop = _run_firmware(process, traps, arguments, budget, runner)
    except LimitReached as limit:
        return ProgramEnd(f"{KILLED}: {limit}")
    if traps.status is None:
        fault = traps.fault or stop_fault(process, stop, budget)
        return ProgramEnd(fault=fault, has_spent_budget=fault.check == "hang")
    return ProgramEnd(traps.status)


def _connect_console(machine: Machine, traps: Traps, launch: Launch) -> None:
    meter = OutputMeter()

    def write(descriptor: int, data: bytes) -> None:
        meter.add_write(len(data))
        sink = launch.stderr if descriptor == 2 else launch.stdout
        # A reader that has gone away is not the guest's fault.
        with suppress(OSError), machine.waiting_on_host():
            sink.write(data)
            sink.flush()

    def read(size: int) -> bytes:
        with suppress(OSError), machine.waiting_on_host():
            return read_input(launch.stdin, size)
        return b""

    traps.write, traps.read = write, read


def _run_firmware(
    process: Process, traps: Traps, arguments: tuple[str, ...], budget: int, runner: Runner
) -> Stop:
    image, machine = process.image, process.machine
    if (main := image.function("main")) is None:
        lacks = "has no main" if image.symbol_table else "is stripped"
        raise BrklabError(f"{image.name} {lacks}; brklab runs firmware by calling its main")
    vector = _place_arguments(process, arguments)
    calls = thread_set_up(image)
    if console := image.function(NEWLIB_SEMIHOSTING):
        calls.append(Function(console.name, console.address))
    calls += constructors(image)

    def run(address: int, *values: int) -> Stop:
        C.prepare_call(machine, values, vector)
        return runner(address, budget // (1 if address == main.address else 10))

    for function in calls:
        constants = [value for value in function.arguments if isinstance(value, int)]
        if (stop := run(function.address, *constants)).reason != "returned":
            return stop
    if (stop := run(main.address, len(arguments), vector)).reason != "returned":
        return stop
    status = machine.result
    # Whichever of the two is linked in writes out what stdio still holds.
    if finish := image.function("exit", "fflush"):
        stop = run(finish.address, status if finish.name == "exit" else 0)
    if stop.reason == "returned":
        traps.exit(status)
    return stop


def _place_arguments(process: Process, arguments: tuple[str, ...]) -> int:
    """Put argv at the top of the stack, and give its address."""
    address, pointers = process.layout.stack_top, []
    for argument in arguments:
        text = argument.encode(errors="surrogateescape") + b"\0"
        address -= len(text)
        if process.layout.stack_top - address > _ARGUMENT_LIMIT:
            raise BrklabError(f"the arguments pass the limit of {_ARGUMENT_LIMIT >> 10} KiB")
        process.memory.write(address, text)
        pointers.append(address)
    address = (address - 4 * len(pointers) - 4) & -16
    process.memory.write(address, struct.pack(f"<{len(pointers) + 1}I", *pointers, 0))
    return address
