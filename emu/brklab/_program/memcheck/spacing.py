"""Spacing a program's blocks out: each is padded, and a freed one is held back for a while.

The allocator still does all the work, and the program gets its real addresses. Only the sizes that
it is asked for, and the times at which it hears of frees, are changed. Events show the calls as the
program made them.
"""

from collections import deque
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from brklab._allocator.call import Function, Role
from brklab._checks.judge import Judge
from brklab._checks.past import RECENT
from brklab._machine.convention import C
from brklab._machine.memory import READ_WRITE
from brklab._process.process import Process
from brklab._program.c_tracer import CTracer
from brklab._program.detours import Calls
from brklab._program.entries import Entry, OpenCall, Words
from brklab._program.failures import FAILURE_HOOK
from brklab._program.memcheck.accesses import AccessWatch
from brklab._trace.blocks import Block
from brklab._words import MIB

PADDING_SHARE, HELD_SHARE = 8, 4
"""Each may take one part in so many of the heap."""
_LEAST_PADDING, _MOST_PADDING = 16, 256
_MOST_HELD_BYTES = 32 * MIB
_OVERHEAD = 16


class Crowded(Exception):
    """An allocation failed, or died, and might not have done so in a heap that was not spaced."""


class _Held(NamedTuple):
    """A free that is put off: the call to make, and the memory that it will give back."""

    entry: Entry
    words: Words
    start: int
    size: int


class _Change(Struct, gc=False):
    """How the allocation under way differs from the program's. A realloc may be a `move`."""

    padding: int = 0
    move: Block | None = None
    is_retry: bool = False


