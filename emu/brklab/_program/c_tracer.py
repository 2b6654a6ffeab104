"""Tracing the allocator calls that a C program makes for itself."""

from collections.abc import Iterator
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from brklab._allocator.call import Function, Role
from brklab._machine.calls import CallHooks
from brklab._machine.memory import READ
from brklab._process.cursor import CursorWatch
from brklab._process.process import Process
from brklab._process.traps import THROW
from brklab._trace.events import Call, Damage, Stack
from brklab._trace.forms import FORMS, is_new
from brklab._trace.ops import OPERATIONS, Op
from brklab._words import PAGE, signed

_ZERO_CHECK_LIMIT = 1 << 20
_PATIENCE = 200
"""How often a call may put off preemption. It may be spinning on another proc's lock."""
_PAGE_ALIGNED = "valloc", "pvalloc"
_PREFIXES = {"malloc": "", "_malloc_r": "", "dlmalloc": "dl"}


def _entry_points(process: Process) -> Iterator[tuple[Op, Function]]:
    """The allocator's functions, and those of its relatives that may go round its memalign.

    Where one function serves two operations, the one that reads more arguments comes first.
    """
    allocator = process.allocator
    yield from sorted(allocator.entry_points, key=lambda entry: -len(OPERATIONS[entry[0]].operands))
    alloc = allocator.functions.get("alloc")
    prefix = _PREFIXES.get(alloc.name) if alloc else None
    for name in _PAGE_ALIGNED if prefix is not None else ():
        if symbol := process.image.function(f"{prefix}{name}"):
            yield "memalign", Function(symbol.name, symbol.address, ("size",))


def _is_operator(function: Function) -> bool:
    return bool(function.form and FORMS[function.form].symbol)


def _past_operators(stack: Stack) -> Stack:
    """A new that calls malloc says less than the line that says new."""
    while len(stack) > 1 and stack[0].function.startswith(("operator new", "operator delete")):
        stack = stack[1:]
    return stack


class _Open(Struct):
    """A call in progress, with the `values` of its arguments."""

    call: Call
    function: Function
    values: dict[Role, int]
    patience: int = _PATIENCE


class CTracer:
    """Turns a C program's allocator calls into events.

    Only outermost calls count: the malloc inside a calloc is the allocator's own business. But
    C++'s operators may be only clients of the C functions, and then those are traced instead.
    """

    def __init__(self, process: Process) -> None:
        self._process = process
        self._cursor = CursorWatch(process)
        self._hooks = CallHooks(process.machine, self._leave, thread=lambda: process.pid)
        self._open = self._hooks.open
        self._calls = 0
        self._traces_operators = True
        self._block_sizes: dict[int, int] = {}
        for op, function in _entry_points(process):
            self._hooks.on_call(function.address, partial(self._enter, op, function))
        for function in process.allocator.init:
            if "block_size" in function.arguments:
                process.machine.on_code(function.address, partial(self._note_block_size, function))
        if throw := process.image.function(THROW):
            process.machine.on_code(throw.address, self._throw)

    def _note_block_size(self, init: Function) -> None:
        """A program chooses the size for each of its pools."""
        values = init.read_arguments(self._process.machine)
        self._block_sizes[values.get("scratch", 0)] = values["block_size"]

    def _throw(self) -> None:
        """A call that throws never reaches its return address."""
        if opened := self._open.pop(self._process.pid, None):
            self._end(opened.call, None)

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
        if _is_operator(function) and not self._traces_operators:
            return None
        if outer := self._open.get(process.pid):
            if _is_operator(function) or not _is_operator(outer.function):
                return None
            self._traces_operators &= not is_new(outer.function.form)
            self._calls -= self._calls == outer.call.step
        values = function.read_arguments(machine)
        block_size = self._block_sizes.get(values.get("scratch", 0), process.allocator.block_size)
        size = values.get("size", block_size if op == "alloc" else 0)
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
            stack=_past_operators(process.stacks.callers()),
            pid=process.pid,
            form=function.form,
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
