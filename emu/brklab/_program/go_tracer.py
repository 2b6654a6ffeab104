"""Tracing the calls that Go's runtime makes on its arena.

A call is recorded when it returns, with the cursor and the free list as they then are. For that
to be its true place in the order, its proc is not preempted in between. What changed outside any
call, because every layer was inlined, is recorded as the calls that would have had that effect.
"""

from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from brklab._allocator.call import Function
from brklab._allocator.go import GoRuntime
from brklab._checks.rules.free_list import FreeBlock, free_list_fault, read_free_list
from brklab._machine.calls import CallHooks
from brklab._machine.convention import GoClosure
from brklab._machine.timeshared import TimesharedMachine
from brklab._process.process import Process
from brklab._trace.blocks import LiveBlocks
from brklab._trace.events import Call, Cursor, Damage, Fault, Site, Stack
from brklab._trace.ops import Op
from brklab._words import Ranges, page_up

_PATIENCE = 32
"""How often a call may put off preemption without the lock. Its goroutine may be parked."""


class _Open(Struct):
    """A call in progress."""

    call: Call
    function: Function
    patience: int = _PATIENCE


class GoTracer:
    """Turns the arena calls of a running Go program into events."""

    def __init__(self, process: Process, machine: TimesharedMachine, runtime: GoRuntime) -> None:
        self._process, self._machine, self._runtime = process, machine, runtime
        self._entries = {runtime.debug.function_at(each.address) for _, each in runtime.entries}
        # A function that has to grow its stack is entered again, which replaces its open call.
        self._hooks = CallHooks(
            machine,
            self._leave,
            thread=lambda: runtime.debug.goroutine(machine),
            hook=machine.on_block,
            stack_moves=True,
        )
        self._open = self._hooks.open
        self._calls = self._cursor = 0
        self._start = self._used_before = page_up(process.layout.start)
        self._free_blocks: list[FreeBlock] = []
        self._live = LiveBlocks(frees_pages=True)
        self._cursor_store: Stack = ()
        self._list_user: Stack = ()
        for op, entry in runtime.entries:
            self._hooks.on_call(entry.address, partial(self._enter, op, entry))
        debug = runtime.debug
        for function in debug.users(runtime.cursor):
            if stores := list(debug.stores(function, runtime.cursor)):
                machine.on_blocks(function.entry, function.end, partial(self._may_store, stores))
        for function in debug.users(runtime.free_list) if runtime.free_list else ():
            machine.on_blocks(function.entry, function.entry + 1, self._uses_list)

    def _may_store(self, stores: list[int], block: int, size: int) -> None:
        process = self._process
        for store in stores:
            if block <= store < block + size:
                callers = process.image.call_sites(process.stacks.return_addresses(block))
                self._cursor_store = process.image.sites(store) + callers

    def _uses_list(self, entry: int, _size: int) -> None:
        self._list_user = self._process.stacks.at(entry)

    def _variable(self, address: int) -> int:
        return self._process.memory.word(address) if address else 0

    def _locked(self) -> bool:
        return bool(self._variable(self._runtime.lock) & 1)

    def holds(self) -> bool:
        if self._locked():
            return True
        for opened in self._open.values():
            if opened.call.pid == self._process.pid and opened.patience:
                opened.patience -= 1
                return True
        return False

    def step(self) -> int:
        """Calls are numbered as they end, and the one that can move the break ends next."""
        return self._calls + 1 if self._open else 0

    def _enter(self, op: Op, function: Function) -> _Open | None:
        process, debug = self._process, self._runtime.debug
        callers = process.stacks.return_addresses(function.address)
        if any(debug.function_at(address - 1) in self._entries for address in callers):
            return None
        self._catch_up()
        values = function.read_arguments(self._machine)
        pointer, size = values.get("pointer", 0), values["size"]
        if isinstance(function.convention, GoClosure):
            # Which of the two it captured first depends on the runtime's text.
            pointer, size = max((pointer, size), (size, pointer), key=self._likeness_to_block)
        entry, stack = process.image.sites(function.address)[-1], process.image.call_sites(callers)
        process.step = self._calls + 1
        return _Open(
            Call(0, op, entry, None, size, pointer, stack=stack, pid=process.pid), function
        )

    def _likeness_to_block(self, pair: tuple[int, int]) -> tuple[bool, bool]:
        start, size = pair
        block = self._live.at(start)
        return block is not None and block.size == size, self._live.holds(start, size)

    def _leave(self, opened: _Open) -> None:
        self._record(replace(opened.call, result=opened.function.read_result(self._machine, {})))

    def _record(self, call: Call) -> None:
        process, step = self._process, self._calls + 1
        used_before, store = self._used_before, self._cursor_store
        self._follow_cursor(step)
        self._live.apply(call)
        if call.result:
            # Memory above every cursor so far is fresh from the kernel.
            end = min(call.result + call.size, used_before, process.segment.top)
            if call.result >= self._start and (
                dirty := process.memory.first_nonzero(call.result, end)
            ):
                process.emit(Damage(step, "dirty", dirty, call.result))
        self._free_blocks = self._read_free_list()
        if call.result is not None:
            self._check_variables(step, (call.entry, *call.stack), store)
        self._emit(call)

    def _check_variables(self, step: int, entry: Stack, store: Stack) -> None:
        emit, top = self._process.emit, self._process.segment.top
        if fault := free_list_fault(self._free_blocks, self._start, self._cursor, self._live):
            message, address = fault
            emit(Fault(step, "free-list", message, self._list_user or entry, address))
        if (high_water := self._variable(self._runtime.high_water)) > top:
            message = f"blocMax is {high_water:#x}, but the kernel granted only up to {top:#x}"
            emit(Fault(step, "out-of-bounds", message, store or entry))

    def _emit(self, call: Call) -> None:
        self._calls += 1
        self._process.emit(replace(call, step=self._calls))
        self._process.step = self.step()
        self._list_user = ()

    def _follow_cursor(self, step: int) -> None:
        if (new := self._variable(self._runtime.cursor)) != self._cursor:
            self._process.emit(Cursor(step, self._cursor, new, self._cursor_store))
            self._cursor, self._used_before = new, max(self._used_before, new)
        self._cursor_store = ()

    def _read_free_list(self) -> list[FreeBlock]:
        return read_free_list(self._variable(self._runtime.free_list), self._machine.peek)

    def _taken(self) -> Ranges:
        """The memory that the arena does not count as free."""
        taken = Ranges()
        taken.add(self._start, self._cursor)
        for block in self._free_blocks:
            taken.remove(block.start, block.end)
        return taken

    def _catch_up(self) -> None:
        """Account for what changed since the last call."""
        blocks = self._read_free_list()
        same = blocks == self._free_blocks and self._variable(self._runtime.cursor) == self._cursor
        if same or self._locked():
            return
        before, stack = self._taken(), self._cursor_store or self._list_user
        self._follow_cursor(0)
        self._free_blocks = blocks
        after = self._taken()
        changes: dict[Op, Ranges] = {"free": before - after, "reserve": after - before}
        for op, ranges in changes.items():
            for start, end in ranges:
                pointer, result = (start, 0) if op == "free" else (0, start)
                entry = stack[0] if stack else Site(0, f"inlined {op}")
                call = Call(0, op, entry, result, end - start, pointer, stack=stack[1:])
                self._live.apply(call)
                self._emit(call)

    def finish(self) -> None:
        """The program has ended, perhaps in a call that will never return."""
        if self._open:
            self._record(self._open.popitem()[1].call)
        else:
            self._catch_up()
