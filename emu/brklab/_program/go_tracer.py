"""Tracing the calls that Go's runtime makes on its arena.

A call is recorded when it returns, with the cursor and the free list as they then are. For that
to be its true place in the order, its proc is not preempted in between. What the arena's code
changed outside any call, because every layer was inlined, is recorded as the calls that would have
had that effect.
"""

from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from brklab._allocator.call import Function
from brklab._allocator.go import own_functions
from brklab._allocator.model import GoArena
from brklab._checks.rules.free_list import free_list_fault
from brklab._image.go.debug import GoDebug
from brklab._machine.calls import CallHooks
from brklab._machine.convention import GoClosure
from brklab._machine.timeshared import TimesharedMachine
from brklab._process.go_arena import arena_state, is_locked, watch_deaths
from brklab._process.process import Process
from brklab._text import count
from brklab._trace.blocks import LiveBlocks
from brklab._trace.events import Call, Cursor, Damage, Fault, FreeBlock, Stack
from brklab._trace.ops import Op
from brklab._words import WORD_MAX, Ranges, page_up

_PATIENCE = 32
"""How often a call may put off preemption without the lock. Its goroutine may be parked."""


class _Open(Struct):
    """A call in progress."""

    call: Call
    function: Function
    patience: int = _PATIENCE


