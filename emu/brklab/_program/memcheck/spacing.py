"""Spacing a program's blocks out: each is padded, and a freed one is held back for a while.

The allocator still does all the work, and the program gets its real addresses. Only the sizes that
it is asked for, and the times at which it hears of frees, are changed. Events show the calls as the
program made them.
"""

from functools import partial

from brklab._allocator.call import Function, Role
from brklab._checks.heap import HeapState
from brklab._machine.convention import C
from brklab._machine.memory import READ_WRITE
from brklab._process.process import Process
from brklab._program.c_tracer import CTracer
from brklab._program.detours import Calls
from brklab._program.entries import Entry, OpenCall, Words
from brklab._program.failures import FAILURE_HOOK
from brklab._program.launch import SpacingRule
from brklab._program.memcheck.accesses import AccessWatch
from brklab._program.memcheck.heap_map import HeapMap
from brklab._program.memcheck.quarantine import OVERHEAD, Held, Quarantine
from brklab._trace.blocks import Block
from brklab._words import MIB

_PADDING_SHARE, _HELD_SHARE = 8, 4
"""Each may take one part in so many of the heap."""
_PADDINGS = 16, *range(16, 257, 16)
"""About a quarter of a block, by its size in steps of 64 bytes."""
_MOST_HELD_BYTES = 32 * MIB
_FIRST_MOVES, _MOVE_PERIOD = 500, 251


class Crowded(Exception):
    """An allocation failed, or died, and might not have done so in a heap that was not spaced."""


