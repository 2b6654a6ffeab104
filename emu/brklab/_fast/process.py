"""A process whose break lives in the driver's control block."""

import ctypes
from functools import partial

import numpy as np

from brklab._allocator.model import Lock, LockFunction
from brklab._fast import driver
from brklab._fast.batch import LONGEST_CASE
from brklab._fast.driver import Column, Control, Flag
from brklab._fast.patches import Patches
from brklab._image.model import Image
from brklab._kernel.segment import IN_USE, Move
from brklab._loader.guest import Guest
from brklab._machine.batch import BatchMachine
from brklab._machine.convention import C
from brklab._machine.counter import InstructionCounter
from brklab._machine.memory import EXECUTE, READ, READ_WRITE
from brklab._process.heap_memory import HeapMemory
from brklab._process.process import Process
from brklab._trace.events import Stack
from brklab._words import PAGE, WORD_MAX, page_down, page_up

# Anything longer than a bare system call may do work of its own, and is left to run.
_PLAIN_STUB_SIZE = 32
_LOCK_STUBS = {"lock": (~0, 2), "unlock": (~0, -2), "lock_mask": (~1, 1), "unlock_mask": (~1, 0)}
"""The bits of `Control.LOCKS_HELD` that each keeps, and what it then adds."""


class _UnguardedHeap(HeapMemory):
    """A heap whose pages stay accessible when the break falls, and are only cleared."""

    def map_up_to(self, end: int) -> None:
        if not self.always_there:
            self._machine.memory.zero(end, self.mapped_end)
            self.mapped_end = end


class BatchProcess(Process):
    """A guest with the driver beside it. If `guarded`, the break moves by real traps, and pages
    above it fault.

    Otherwise the driver's stubs answer for brk and sbrk, and the whole heap stays accessible: to
    take pages away and give them back would cost a call into Python for each page of each case.
    """

    machine_type = BatchMachine
    machine: BatchMachine

    def __init__(self, guest: Guest, driver_image: Image, reach: int, *, guarded: bool) -> None:
        self._guarded, self.driver, self._counts = guarded, driver_image, bool(guest.bound)
        tool = guest.image.target.memory.tool
        span = tool + driver.CODE, tool + driver.END
        self.heap_type = HeapMemory if guarded else _UnguardedHeap
        super().__init__(guest, reach, [span])
        memory = self.memory
        for load in driver_image.loads:
            if load.address >= span[0]:
                memory.write(load.address, load.data)
        memory.protect(span[0], tool + driver.CONTROL, READ | EXECUTE)
        memory.protect(tool + driver.CONTROL, span[1], READ_WRITE)
        if not guarded:
            memory.protect(page_up(guest.layout.start), self.heap.span[1], READ_WRITE)
        if shift := driver.mirror_shift(guest, reach):
            start, end = page_up(guest.layout.start), self.heap.span[1]
            mirror = range(page_down(guest.layout.start) + shift, end + shift)
            self.machine.mirror_heap(range(start, end), mirror, shift)
        self.control = memory.view(tool + driver.CONTROL, PAGE).cast("I")
        columns = memory.view(tool + driver.COLUMNS, driver.END - driver.COLUMNS)
        self.columns = np.frombuffer(columns, np.uint32).reshape(len(Column), LONGEST_CASE)
        self._words, self.trapped = columns.cast("I"), ctypes.c_bool()
        # Only the exact engine says where things happened.
        self.stacks.on = False
        self.machine.on_trap(lambda _number: self._take_break())
        self.patches = Patches(self)
        self._replace_functions()
        if guest.bound:
            word = memory.view(tool + driver.CONTROL + 4 * Control.COUNTED, 4)
            self._counter = InstructionCounter(self.machine, self.code_spans(), word)

    def _replace_functions(self) -> None:
        """A jump into the driver where there is room for one; otherwise a far slower hook."""
        allocator, machine = self.allocator, self.machine
        brk, sbrk = self.image.function("brk_"), self.source.model_sbrk
        if brk and brk.size <= _PLAIN_STUB_SIZE and not self._guarded:
            self._redirect(brk.address, "stub_brk")
        if allocator.go and (brk := self.image.function("runtime.brk_")) and not self._guarded:
            self._redirect(brk.address, "stub_go_brk")
        if sbrk:
            plain = sbrk.arguments == ("size",) and not self._guarded
            if not (plain and self._redirect(sbrk.address, "stub_sbrk")):
                machine.on_code(sbrk.address, self.model_sbrk)
        for address, value in allocator.plain_stubs:
            self._answer(address, value)
        checks_locks = "stub_lock" in self.driver.symbols
        for lock in allocator.locks:
            for function in lock.functions:
                if checks_locks:
                    self._follow(lock, function)
                elif function.code == "replaced":
                    self._answer(function.address, function.result)

    def _answer(self, address: int, value: int) -> None:
        if not (value in (0, 1) and self._redirect(address, f"stub_{value}")):
            self.machine.on_code(address, partial(C.return_now, self.machine, value))

    def _follow(self, lock: Lock, function: LockFunction) -> None:
        """A hook does what the driver's stub would, for calls that cannot be sent there."""
        use = "unlock" if function.use == "unlock" else "lock"
        use += "_mask" * (lock.kind == "mask")
        must_run = function.code == "work" or (function.code == "idle" and self._counts)
        if not (must_run or function.result):
            stub = self.driver.symbols[f"stub_{use}"].address
            if self.patches.redirect(function.address, stub):
                return
            self.patches.redirect_callers(function.address, stub)
        control, held, (keep, add) = self.control, int(Control.LOCKS_HELD), _LOCK_STUBS[use]

        def count() -> None:
            control[held] = (control[held] & keep) + add & WORD_MAX

        self.machine.on_busy_block(function.address, count)
        if function.code == "replaced":
            self._answer(function.address, function.result)

    def _redirect(self, function: int, stub: str) -> bool:
        return self.patches.redirect(function, self.driver.symbols[stub].address)

    def _take_break(self) -> None:
        """Before the kernel acts, bring it up to date with what the stubs have done."""
        self.trapped.value = True
        self.segment.top = self.control[Control.TOP]
        self.segment.refuse_next = not self.control[Control.GROWABLE]
        if not self._guarded:
            self.heap.mapped_end = page_up(self.segment.top)
        elif self.heap.mapped_end != page_up(self.segment.top):
            self.heap.map_up_to(page_up(self.segment.top))

    def model_sbrk(self) -> None:
        self._take_break()
        super().model_sbrk()

    def record(self, move: Move, stack: Stack) -> Move:
        control = self.control
        control[Control.TOP] = move.new
        control[Control.GROWABLE] = 0 if self.segment.refuse_next else self.segment.highest
        control[Control.HIGH_WATER] = max(control[Control.HIGH_WATER], move.old)
        row = control[Control.INDEX] % LONGEST_CASE
        flags = (
            Flag.REFUSED.value * bool(move.error)
            | Flag.SHRINK_REFUSED.value * (move.error == IN_USE)
            | Flag.ODD_REQUEST.value * bool(move.request % PAGE)
        )
        if move.new < move.old:
            flags |= Flag.FELL.value
            self._words[Column.FELL_TO * LONGEST_CASE + row] = move.new
        self._words[Column.FLAGS * LONGEST_CASE + row] |= flags
        return move
