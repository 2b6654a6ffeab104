"""Tracing the allocator calls that a C program makes for itself."""

from collections.abc import Iterator
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from brklab._allocator.call import Function, Returned, Role, StoredAt
from brklab._machine.calls import CallHooks
from brklab._machine.memory import READ
from brklab._process.cursor import CursorWatch
from brklab._process.process import Process
from brklab._trace.events import Call, Damage
from brklab._trace.ops import OPERATIONS, Op
from brklab._words import PAGE, signed

_ZERO_CHECK_LIMIT = 1 << 20
_PATIENCE = 200
"""How often a call may put off preemption. It may be spinning on another proc's lock."""
_ALIGNED: dict[str, tuple[tuple[Role, ...], Returned | StoredAt]] = {
    "posix_memalign": (("scratch", "alignment", "size"), StoredAt("scratch")),
    "aligned_alloc": (("alignment", "size"), Returned()),
    "valloc": (("size",), Returned()),
    "pvalloc": (("size",), Returned()),
}
_PREFIXES = {"malloc": "", "_malloc_r": "", "dlmalloc": "dl"}


def _entry_points(process: Process) -> Iterator[tuple[Op, Function]]:
    """The allocator's functions, and those of its relatives that may go round its memalign."""
    functions = process.allocator.functions
    yield from functions.items()
    prefix = _PREFIXES.get(functions["alloc"].name) if "alloc" in functions else None
    for name, (arguments, result) in _ALIGNED.items() if prefix is not None else ():
        if symbol := process.image.function(f"{prefix}{name}"):
            yield "memalign", Function(symbol.name, symbol.address, arguments, result=result)


class _Open(Struct):
    """A call in progress, with the `values` of its arguments."""

    call: Call
    function: Function
    values: dict[Role, int]
    patience: int = _PATIENCE


class CTracer:
    """Turns a C program's allocator calls into events.

    Only outermost calls count: the malloc inside a calloc is the allocator's own business.
    """

    def __init__(self, process: Process) -> None:
        self._process = process
        self._cursor = CursorWatch(process)
        self._hooks = CallHooks(process.machine, self._leave, thread=lambda: process.pid)
        self._open = self._hooks.open
        self._calls = 0
        for op, function in _entry_points(process):
            self._hooks.on_call(function.address, partial(self._enter, op, function))

    def holds(self) -> bool:
        opened = self._open.get(self._process.pid)
        if opened:
            opened.patience -= 1
        return opened is not None and opened.patience >= 0

    def step(self) -> int:
        opened = self._open.get(self._process.pid)
        return opened.call.step if opened else 0

    def _enter(self, op: Op, function: Function) -> _Open | None:
        process, machine = self._process, self._process.machine
        if process.pid in self._open:
            return None
        values = function.read_arguments(machine)
        size = values.get("size", 0)
        self._calls += 1
        process.step = self._calls
        call = Call(
            self._calls,
            op,
            process.image.sites(machine.pc)[-1],
            None,
            size=signed(size) if op == "sbrk" else size,
            pointer=values.get("pointer", 0),
            count=values.get("count", 1),
            alignment=values.get("alignment", PAGE if op == "memalign" else 0),
            stack=process.stacks.callers(),
            pid=process.pid,
        )
        return _Open(call, function, values)

    def _leave(self, opened: _Open) -> None:
        self._end(opened.call, opened.function.read_result(self._process.machine, opened.values))

    def _end(self, call: Call, result: int | None) -> None:
        process = self._process
        process.step = call.step
        self._cursor.catch_up()
        must_be_zero = OPERATIONS[call.op].zeroes or process.allocator.contract == "arena"
        size = min(call.wanted, _ZERO_CHECK_LIMIT)
        if must_be_zero and result and size and process.memory.allows(result, size, READ):
            dirty = process.memory.first_nonzero(result, result + size)
            if dirty is not None:
                process.emit(Damage(call.step, "dirty", dirty, result))
        process.emit(replace(call, result=result))
        process.step = 0

    def finish(self) -> None:
        """The program has ended: calls still open will never return."""
        while self._open:
            self._end(self._open.pop(next(iter(self._open))).call, None)
