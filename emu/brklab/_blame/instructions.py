"""Making a case's calls again on a fresh machine, and one of them an instruction at a time."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from brklab._checks.heap import HeapState
from brklab._exact.observer import Attempt, Observer
from brklab._exact.replay import Replayer
from brklab._image.operands import Operands, operands
from brklab._loader.guest import Guest
from brklab._process.process import Process
from brklab._trace.case import Case
from brklab._trace.events import Call, Stack
from brklab._words import WORD_MAX

GO_CLEAR = "runtime.memclrNoHeapPointers"
WRAPS = "this wraps past 2^32"
LAST_TEST = "the last test that the call made"
_INSTRUCTION_LIMIT = 3000
_NEAR = 1 << 16


class Blame(NamedTuple):
    """A better place for a finding. `related` are other places, each with a caption.

    A line that ran in another call than the failing one has that call's `step`.
    """

    stack: Stack
    label: str
    related: tuple[tuple[str, Stack], ...] = ()
    is_guess: bool = False
    step: int | None = None


class Executed(NamedTuple):
    """One instruction, with the values of its registers. It is part of `function`'s code.

    It is `guarded` if a lock was held, or interrupts were masked, as it began.
    """

    operands: Operands
    inputs: list[int]
    outputs: list[int]
    stack: Stack
    function: str
    guarded: bool = False

    @property
    def compares(self) -> bool:
        return self.operands.compares

    def wraps(self, call: Call) -> bool:
        """Whether it is a sum or a product of the call's size that passes 2^32."""
        mnemonic = self.operands.mnemonic
        if call.wanted > WORD_MAX:
            factor = call.size in self.inputs or call.count in self.inputs
            return factor and mnemonic.startswith(("mul", "imul", "umull", "mla"))
        if not mnemonic.startswith(("add", "lea", "inc")) or not self.outputs:
            return False
        result, near = self.outputs[0], max(_NEAR, call.alignment * (call.op == "reserve_aligned"))
        # One addend may come from memory, where it shows only as a difference.
        hidden = [(result - value) & WORD_MAX for value in self.inputs] if mnemonic == "add" else []
        sizes = [value for value in self.inputs if abs(value - call.wanted) < near]
        return any(result < size - near for size in sizes) or (
            call.wanted in hidden and result < call.wanted
        )


class Access(NamedTuple):
    """A load, or a store of `value`, in call `step`. It `clears` if it is one of Go's memclr."""

    step: int
    address: int
    value: int | None
    stack: Stack
    clears: bool


class Tracer(Observer):
    """The first instructions of call `step`, and every call's accesses to some `words`.

    Of Go, only the arena's own code is traced. A function that it calls appears as one
    instruction, on the line that called it.
    """

    def __init__(self, step: int, words: Sequence[int] = ()) -> None:
        self.step, self._words = step, words
        self.calls: list[Call] = []
        self.executed: list[Executed] = []
        self.accesses: list[Access] = []
        self._unfinished: Executed | None = None
        self._hooks: list[int] = []

    def follow(self, guest: Guest, case: Case, *others: Observer) -> None:
        Replayer(guest).replay(case, [self, *others], watch=False, calls=self.step)

    @property
    def call(self) -> Call:
        return self.calls[self.step - 1]

    @property
    def is_whole(self) -> bool:
        return len(self.executed) < _INSTRUCTION_LIMIT

    def begin(self, process: Process, heap: HeapState) -> None:
        self._process, machine = process, process.machine
        clear = process.image.function(GO_CLEAR)
        self._clearing = range(clear.address, clear.address + clear.size) if clear else range(0)
        for address in self._words:
            machine.on_access("read", address, address + 4, partial(self._access, False))
            machine.on_access("write", address, address + 4, partial(self._access, True))
        if self._words:
            machine.flush_code()
            machine.flush_tlb()

    def before_call(self, attempt: Attempt) -> None:
        if attempt.call.step == self.step:
            machine, skipped, self._locks = self._process.machine, self._clearing, attempt.locks
            # Even to ignore each instruction of a clear would take too long.
            spans = [(0, skipped.start + 1), (skipped.stop, 1 << 32)] if skipped else [(0, 1 << 32)]
            self._hooks = [machine.on_instructions(self._before_instruction, *s) for s in spans]
            machine.flush_code()

    def after_call(self, attempt: Attempt) -> None:
        """What is asked of the allocator afterwards, such as its self-check, is not the call."""
        self._process.machine.remove_hooks(self._hooks)

    def before_verdict(self, attempt: Attempt) -> None:
        self.calls.append(attempt.call)

    def _access(self, stores: bool, address: int, _size: int, value: int) -> None:
        process = self._process
        stored, clears = value & WORD_MAX if stores else None, process.machine.pc in self._clearing
        stack = process.stacks.of_access()
        self.accesses.append(Access(process.step, address, stored, stack, clears))

    def _before_instruction(self, pc: int) -> None:
        process, machine, executed = self._process, self._process.machine, self.executed
        previous, self._unfinished = self._unfinished, None
        if previous:
            previous.outputs.extend(map(machine.register, previous.operands.writes))
        site, arena = process.image.sites(pc)[-1], process.allocator.go
        if arena and site.file not in arena.files:
            if previous and not site.offset:
                executed.append(
                    Executed(Operands(), [], [], process.stacks.of_access(), site.function)
                )
            return
        copies = "memcpy" in site.function or "memmove" in site.function
        now = Operands("copy") if copies else operands(process.image, pc, thumb=machine.in_thumb)
        inputs = list(map(machine.register, now.reads))
        stack, guarded = process.stacks.of_access(), self._locks.is_guarded
        self._unfinished = Executed(now, inputs, [], stack, site.function, guarded)
        executed.append(self._unfinished)
        if not self.is_whole:
            machine.remove_hooks(self._hooks)
