"""The traps of a guest with one thread and no files: memory, the console and exit."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from brklab._kernel.host import (
    PLAN9_BRK,
    PLAN9_EXITS,
    PLAN9_OPEN,
    PLAN9_PWRITE,
    TRANSFER_LIMIT,
    fetch,
    store,
)
from brklab._kernel.linux import Linux
from brklab._kernel.mappings import Region
from brklab._kernel.segment import Move
from brklab._kernel.semihosting import NEWLIB_SEMIHOSTING, Semihosting
from brklab._machine.convention import C
from brklab._process.faults import trap_fault, watch_aborts
from brklab._process.go_arena import watch_deaths
from brklab._process.own_sbrk import SbrkWatch
from brklab._process.process import Process
from brklab._trace.events import Fault
from brklab._words import WORD_MAX

_SOME_DESCRIPTOR = 3
THROW = "__cxa_allocate_exception"
"""What C++ calls first, to throw."""


class _State(NamedTuple):
    break_cap: int
    regions: tuple[Region, ...]
    mappings_end: int
    thread_pointer: int


class Traps:
    """The small kernel of a process. After a run that was stopped, `fault` or `status` says why.

    With `empty_files`, as Go's start-up needs, every Plan 9 file opens and has nothing in it.
    While it `has_company`, a thread that asks to wait is stopped, so that the other can run.
    """

    def __init__(self, process: Process) -> None:
        self._process, machine, image = process, process.machine, process.image
        self.fault: Fault | None = None
        self.status: str | None = None
        self.write: Callable[[int, bytes], None] = lambda _fd, _data: None
        self.read: Callable[[int], bytes] = lambda _size: b""
        self.linux: Linux | None = None
        self.empty_files = self.threw = self.has_company = False
        self._semihosting = Semihosting(machine, self)
        if image.system == "linux":
            self.linux = Linux(
                machine, self, process.heap.mappings, self._linux_brk, self._no_mapping
            )
        elif image.system == "bare" and not image.function(NEWLIB_SEMIHOSTING):
            # On a board, these drive a serial port or spin for ever.
            stand_ins = {"_read": self._get, "_write": self._put, "_exit": self._halt}
            for name, stand_in in stand_ins.items():
                if symbol := image.function(name):
                    machine.on_entry(symbol.address, stand_in)
        machine.on_trap(self._trap)
        # The newer instruction for semihosting is undefined on the older cores.
        machine.on_invalid(partial(self._semihosting.serve, image.target.traps.breakpoint))
        watch_aborts(process, self.die)
        if process.allocator.go:
            watch_deaths(process, self.die, lambda: True)

    def reset(self) -> None:
        self.fault = self.status = None
        self.threw = False

    def stop_at_throws(self) -> None:
        """Where brklab makes the calls, nobody could catch an exception, so none is unwound."""

        def throw() -> None:
            self.threw, process = True, self._process
            self.die(
                Fault(process.step, "abort", "it threw an exception", process.stacks.callers())
            )

        if symbol := self._process.image.function(THROW):
            self._process.machine.on_code(symbol.address, throw)

    def save(self) -> object:
        """The kernel's state outside guest memory. Any `Traps` of this guest can take it."""
        mappings, pointer = (
            self._process.heap.mappings,
            self.linux.thread_pointer if self.linux else 0,
        )
        return _State(self._process.segment.cap, mappings.regions, mappings.end, pointer)

    def restore(self, state: object) -> None:
        """Go back to a saved state. The contents of its mappings must be put back afterwards."""
        assert isinstance(state, _State)
        if self.linux:
            process = self._process
            process.segment.cap, process.heap.mappings.end = state.break_cap, state.mappings_end
            process.heap.mappings.restore(state.regions)
            if self.linux.thread_pointer != state.thread_pointer:
                self.linux.set_thread_pointer(state.thread_pointer)

    def exit(self, status: int) -> None:
        self._end(str(status & 0xFF or ""))

    def wait(self) -> None:
        if self.has_company:
            self._process.machine.stop()

    def abort(self, message: str) -> None:
        self.die(Fault(self._process.step, "abort", message, self._process.stacks.of_trap()))

    def _end(self, status: str) -> None:
        self.status = status
        self._process.machine.stop()

    def die(self, fault: Fault) -> None:
        self.fault = self.fault or fault
        self._process.machine.stop()

    def _trap(self, number: int) -> None:
        process, numbers = self._process, self._process.image.target.traps
        process.requests += 1
        if process.image.system == "plan9" and number == numbers.plan9:
            process.machine.set_result(self._plan9(process.machine.result))
        elif self.linux and number == numbers.linux:
            self.linux.serve()
        elif not self._semihosting.serve(number):
            self.die(trap_fault(process, number))

    def _plan9(self, call: int) -> int:
        process, machine = self._process, self._process.machine
        sp = machine.sp

        def argument(index: int) -> int:
            return machine.peek(sp + 4 + 4 * index) or 0

        if call == PLAN9_BRK:
            return process.plan9_brk(argument(0)).result
        if call == PLAN9_PWRITE:
            return self._write_from(*map(argument, range(3)))
        if call == PLAN9_EXITS:
            self._end(process.memory.string(argument(0)).decode(errors="replace"))
        if self.empty_files:
            return _SOME_DESCRIPTOR if call == PLAN9_OPEN else 0
        return -1

    def _write_from(self, descriptor: int, address: int, size: int) -> int:
        if (data := fetch(self._process.memory, address, size)) is None:
            return -1
        self.write(descriptor, data)
        return len(data)

    def _get(self) -> None:
        machine = self._process.machine
        descriptor, address, size = map(partial(C.argument, machine), range(3))
        data = self.read(min(size, TRANSFER_LIMIT)) if descriptor == 0 else b""
        C.return_now(machine, len(data) if store(machine.memory, address, data) else -1)

    def _halt(self) -> None:
        self.exit(C.argument(self._process.machine, 0))

    def _put(self) -> None:
        machine = self._process.machine
        C.return_now(machine, self._write_from(*map(partial(C.argument, machine), range(3))))

    def _linux_brk(self, address: int) -> int:
        process = self._process
        move = process.segment.linux_brk(address)
        if address:
            process.record(move, process.stacks.of_trap())
        return move.result

    def _no_mapping(self, size: int) -> None:
        """The rules excuse a failed allocation by a refused `Brk`, so that is how this is told."""
        process, top = self._process, self._process.segment.top
        error = f"no room to mmap {size:,} bytes"
        process.record(Move(top, top, top, -1, error), process.stacks.of_trap())


def replace_functions(process: Process) -> SbrkWatch | None:
    """Answer for the guest's sbrk, or watch it if it runs its own; and for the adapter's stubs."""
    source, machine = process.source, process.machine
    watch = SbrkWatch(process) if source.watched_sbrk else None
    if (sbrk := source.model_sbrk) and not watch:
        index, answer = sbrk.arguments.index("size"), process.answer_sbrk
        mask = sbrk.typed[index][1].mask
        narrowed = answer if mask == WORD_MAX else lambda word: answer(word & mask)
        machine.stand_in(sbrk.address, sbrk.slots(machine)[index], narrowed)
    for address, value in process.allocator.plain_stubs:
        machine.on_entry(address, partial(C.return_now, machine, value))
    return watch
