"""Breakpoints and watchpoints. They are hooks, so the guest's code is never changed."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from brklab._debugger.state import Refused
from brklab._machine.cpu import Access, Machine
from brklab._machine.memory import EXECUTE, READ_WRITE
from brklab._words import PAGE, WORD_MAX

_POINT_LIMIT = 4096
_WIDEST_ACCESS = 16
_BREAKPOINTS = 0, 1
_WATCHES: dict[int, tuple[str, tuple[Access, ...]]] = {
    2: ("watch", ("write",)),
    3: ("rwatch", ("read",)),
    4: ("awatch", ("read", "write")),
}


class Point(NamedTuple):
    """`kind` is gdb's number for it."""

    kind: int
    address: int
    size: int


def on_touch(
    machine: Machine, kind: Access, start: int, end: int, handle: Callable[[int], None]
) -> int:
    """Just before an access to any byte of a range, with the first such byte."""

    def accessed(address: int, size: int, _value: int) -> None:
        if address + size > start:
            handle(max(address, start))

    return machine.on_access(kind, max(start - _WIDEST_ACCESS + 1, 0), end, accessed)


class Points:
    """`reached` is called at a breakpoint, and `touched` with a watchpoint's part of a stop reply.

    gdb takes every point out at each stop and puts it back, so hooks change only in `place_hooks`.
    """

    def __init__(
        self, machine: Machine, reached: Callable[[], None], touched: Callable[[str], None]
    ) -> None:
        self._machine, self._reached, self._touched = machine, reached, touched
        self._wanted: set[Point] = set()
        self._hooks: dict[Point, list[int]] = {}
        self.breakpoints: set[int] = set()
        self._on_stack: set[int] = set()

    def add(self, point: Point) -> None:
        is_known = point.kind in _BREAKPOINTS or point.kind in _WATCHES
        fits = point.size > 0 and point.address + point.size - 1 <= WORD_MAX
        if not (is_known and fits) or len(self._wanted) == _POINT_LIMIT:
            raise Refused
        self._wanted.add(point)

    def remove(self, point: Point) -> None:
        self._wanted.discard(point)

    def clear(self) -> None:
        self._wanted.clear()
        self.place_hooks()

    def place_hooks(self) -> None:
        for point in self._hooks.keys() - self._wanted:
            self._machine.remove_hooks(self._hooks.pop(point))
        for point in self._wanted - self._hooks.keys():
            self._hooks[point] = self._hooks_for(point)
        instruction = self._machine.target.instruction
        self.breakpoints = {instruction(p.address) for p in self._wanted if p.kind in _BREAKPOINTS}
        self._allow_returns_to_stack()

    def _allow_returns_to_stack(self) -> None:
        """On x86, a function that gdb calls returns to a breakpoint on the stack."""
        memory, sp = self._machine.memory, self._machine.sp
        for address in self._on_stack:
            memory.protect(address, address + 1, READ_WRITE)
        self._on_stack = {
            address
            for address in self.breakpoints
            if address in self._on_stack
            or (0 <= address - sp < PAGE and memory.permissions[address // PAGE] == READ_WRITE)
        }
        for address in self._on_stack:
            memory.protect(address, address + 1, READ_WRITE | EXECUTE)

    def _hooks_for(self, point: Point) -> list[int]:
        machine, start = self._machine, point.address
        if point.kind in _BREAKPOINTS:
            return [machine.on_code(start, self._reached)]
        name, accesses = _WATCHES[point.kind]
        handle = partial(self._watched, name)
        return [on_touch(machine, kind, start, start + point.size, handle) for kind in accesses]

    def _watched(self, name: str, address: int) -> None:
        self._touched(f"{name}:{address:x};")