class Spacing:
    """It stands between one program and its allocator. See `Memcheck` for the two switches."""

    def __init__(
        self,
        process: Process,
        tracer: CTracer,
        judge: Judge,
        watch: AccessWatch,
        *,
        spaces: bool,
        may_restart: bool,
    ) -> None:
        self._process, self._machine, self._tracer = process, process.machine, tracer
        self._blocks, self._capacity = judge.heap.blocks, judge.heap.header.capacity
        self._watch, self._state, allocator = watch, tracer.hooks.state, process.allocator
        self._spaces, self._may_restart = spaces and allocator.contract == "heap", may_restart
        self._pads = self._spaces and not allocator.block_size
        self._largest = {entry: self._largest_request(entry) for entry in tracer.entries}
        self._held: deque[_Held] = deque()
        self._held_bytes = self._padding_bytes = 0
        self._changes: dict[int, _Change] = {}
        self._statuses = {e: _status_of(e.function) for e in tracer.entries if e.op == "free"}
        self._has_spaced = self._has_own_new = self.was_crowded = False
        entries = {entry.function: entry for entry in reversed(tracer.entries)}
        self._alloc, self._free = (
            entries.get(allocator.functions.get(op)) for op in ("alloc", "free")
        )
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
        if "size" not in entry.slots:
            return 0
        limits = entry.function.largest("size"), self._process.allocator.max_size, self._capacity
        return min(limit for limit in limits if limit is not None)

    def _enter(self, opened: OpenCall) -> None:
        self._state.in_allocator = True
        if self._watch.to_undo:
            self._watch.undo_bad_writes()
        entry, old = opened.entry, self._blocks.at(opened.pointer) if opened.pointer else None
        if entry.op == "free":
            if old:
                self._free_block(opened, old)
            elif opened.pointer:
                self._tracer.answer(opened, self._statuses[entry] or 0)
        elif entry.allocates:
            self._allocate(opened, old)
        elif entry.op == "trim":
            self._tracer.detours.take(self._release(0), lambda: None)

    def _set(self, opened: OpenCall, role: Role, value: int) -> None:
        """At the entry of a call, change one of its arguments."""
        if (slot := opened.entry.slots.get(role)) is not None:
            C.set_argument(self._machine, slot, value, opened.sp)

    def _allocate(self, opened: OpenCall, old: Block | None) -> None:
        entry, size = opened.entry, opened.size * opened.count
        if opened.pointer and not old:
            self._set(opened, "pointer", 0)
        padding = self._padding_for(opened, size)
        change = self._changes[self._process.pid] = _Change(padding)
        if old and size and self._can_move(entry, old):
            change.move = old
            self._tracer.detours.take(self._move(opened, change), partial(self._moved, opened))
            return
        if old and "old_size" in entry.slots:
            self._set(opened, "old_size", old.size + self._watch.padding.get(old.start, 0))
        if padding:
            self._set(opened, "size", size + padding)
            if opened.count != 1:
                self._set(opened, "count", 1)

    def _padding_for(self, opened: OpenCall, size: int) -> int:
        # The first new may prove to be a client of malloc, which must then see the true size.
        if not (self._pads and size) or (opened.entry.is_operator and not self._has_own_new):
            return 0
        padding = _LEAST_PADDING if size < 128 else min(size >> 2 & -_LEAST_PADDING, _MOST_PADDING)
        if opened.alignment and opened.entry.function.needs_whole_multiples:
            padding += -padding % opened.alignment
        is_spare = PADDING_SHARE * (self._padding_bytes + padding) <= self._watch.smallest_heap
        return padding if is_spare and size + padding <= self._largest[opened.entry] else 0

    def _room_to_hold(self) -> int:
        return min(self._watch.smallest_heap // HELD_SHARE, _MOST_HELD_BYTES) * self._spaces

    def _hold(self, entry: Entry, words: Words, block: Block, padding: int) -> None:
        size = block.size + padding
        if "size" in entry.slots:
            words = entry.words({"size": size}, words)
        self._held.append(_Held(entry, words, block.start, size))
        self._held_bytes += size + _OVERHEAD
        self._has_spaced = True

    def _take_oldest(self) -> _Held:
        held = self._held.popleft()
        self._held_bytes -= held.size + _OVERHEAD
        if self._watch.shares_memory:
            self._watch.give_back(held.start, held.start + held.size)
        return held

    def _release(self, room: int) -> Calls:
        """Free the oldest blocks, until the rest fit in `room`."""
        while self._held_bytes > room or len(self._held) >= RECENT:
            held = self._take_oldest()
            yield held.entry.function.address, held.words

    def _free_block(self, opened: OpenCall, block: Block) -> None:
        """In the long run each free stands in for the oldest, which needs no call of our own."""
        entry, held, room = opened.entry, self._held, self._room_to_hold()
        padding, status = self._watch.padding.get(block.start, 0), self._statuses[entry]
        if status is None or block.size + padding + _OVERHEAD > room:
            if padding:
                self._set(opened, "size", block.size + padding)
            if self._watch.shares_memory:
                self._watch.give_back(block.start, block.end + padding)
            return
        self._hold(entry, opened.words, block, padding)
        if len(held) == 1 or (2 * self._held_bytes <= room and len(held) < RECENT):
            self._tracer.answer(opened, status)
        elif held[0].entry is entry and self._held_bytes - held[0].size - _OVERHEAD <= room:
            for slot, word in enumerate(self._take_oldest().words):
                if word != opened.words[slot]:
                    C.set_argument(self._machine, slot, word, opened.sp)
        else:
            release = self._release(max(room // 2, held[-1].size + _OVERHEAD))
            self._tracer.detours.take(release, partial(self._tracer.answer, opened, status))

    def _can_move(self, entry: Entry, old: Block) -> bool:
        """A realloc is made to move its block, so that a stale pointer shows."""
        alloc, free = self._alloc, self._free
        if not (alloc and free and old.placed) or 2 * old.size > self._room_to_hold():
            return False
        roles = alloc.slots.keys() | free.slots.keys()
        return "out" not in roles and roles <= entry.slots.keys() and "alignment" not in entry.slots

    def _move(self, opened: OpenCall, change: _Change) -> Calls:
        assert self._alloc and self._free and (old := change.move)
        values, size = opened.entry.values(opened.words), opened.size * opened.count
        self._moved_to = 0
        if size > self._largest[self._alloc]:
            return
        words = self._alloc.words(values | {"size": size + change.padding})
        start, kept = (yield self._alloc.function.address, words), min(size, old.size)
        memory = self._process.memory
        if start and all(memory.allows(at, kept, READ_WRITE) for at in (start, old.start)):
            memory.write(start, memory.read(old.start, kept))
            padding = self._watch.padding.get(old.start, 0)
            self._hold(self._free, self._free.words(values), old, padding)
            yield from self._release(self._room_to_hold())
        self._moved_to = start

    def _moved(self, opened: OpenCall) -> None:
        """Back at the entry of a realloc. If no new block was to be had, it runs as it was asked."""
        if self._moved_to:
            self._tracer.answer(opened, self._moved_to)
        else:
            self._changes[self._process.pid] = _Change()

    def _leave(self, opened: OpenCall, result: int | None) -> None:
        entry, watch, size = opened.entry, self._watch, opened.size * opened.count
        change = self._changes.pop(self._process.pid, None) if entry.allocates else None
        if change and not result and size:
            if result == 0 and self._can_retry(change):
                self._retry(opened)
                return
            self._refused(size)
        if opened.pointer and result is not None and (result or not entry.allocates or not size):
            if old := self._blocks.at(opened.pointer):
                self._padding_bytes -= watch.block_ended(old.start, old.size)
                if entry.op == "free" and self._statuses[entry] is None:
                    self._statuses[entry] = result
        if change and result:
            watch.block_began(result, size, change.padding)
            self._padding_bytes += change.padding
            self._has_spaced |= change.padding > 0
            self._has_own_new |= entry.is_operator
        self._state.in_allocator = False
        self._tracer.end(opened, result)

    def _can_retry(self, change: _Change) -> bool:
        return bool(change.padding or self._held) and not change.is_retry

    def _retry(self, opened: OpenCall) -> None:
        """At the return from a call that failed: give up all that is held, and ask as the program did."""
        self._changes[self._process.pid], entry, words = (
            _Change(is_retry=True),
            opened.entry,
            opened.words,
        )
        if old := self._blocks.at(opened.pointer):
            padding = self._watch.padding.get(old.start, 0)
            words = entry.words({"old_size": old.size + padding}, words)
        elif opened.pointer:
            words = entry.words({"pointer": 0}, words)
        status = 0

        def calls() -> Calls:
            nonlocal status
            yield from self._release(0)
            status = yield entry.function.address, words

        # The return hook then runs again, and reads this result.
        self._tracer.detours.take(calls(), lambda: self._machine.set_result(status))

    def _refused(self, size: int) -> None:
        """Padding cannot be taken back, and blocks that were held have moved the later ones."""
        if self._has_spaced and size <= self._capacity - self._blocks.bytes:
            self.was_crowded = True
            if self._may_restart:
                raise Crowded

    def before_fault(self) -> None:
        """A heap may assert that it has room, and then its call is not to be judged."""
        opened = self._tracer.open.get(self._process.pid)
        if opened and opened.entry.allocates:
            self._refused(opened.size * opened.count)

    def _is_between_calls(self) -> bool:
        return not self._state.in_allocator

    def _init(self, function: Function) -> None:
        """What is held may belong to a heap that is about to be made anew, so it is dropped."""
        if self._is_between_calls():
            self._held.clear()
            self._held_bytes = 0
            self._watch.add_pools(function.read_arguments(self._machine))

    def _tell_figures(self) -> None:
        """A program may test that all its memory has come back."""
        if self._is_between_calls() and self._held:
            self._state.in_allocator = True
            self._watch.undo_bad_writes()
            self._tracer.detours.take(self._release(0), self._resume)

    def _resume(self) -> None:
        self._state.in_allocator = False

    def _tell_size(self, function: Function) -> None:
        """A program may use all that it is told of, so it is told only what it asked for."""
        pointer = function.read_arguments(self._machine).get("pointer", 0)
        if self._is_between_calls() and (block := self._blocks.at(pointer)):
            C.return_now(self._machine, block.size)

    def _failure_hook(self) -> None:
        """The program must not hear of a failure that is brklab's doing."""
        change, opened = self._changes.get(pid := self._process.pid), self._tracer.open.get(pid)
        if change and (change.move or self._can_retry(change)):
            C.return_now(self._machine, 0)
        elif change and opened:
            self._refused(opened.size * opened.count)


def _status_of(free: Function) -> int | None:
    """What it returns when it succeeds; None if that must first be seen."""
    if free.passes is not None:
        return free.passes
    return None if free.result_type and free.result_type.size > 1 else 1
