"""Tracing the allocator calls that a C program makes for itself."""

from collections.abc import Callable
from functools import cached_property, partial

from brklab._allocator.call import Function
from brklab._machine.convention import C
from brklab._machine.memory import READ
from brklab._machine.native import RETURN_FORMAT, NativeHooks
from brklab._process.cursor import CursorWatch
from brklab._process.process import Process
from brklab._process.traps import THROW
from brklab._program.detours import Detours
from brklab._program.entries import Entry, OpenCall, entries_of
from brklab._trace.events import Call, Damage, Stack
from brklab._trace.forms import is_new
from brklab._words import signed

_ZERO_CHECK_LIMIT = 1 << 20
_PATIENCE = 200
"""How often a call may put off preemption. It may be spinning on another proc's lock."""
_STACKS_KEPT = 20_000


def _past_operators(stack: Stack) -> Stack:
    """A new that calls malloc says less than the line that says new."""
    while len(stack) > 1 and stack[0].function.startswith(("operator new", "operator delete")):
        stack = stack[1:]
    return stack


class CTracer:
    """Turns a C program's allocator calls into events.

    Only outermost calls count: the malloc inside a calloc is the allocator's own business. But
    C++'s operators may be only clients of the C functions, and then those are traced instead.

    Whoever steps between the program and its allocator sets `on_entry` and `on_return`, which must
    `end` the call. `on_switch` hears that another proc is on the CPU.
    """

    def __init__(self, process: Process) -> None:
        self._process = process
        self._cursor = CursorWatch(process) if process.allocator.cursor else None
        self.open: dict[int, OpenCall] = {}
        self.on_entry: Callable[[OpenCall], object] | None = None
        self.on_return: Callable[[OpenCall, int | None], None] = self.end
        self.on_switch: Callable[[], None] = lambda: None
        self.detours, self.entries = Detours(process), list(entries_of(process))
        self._calls = 0
        self._traces_operators = True
        self._block_sizes: dict[int, int] = {}
        self._stacks: dict[int, Stack] = {}
        self._return_addresses: set[int] = set()
        for entry in self.entries:
            self.hooks.on_block("call", entry.function.address, self._enterer(entry), entry.length)
        for function in process.allocator.init:
            if "block_size" in function.arguments:
                process.machine.on_entry(function.address, partial(self._note_block_size, function))
        if throw := process.image.function(THROW):
            process.machine.on_entry(throw.address, self._throw)

    @cached_property
    def hooks(self) -> NativeHooks:
        return NativeHooks(self._process.machine, self._process.image.debug.frame_rule)

    def _note_block_size(self, init: Function) -> None:
        """A program chooses the size for each of its pools."""
        values = init.read_arguments(self._process.machine)
        self._block_sizes[values.get("scratch", 0)] = values["block_size"]

    def _throw(self) -> None:
        """A call that throws never reaches its return address."""
        if opened := self.open.get(self._process.pid):
            self.on_return(opened, None)

    def holds(self) -> bool:
        if opened := self.open.get(self._process.pid):
            opened.preemptions += 1
        return opened is not None and opened.preemptions <= _PATIENCE

    def step(self) -> int:
        self.on_switch()
        opened = self.open.get(self._process.pid)
        return opened.step if opened else 0

    def _enterer(self, entry: Entry) -> Callable[[], None]:
        """All that can be is looked up beforehand, since this runs for every call."""
        process, record, stacks = self._process, self.hooks.record, self._stacks
        calls, detours, read, operands = self.open, self.detours.active, entry.read, entry.operands
        has_fixed_size = entry.op == "alloc" and "size" not in entry.slots

        def enter() -> None:
            if (calls or detours or entry.is_operator) and not self._is_traced(entry):
                return
            seen = read(record)
            size, pointer, count, alignment = operands(seen)
            stack = stacks.get(seen[0]) or self._new_stack(seen[0], seen[1])
            process.step = self._calls = step = self._calls + 1
            calls[process.pid] = opened = OpenCall(
                entry, step, stack, seen[1], seen[2], seen, size, pointer, count, alignment
            )
            if has_fixed_size:
                pool = entry.values(opened.words).get("scratch", 0)
                opened.size = self._block_sizes.get(pool, process.allocator.block_size)
            if self.on_entry:
                self.on_entry(opened)

        return enter

    def _is_traced(self, entry: Entry) -> bool:
        pid = self._process.pid
        if pid in self.detours.active or (entry.is_operator and not self._traces_operators):
            return False
        if outer := self.open.get(pid):
            if entry.is_operator or not outer.entry.is_operator:
                return False
            self._traces_operators &= not is_new(outer.entry.form)
            self._calls -= self._calls == outer.step
        return True

    def _new_stack(self, key: int, returns_to: int) -> Stack:
        image, machine = self._process.image, self._process.machine
        if returns_to not in self._return_addresses:
            self._return_addresses.add(returns_to)
            self.hooks.on_block("return", returns_to, self._leaver(returns_to))
            machine.forget_code(returns_to)
        if len(self._stacks) >= _STACKS_KEPT:
            self._stacks.clear()
        frames = self.hooks.frames()
        if not image.read(image.target.instruction(frames[-1]) - 1, 1):
            frames.pop()
        stack = self._stacks[key] = _past_operators(image.call_sites(frames))
        return stack

    def _leaver(self, address: int) -> Callable[[], None]:
        process, calls = self._process, self.open
        record, read = self.hooks.record, RETURN_FORMAT.unpack_from

        def leave() -> None:
            sp, status = read(record)
            if (
                (opened := calls.get(process.pid))
                and opened.returns_to == address
                and sp >= opened.sp
            ):
                is_plain = opened.entry.returns_block
                self.on_return(opened, status if is_plain else self.block_given(opened, status))

        return leave

    def block_given(self, opened: OpenCall, status: int) -> int:
        """The result of a call that has returned `status`."""
        function, slots = opened.entry.function, opened.entry.slots
        if "out" not in slots:
            return status & function.mask
        place = opened.words[slots["out"]] + 4 * function.word
        return (
            0 if function.fails(status & function.mask) else self._process.machine.peek(place) or 0
        )

    def answer(self, opened: OpenCall, status: int) -> None:
        """At a call's entry, return `status` in the allocator's place."""
        self.on_return(opened, self.block_given(opened, status))
        C.return_now(self._process.machine, status)

    def end(self, opened: OpenCall, result: int | None) -> None:
        """Tell of a call, whose `result` is None if it will never return."""
        process, entry = self._process, opened.entry
        del self.open[process.pid]
        if self._cursor or entry.zeroes:
            self._look_at_memory(opened, result)
        process.step = 0
        # Keywords would take twice as long.
        call = Call(
            opened.step, entry.op, entry.site, result,
            signed(opened.size) if entry.op == "sbrk" else opened.size,
            opened.pointer, opened.count, opened.alignment, None, "", opened.stack,
            process.pid, 0, entry.form,
        )  # fmt: skip
        for listener in process.listeners:
            listener(call)

    def _look_at_memory(self, opened: OpenCall, start: int | None) -> None:
        process, size = self._process, min(opened.size * opened.count, _ZERO_CHECK_LIMIT)
        process.step, memory = opened.step, process.memory
        if self._cursor:
            self._cursor.catch_up()
        if not (opened.entry.zeroes and start and size and memory.allows(start, size, READ)):
            return
        if (dirty := memory.first_nonzero(start, start + size)) is not None:
            process.emit(Damage(opened.step, "dirty", dirty, start))

    def finish(self) -> None:
        """The program has ended: calls still open will never return."""
        for pid, opened in list(self.open.items()):
            self._process.pid = pid
            self.on_return(opened, None)
