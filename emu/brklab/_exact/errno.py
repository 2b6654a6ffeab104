"""Clearing errno before each call, and reading it afterwards."""

from msgspec.structs import replace

from brklab._allocator.call import Function
from brklab._checks.heap import HeapState
from brklab._checks.rules.errno import ENOMEM
from brklab._exact.observer import Attempt, Observer
from brklab._image.elf import thread_block_offset
from brklab._machine.memory import READ_WRITE
from brklab._process.caller import Caller
from brklab._process.errno import ERRNO_GETTERS, errno_variable
from brklab._process.own_sbrk import GUEST_REFUSED
from brklab._process.process import Process
from brklab._trace.events import Brk, Event

_BUDGET = 100_000


class ErrnoWatch(Observer):
    """An image that has no errno never sets it."""

    def __init__(self, caller: Caller) -> None:
        self._caller, self._process = caller, caller.process

    def _find(self) -> int | None:
        image, machine = self._process.image, self._process.machine
        alloc = self._process.allocator.functions.get("alloc")
        if alloc and alloc.name == "_malloc_r":
            return machine.scratch  # newlib keeps it first in the structure that it is passed
        if getter := image.function(*ERRNO_GETTERS):
            return self._caller.call(Function(getter.name, getter.address), {}, lambda: _BUDGET)
        linux = self._caller.traps.linux
        block = linux.thread_pointer + thread_block_offset(image) if linux else None
        return errno_variable(self._process, block)

    def begin(self, process: Process, heap: HeapState) -> None:
        address = self._find() or 0
        is_usable = address > 0 and process.memory.allows(address, 4, READ_WRITE)
        self._address = address if is_usable else 0
        process.listeners.append(self._answer_like_sbrk)

    def _set(self, value: int) -> None:
        self._value = value
        if self._address:
            self._process.memory.set_word(self._address, value)

    def _answer_like_sbrk(self, event: Event) -> None:
        """A heap may count on its sbrk to set errno, so brklab does when it refuses for one."""
        refused = isinstance(event, Brk) and event.error not in ("", GUEST_REFUSED)
        if refused and self._process.source.sbrk:
            self._set(ENOMEM)

    def before_call(self, attempt: Attempt) -> None:
        self._set(0)

    def after_call(self, attempt: Attempt) -> None:
        value = self._process.memory.word(self._address) if self._address else self._value
        attempt.call = replace(attempt.call, errno=value)
