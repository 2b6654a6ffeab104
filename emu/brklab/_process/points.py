"""The points at which a call can be interrupted, and at which that could matter.

Another caller sees only a call's accesses to shared memory, and its requests for locks and for
memory. All instructions between two of those are alike to it, so one of them stands for the rest.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from brklab._machine.memory import WRITE
from brklab._process.caller import Caller
from brklab._process.locks import LockName
from brklab._process.process import Process
from brklab._process.stacks import is_library

INSTRUCTION_LIMIT = 30_000
_FIRST_VISITS = 3
"""An instruction in a loop is a point so many times, and again the last time."""
_STANDS_FOR_ATOMIC = re.compile(r"(plain)?__(atomic|sync|kernel_cmpxchg|cxa_guard)|pthread_once")


class Point(NamedTuple):
    """Just before the instruction at `pc` runs for the `visit`th time, with some locks `held`.

    If it `accesses` memory, the CPU can be stopped there even inside an IT block.
    """

    pc: int
    visit: int = 1
    accesses: bool = False
    held: frozenset[LockName] = frozenset()


class Course(NamedTuple):
    """What one call did alone, in its first `instructions`.

    The first of its `points` is its entry. If it takes a lock before it does anything else that
    another caller could see, that is its `first_lock`.
    """

    points: list[Point]
    instructions: int
    first_lock: LockName | None


def indivisible_code(process: Process) -> Callable[[int], bool]:
    """A test for code that stands for one atomic act, or that is not the allocator's to get right.

    That is the helpers of the compiler, the kernel and Go's runtime, and what brklab models.
    """
    image, allocator = process.image, process.allocator
    modelled = [each.address for lock in allocator.locks for each in lock.functions]
    modelled += [address for address, _ in allocator.stubs]
    modelled += [process.source.sbrk.address] if process.source.sbrk else []
    entries = set(map(image.target.instruction, modelled))

    @cache
    def is_indivisible(pc: int) -> bool:
        site = image.sites(pc)[-1]
        if not image.read(pc, 1) or pc - site.offset in entries:
            return True
        if allocator.go:
            return site.file not in allocator.go.files
        return is_library(site.function) or bool(_STANDS_FOR_ATOMIC.match(site.function))

    return lambda pc: process.in_own_sbrk or is_indivisible(pc)


def is_shared(process: Process, address: int) -> bool:
    """Each caller has a stack of its own, and nobody can change what is read-only."""
    if process.layout.stack_bottom <= address < process.layout.stack_top:
        return False
    return bool(process.memory.permissions[address >> 12] & WRITE)


class PointFinder:
    """While it is `watching`, each call that is made between `begin` and `course` is followed."""

    def __init__(self, caller: Caller) -> None:
        self._process, self._locks = caller.process, caller.locks
        self._is_indivisible = indivisible_code(caller.process)
        self._hooks: list[int] = []
        self._left = 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._process.machine.remove_hooks(self._hooks)
            self._locks.uses = None

    def begin(self, address: int) -> None:
        """For a call of the function at this address."""
        machine = self._process.machine
        if not self._hooks:
            self._hooks += [
                machine.on_instructions(self._instruction, 0, 1 << 32),
                machine.on_access("read", 0, 1 << 32, self._access),
                machine.on_access("write", 0, 1 << 32, self._access),
            ]
            if not machine.expects_hooks:
                machine.flush_code()
            machine.flush_tlb()
        self._points = [Point(machine.target.instruction(address))]
        self._visits, self._pc, self._left = Counter[int](), 0, INSTRUCTION_LIMIT
        self._latest: Point | None = None
        self._first_lock: LockName | None = None
        self._uses: list[LockName] = []
        self._locks.uses, self._requests, self._has_shown = (
            self._uses,
            self._process.requests,
            False,
        )

    def course(self) -> Course:
        last = {point.pc: point for point in self._points}
        kept = [
            each for each in self._points if each.visit <= _FIRST_VISITS or each is last[each.pc]
        ]
        made, self._left = INSTRUCTION_LIMIT - self._left, 0
        return Course(kept, made, self._first_lock)

    def _instruction(self, pc: int) -> None:
        if not self._left:
            return
        process, locks = self._process, self._locks
        if self._uses or process.requests != self._requests:
            if self._uses and not self._has_shown:
                self._first_lock = self._uses[0]
            self._requests = process.requests
            self._uses.clear()
            self._shows(accesses=False)
        self._visits[pc] += 1
        self._pc, self._left = pc, self._left - 1
        if not self._is_indivisible(pc) and not locks.excludes_others:
            self._latest = Point(pc, self._visits[pc], held=frozenset(locks.held))
        if not self._left:
            process.machine.remove_hooks(self._hooks)

    def _access(self, address: int, _size: int, _value: int) -> None:
        if self._left and is_shared(self._process, address):
            self._shows(accesses=True)

    def _shows(self, *, accesses: bool) -> None:
        """The call does something that another caller could see."""
        if (point := self._latest) and self._has_shown:
            self._points.append(point._replace(accesses=accesses and point.pc == self._pc))
        self._latest, self._has_shown = None, True