class GoTracer:
    """Turns the arena calls of a running Go program into events."""

    def __init__(self, process: Process, machine: TimesharedMachine, arena: GoArena) -> None:
        debug, cursor = process.image.debug, process.allocator.cursor
        assert isinstance(debug, GoDebug)
        self._process, self._machine, self._arena, self._debug = process, machine, arena, debug
        self._entries = {debug.function_at(each.address) for _, each in arena.entries}
        # A function that has to grow its stack is entered again, which replaces its open call.
        self._hooks = CallHooks(
            machine,
            self._leave,
            thread=lambda: debug.goroutine(machine),
            hook=machine.on_block,
            stack_moves=True,
        )
        self._open = self._hooks.open
        self._calls = self._frees = self._cursor = 0
        self._start = self._used_before = page_up(process.layout.start)
        self._free_blocks: tuple[FreeBlock, ...] = ()
        self._live = LiveBlocks(frees_pages=True)
        self._cursor_store: Stack = ()
        self._list_user: Stack = ()
        self._never_ran = own_functions(process.image)
        for op, entry in arena.entries:
            self._hooks.on_call(entry.address, partial(self._enter, op, entry))
        for function in debug.users(cursor):
            if stores := list(debug.stores(function, cursor)):
                machine.on_blocks(function.entry, function.end, partial(self._may_store, stores))
        for function in debug.users(arena.free_list) if arena.free_list else ():
            machine.on_blocks(function.entry, function.entry + 1, self._uses_list)
        for name, addresses in self._never_ran.items():
            for address in addresses:
                machine.on_block(address, partial(self._ran, name))
        watch_deaths(process, self.died, self.in_call)

    def _ran(self, name: str) -> None:
        self._never_ran.pop(name, None)

    def coverage(self) -> str:
        """How little of the arena the program may have used."""
        made = f"{count(self._calls - self._frees, 'allocation')} and {count(self._frees, 'free')}"
        unused = f", and never ran {', '.join(sorted(self._never_ran))}" * bool(self._never_ran)
        return f"the program's arena made {made}{unused}"

    def _may_store(self, stores: list[int], block: int, size: int) -> None:
        process = self._process
        for store in stores:
            if block <= store < block + size:
                callers = process.image.call_sites(process.stacks.return_addresses(block))
                self._cursor_store = process.image.sites(store) + callers

    def _uses_list(self, entry: int, _size: int) -> None:
        self._list_user = self._process.stacks.at(entry)

    def holds(self) -> bool:
        if is_locked(self._process, self._arena):
            return True
        for opened in self._open.values():
            if opened.call.pid == self._process.pid and opened.patience:
                opened.patience -= 1
                return True
        return False

    def step(self) -> int:
        """Calls are numbered as they end, and the one that can move the break ends next."""
        return self._calls + 1 if self._open else 0

    def _has_entry(self, return_addresses: list[int]) -> bool:
        return any(self._debug.function_at(each - 1) in self._entries for each in return_addresses)

    def in_call(self) -> bool:
        """Whether the CPU is inside an arena call. One that is open may be parked."""
        if not any(opened.call.pid == self._process.pid for opened in self._open.values()):
            return False
        pc = self._machine.pc
        return self._has_entry([pc + 1, *self._process.stacks.return_addresses(pc)])

    def died(self, fault: Fault) -> None:
        """The call that the CPU is in will never return, though the program may go on."""
        pid = self._process.pid
        thread = [key for key, opened in self._open.items() if opened.call.pid == pid][-1]
        self._process.emit(replace(fault, step=self._calls + 1))
        self._record(self._open.pop(thread).call)
        if fault.check == "lock-balance":
            # It may wait for ever, while sysmon spends the whole budget.
            self._machine.stop()

    def _enter(self, op: Op, function: Function) -> _Open | None:
        process = self._process
        callers = process.stacks.return_addresses(function.address)
        if self._has_entry(callers):
            return None
        self._catch_up()
        values = function.read_arguments(self._machine)
        pointer, size, hint = values.get("pointer", 0), values["size"], values.get("hint", 0)
        if isinstance(function.convention, GoClosure):
            # Which of the two it captured first depends on the runtime's text.
            pointer, size = max((pointer, size), (size, pointer), key=self._likeness_to_block)
        process.step = self._calls + 1
        call = Call(
            0,
            "reserve" if op == "reserve_at" and not hint else op,
            process.image.sites(function.address)[-1],
            None,
            size,
            pointer,
            alignment=values.get("alignment", 0),
            stack=process.image.call_sites(callers),
            pid=process.pid,
            distance=hint and hint - process.cursor() & WORD_MAX,
        )
        return _Open(call, function)

    def _likeness_to_block(self, pair: tuple[int, int]) -> tuple[bool, bool]:
        start, size = pair
        block = self._live.at(start)
        return block is not None and block.size == size, self._live.holds(start, size)

    def _leave(self, opened: _Open) -> None:
        result = opened.function.read_result(self._machine, {})
        usable = opened.function.read_size(self._machine) if result else None
        self._record(replace(opened.call, result=result, usable=usable))

    def _record(self, call: Call) -> None:
        process, step, used_before = self._process, self._calls + 1, self._used_before
        self._follow_cursor(step)
        if call.result:
            # Memory above every cursor so far is fresh from the kernel.
            end = min(call.result + call.size, used_before, process.segment.top)
            if call.result >= self._start and (
                dirty := process.memory.first_nonzero(call.result, end)
            ):
                process.emit(Damage(step, "dirty", dirty, call.result))
        self._show_state()
        self._emit(call)

    def _show_state(self) -> None:
        """Before the call that left the arena as it is now."""
        state = arena_state(self._process, self._arena, self._calls + 1, self._list_user)
        self._free_blocks = state.free or ()
        self._process.emit(state)

    def _emit(self, call: Call) -> None:
        self._calls += 1
        self._frees += call.op == "free"
        self._live.apply(call)
        self._process.emit(replace(call, step=self._calls))
        self._process.step = self.step()
        self._list_user = ()

    def _follow_cursor(self, step: int) -> None:
        if (new := self._process.cursor()) != self._cursor:
            self._process.emit(Cursor(step, self._cursor, new, self._cursor_store))
            self._start = self._start if self._cursor else new
            self._cursor, self._used_before = new, max(self._used_before, new)
        self._cursor_store = ()

    def _taken(self, free: tuple[FreeBlock, ...]) -> Ranges:
        """The memory that the arena does not count as free."""
        taken = Ranges()
        taken.add(self._start, self._cursor)
        for block in free:
            taken.remove(block.start, block.end)
        return taken

    def _catch_up(self) -> None:
        """Account for what the arena's code has changed since the last call."""
        stack, earlier = self._cursor_store or self._list_user, self._free_blocks
        state = arena_state(self._process, self._arena, 0)
        # Once a list lies over live memory, the program's own stores change it.
        damaged = free_list_fault(earlier, self._start, self._cursor, self._live)
        if state.locked or damaged:
            return
        before = self._taken(earlier)
        self._follow_cursor(0)
        after = self._taken(state.free or ())
        if not stack:
            return
        entry, callers = stack[0], stack[1:]
        calls = [Call(0, "free", entry, 0, b - a, a, stack=callers) for a, b in before - after]
        calls += [Call(0, "reserve", entry, a, b - a, stack=callers) for a, b in after - before]
        for call in calls:
            if call is calls[-1]:
                self._show_state()
            self._emit(call)

    def finish(self) -> None:
        """The program has ended, perhaps in a call that will never return."""
        if self._open:
            self._record(self._open.popitem()[1].call)
        else:
            self._catch_up()