class Spacing:
    """It stands between one program and its allocator."""

    def __init__(
        self,
        process: Process,
        tracer: CTracer,
        state: HeapState,
        heap: HeapMap,
        watch: AccessWatch,
        rule: SpacingRule,
    ) -> None:
        self._process, self._machine, self._tracer = process, process.machine, tracer
        self._blocks, self._capacity = state.blocks, state.header.capacity
        self._watch, self._flags, allocator = watch, tracer.hooks.state, process.allocator
        self._live, self._arguments = state.blocks.newest_at, tracer.hooks.arguments
        self._heap, self._may_restart = heap, rule == "unless-crowded"
        spaces = rule != "never" and allocator.contract == "heap"
        self._pads, self._most_held = spaces and not allocator.block_size, _MOST_HELD_BYTES * spaces
        # A new may prove to be a client of malloc, which must then see the true size.
        self._largest_padded = {
            entry: 0 if entry.is_operator else self._largest_request(entry)
            for entry in tracer.entries
        }
        self._held, self._padding_bytes, self._moved_to = Quarantine(), 0, 0
        self._reallocs: dict[int, int] = {}
        state.past.never_forgets = self._held.blocks
        self._statuses = {e: _status_of(e.function) for e in tracer.entries if e.op == "free"}
        self.has_spaced = self.was_crowded = False
        plain = {entry.op: entry for entry in tracer.entries if not entry.form}
        self._alloc, self._free = plain.get("alloc"), plain.get("free")
        tracer.on_entry, tracer.on_return = self._enter, self._leave
        self._hook_others()

    def _hook_others(self) -> None:
        allocator, on_entry = self._process.allocator, self._machine.on_entry
        for function in allocator.init:
            on_entry(function.address, partial(self._init, function))
        for address in {figure.function.address for figure in allocator.figures}:
            on_entry(address, self._tell_figures)
        if allocator.usable_size:
            on_entry(allocator.usable_size.address, partial(self._tell_size, allocator.usable_size))
        if hook := self._process.image.function(FAILURE_HOOK):
            on_entry(hook.address, self._failure_hook)

    def _largest_request(self, entry: Entry) -> int:
        if not self._pads or "size" not in entry.slots:
            return 0
        limits = entry.function.largest("size"), self._process.allocator.max_size, self._capacity
        return min(limit for limit in limits if limit is not None)

    def _enter(self, opened: OpenCall) -> None:
        self._flags.in_allocator, entry = True, opened.entry
        if self._watch.to_undo:
            self._watch.undo_bad_writes()
        if opened.pointer:
            opened.old = self._live.get(opened.pointer)
        if entry.allocates:
            self._allocate(opened)
        elif opened.old:
            self._free_block(opened, opened.old)
        elif opened.pointer:
            self._tracer.answer(opened, self._statuses[entry] or 0)
        elif entry.op == "trim":
            self._tracer.detours.take(self._release(0), lambda: None)

    def _set(self, opened: OpenCall, role: Role, value: int) -> None:
        """In the hook at a call's entry, change one of its arguments."""
        if (slot := opened.entry.slots.get(role)) is not None:
            self._arguments[slot] = value

    def _padded(self, block: Block) -> int:
        return block.size + self._heap.padding.get(block.start, 0)

    def _allocate(self, opened: OpenCall) -> None:
        entry, size, old = opened.entry, opened.size * opened.count, opened.old
        padding = _PADDINGS[size >> 6] if size < 1024 else _PADDINGS[-1]
        if opened.alignment and entry.function.needs_whole_multiples:
            padding += -padding % opened.alignment
        is_spare = _PADDING_SHARE * (self._padding_bytes + padding) <= self._heap.smallest
        if is_spare and 0 < size <= self._largest_padded[entry] - padding:
            opened.padding = padding
        if opened.pointer and not old:
            self._set(opened, "pointer", 0)
        elif old and size and self._is_due_to_move(opened) and self._can_move(entry, old):
            opened.stage = "move"
            self._tracer.detours.take(self._move(opened, old), partial(self._moved, opened))
            return
        elif old:
            self._set(opened, "old_size", self._padded(old))
        if opened.padding:
            self._arguments[entry.slots["size"]] = size + padding
            if opened.count != 1:
                self._set(opened, "count", 1)

    def _room_to_hold(self) -> int:
        share = self._heap.smallest // _HELD_SHARE
        return share if share < self._most_held else self._most_held

    def _let_go(self, held: Held) -> Words:
        self._held.remove(held)
        if self._heap.shares_memory:
            self._heap.give_back(held.start, held.start + held.size)
        return held.words

    def _release(self, room: int, first: Held | None = None) -> Calls:
        """Free the `first` block, and then the oldest until the rest fit in `room`."""
        if first:
            yield first.entry.function.address, self._let_go(first)
        while self._held.bytes > room:
            oldest = self._held.oldest()
            yield oldest.entry.function.address, self._let_go(oldest)

    def _free_block(self, opened: OpenCall, block: Block) -> None:
        """In the long run each free stands in for an older one, which needs no call of our own."""
        entry, room, size = opened.entry, self._room_to_hold(), self._padded(block)
        status = self._statuses[entry]
        if status is None or size + OVERHEAD > room or not self._held.can_take(block):
            if size > block.size:
                self._set(opened, "size", size)
            self._heap.give_back(block.start, block.start + size)
            return
        words, self.has_spaced = opened.words, True
        if "size" in entry.slots:
            words = entry.words({"size": size}, words)
        older = self._held.add(Held(entry, words, block.start, size, id(block.made.stack)), room)
        if older is None:
            self._tracer.answer(opened, status)
        elif older.entry is entry and self._held.bytes - older.size - OVERHEAD <= room:
            for slot, word in enumerate(self._let_go(older)):
                self._arguments[slot] = word
        else:
            answer = partial(self._tracer.answer, opened, status)
            self._tracer.detours.take(self._release(room, older), answer)

    def _is_due_to_move(self, opened: OpenCall) -> bool:
        """A realloc is made to move its block, so that a stale pointer shows. That is slow."""
        self._reallocs[opened.returns_to] = number = self._reallocs.get(opened.returns_to, 0) + 1
        return number <= _FIRST_MOVES or not number % _MOVE_PERIOD

    def _can_move(self, entry: Entry, old: Block) -> bool:
        alloc, free = self._alloc, self._free
        fits = 2 * self._padded(old) <= self._room_to_hold() and self._held.can_take(old)
        if not (alloc and free and fits):
            return False
        roles = alloc.slots.keys() | free.slots.keys()
        return "out" not in roles and roles <= entry.slots.keys() and "alignment" not in entry.slots

    def _move(self, opened: OpenCall, old: Block) -> Calls:
        assert self._alloc and self._free
        values, size = opened.entry.values(opened.words), opened.size * opened.count
        self._moved_to = start = 0
        if size <= self._largest_padded[self._alloc]:
            words = self._alloc.words(values | {"size": size + opened.padding})
            start = yield self._alloc.function.address, words
        memory, kept = self._process.memory, min(size, old.size)
        if start and all(memory.allows(at, kept, READ_WRITE) for at in (start, old.start)):
            memory.write(start, memory.read(old.start, kept))
            size, room, self.has_spaced = self._padded(old), self._room_to_hold(), True
            words = self._free.words(values | {"size": size})
            held = Held(self._free, words, old.start, size, id(old.made.stack))
            yield from self._release(room, self._held.add(held, room))
        self._moved_to = start

    def _moved(self, opened: OpenCall) -> None:
        """Back at the entry of a realloc. If there is no new block, it runs as it was asked."""
        if self._moved_to:
            self._tracer.answer(opened, self._moved_to)
        else:
            opened.stage, opened.padding = "first", 0

    def _leave(self, opened: OpenCall, result: int | None) -> None:
        entry, heap, old = opened.entry, self._heap, opened.old
        if not result and entry.allocates and opened.size * opened.count:
            if result == 0 and self._can_retry(opened):
                self._retry(opened)
                return
            self._refused(opened)
        elif old and result is not None:
            self._padding_bytes -= heap.padding.pop(old.start, 0)
            if old.placed:
                heap.shadow.forget(old.start, old.start + old.size)
            if not entry.allocates and self._statuses[entry] is None:
                self._statuses[entry] = result
        if result and entry.allocates:
            heap.block_began(result, opened.size * opened.count, opened.padding)
            if opened.padding:
                self._padding_bytes += opened.padding
                self.has_spaced = True
            elif entry.is_operator:
                self._largest_padded[entry] = self._largest_request(entry)
        self._flags.in_allocator = False
        self._tracer.end(opened, result)

    def _can_retry(self, opened: OpenCall) -> bool:
        return bool(opened.padding or self._held.bytes) and opened.stage in ("first", "move")

    def _retry(self, opened: OpenCall) -> None:
        """At the return from a call that failed: drop the padding, and then what is held."""
        entry, old, padding, status = opened.entry, opened.old, opened.padding, 0
        given: dict[Role, int] = {"old_size": self._padded(old)} if old else {"pointer": 0}
        call, opened.padding = (entry.function.address, entry.words(given, opened.words)), 0

        def calls() -> Calls:
            nonlocal status
            if padding and self._held.bytes:
                status = yield call
                if self._tracer.block_given(opened, status):
                    return
            opened.stage = "retry"
            yield from self._release(0)
            status = yield call

        # The return hook then runs again, and reads this result.
        self._tracer.detours.take(calls(), lambda: self._machine.set_result(status))

    def _refused(self, opened: OpenCall) -> None:
        """Padding cannot be taken back, and blocks that were held have moved the later ones."""
        could_fit = opened.size * opened.count <= self._capacity - self._blocks.bytes
        if self.has_spaced and could_fit and opened.stage != "made-to-fail":
            self.was_crowded = True
            if self._may_restart:
                raise Crowded

    def before_fault(self) -> None:
        """A heap may assert that it has room, and then its call is not to be judged."""
        opened = self._tracer.open.get(self._process.pid)
        if opened and opened.entry.allocates:
            self._refused(opened)

    def _is_between_calls(self) -> bool:
        return not self._flags.in_allocator

    def _init(self, function: Function) -> None:
        """What is held may belong to a heap that is about to be made anew, so it is dropped."""
        if self._is_between_calls():
            self._held.clear()
            self._heap.add_pools(function.read_arguments(self._machine))

    def _tell_figures(self) -> None:
        """A program may test that all its memory has come back."""
        if self._is_between_calls() and self._held.bytes:
            self._flags.in_allocator = True
            self._watch.undo_bad_writes()
            self._tracer.detours.take(self._release(0), self._resume)

    def _resume(self) -> None:
        self._flags.in_allocator = False

    def _tell_size(self, function: Function) -> None:
        """A program may use all that it is told of, so it is told only what it asked for."""
        pointer = function.read_arguments(self._machine).get("pointer", 0)
        if self._is_between_calls() and (block := self._blocks.at(pointer)):
            C.return_now(self._machine, block.size)

    def _failure_hook(self) -> None:
        """The program must not hear of a failure that is brklab's doing."""
        opened = self._tracer.open.get(self._process.pid)
        if not (opened and self._flags.in_allocator):
            return
        if opened.stage == "move" or self._can_retry(opened):
            C.return_now(self._machine, 0)
        else:
            self._refused(opened)


def _status_of(free: Function) -> int | None:
    """What it returns when it succeeds; None if that must first be seen."""
    if free.passes is not None:
        return free.passes
    return None if free.result_type and free.result_type.size > 1 else 1
