"""Watching a program's loads and stores. The hook in C flags them, and this decides."""

import re
from collections import Counter

from brklab._allocator.call import POOLS, Role
from brklab._allocator.source import LinkerRegion, StaticArrays
from brklab._checks.judge import Judge
from brklab._checks.rules.accesses import Access, bad_access
from brklab._image.libraries import own_frames
from brklab._machine.memory import WRITE
from brklab._process.process import Process
from brklab._program.c_tracer import CTracer
from brklab._program.memcheck.shadow import STRETCH, Shadow
from brklab._trace.events import Brk, Event, Grant, Site, Stack
from brklab._words import WORD_MAX, Area

_INSPECTORS = re.compile(r"_*(libc_|int_|dl)?(mall(info|opt)|malloc_(stats|info|update|usable))\w*")
_HITS_BEFORE_MUTING, _VERDICTS_PER_LINE, _UNDO_LIMIT = 2000, 16, 1 << 16
_LEAST_HEADER = 8


class AccessWatch:
    """It follows which memory is the heap's and which is in live blocks, and reports the rest.

    `padding` has the bytes that were added to each live block. `smallest_heap` is the
    size of the smallest pool, array or break that has held a block. Bad writes are noted `to_undo`.
    """

    def __init__(self, process: Process, tracer: CTracer, judge: Judge) -> None:
        self._process, self._judge, self._hooks = process, judge, tracer.hooks
        self.memory = memory = Shadow(tracer.hooks)
        self.padding: dict[int, int] = {}
        self.to_undo: list[tuple[int, bytes]] = []
        self.smallest_heap = judge.heap.header.capacity
        self._known = Area(0, 0)
        self._hits, self._verdicts = Counter[int](), dict[tuple[Site, bool], set[int]]()
        image, allocator = process.image, process.allocator
        inspectors = *allocator.queries, *allocator.init
        self._inspectors = {image.entry_site(each.address).function for each in inspectors}
        main = image.function("main")
        self._files = {entry.site.file for entry in tracer.entries}
        self._files -= {"", image.entry_site(main.address).file if main else ""}
        malloc, traced = image.function("_malloc_r", "malloc"), tracer.entries
        self.shares_memory = bool(malloc) and all(
            e.function.address != malloc.address for e in traced if malloc
        )
        """Whether the C library's malloc, which is not traced, may take memory in its calls."""
        tracer.hooks.use_shadow(memory.address, self._flagged)
        memory.watch(process.layout.start, process.heap.span[1])
        memory.watch(*process.layout.mappings)
        for array in process.source.areas if isinstance(process.source, StaticArrays) else ():
            self.add_pool(array.start, array.end)
        if isinstance(source := process.source, LinkerRegion) and not self.shares_memory:
            self.add_pool(source.start, source.end)
        process.listeners.append(self._follow_growth)
        process.memory.watcher = self._kernel_access

    def add_pool(self, start: int, end: int) -> None:
        if start < end <= WORD_MAX:
            self.memory.watch(start, end)
            self.memory.claim(start, end)
            self.smallest_heap = min(self.smallest_heap, end - start)

    def add_pools(self, values: dict[Role, int]) -> None:
        """Those that an init call is given."""
        for pool, size, end in POOLS:
            if start := values.get(pool):
                self.add_pool(start, values.get(end, start + values.get(size, 0)))

    def give_back(self, start: int, end: int) -> None:
        """A block is about to reach the allocator, which may pass it on to the C library."""
        area = self._judge.heap.area_holding(start, end)
        if self.shares_memory and not (area and area.name):
            self._disown(start, end)

    def _follow_growth(self, event: Event) -> None:
        """What a call takes from the kernel is the heap's. What the program takes is its own."""
        if type(event) is Brk:
            start, end, grows = *sorted((event.old, event.new)), event.new > event.old
        elif type(event) is Grant and event.source == "mmap":
            start, end, grows = event.start, event.start + event.size, not event.revoked
        else:
            return
        if grows and event.step and not self.shares_memory:
            self.memory.claim(start, end)
        else:
            self._disown(start, end)

    def _disown(self, start: int, end: int) -> None:
        self.memory.heap.remove(start, end)
        self.memory.forbid(start, end)
        self._known = Area(0, 0)

    def block_began(self, start: int, size: int, padding: int) -> None:
        self.padding[start], known = padding, self._known
        if known[0] <= start < known[1] - size - padding or self._claim(
            start, start + size + padding
        ):
            self.memory.allow(start, size)

    def _claim(self, start: int, end: int) -> bool:
        """Of memory that nobody declared, only a block and what must be its header are the heap's.

        Says whether the block lies in memory that the allocator has.
        """
        memory, heap = self.memory, self._judge.heap
        if (area := heap.area_holding(start, start + 1)) is None or end > WORD_MAX:
            return False
        known = memory.heap.stretch_at(start)
        if start not in memory.heap or known.end < end:
            if area.name:
                self.smallest_heap = min(self.smallest_heap, area.size)
            memory.watch(area.start, area.end)
            header = 0 if self.shares_memory and not area.name else _LEAST_HEADER
            memory.claim(max(start - header, area.start), min(max(end, start + 1), area.end))
        self._known = memory.heap.stretch_at(start)
        return True

    def undo_bad_writes(self) -> None:
        """The allocator must find its headers whole, or the run could not go on."""
        while self.to_undo:
            self._process.memory.write(*self.to_undo.pop())

    def _flagged(self) -> None:
        seen = self._hooks.seen
        if self.check(seen.address, seen.size, bool(seen.is_write)):
            self._hits[seen.pc] += 1
            if self._hits[seen.pc] >= _HITS_BEFORE_MUTING:
                self._hooks.mute(seen.pc)

    def _kernel_access(self, address: int, size: int, is_write: bool) -> None:
        if not (self._hooks.state.in_allocator or self._hooks.state.in_routine):
            self.check(address, size, is_write)

    def check(self, address: int, size: int, is_write: bool, *, at_entry: bool = False) -> bool:
        """Says whether the access is bad. It may be the work of a function that is `at_entry`."""
        if (bad := self._first_bad(address, end := min(address + size, 1 << 32))) is None:
            return False
        stacks = self._process.stacks
        if at_entry:
            stack = (self._process.image.entry_site(self._process.machine.pc), *stacks.callers())
        else:
            stack = stacks.at_any_instruction()
        if self._is_allocators(stack):
            return True
        if is_write:
            self._keep_for_undo(bad, end)
        own = own_frames(stack)
        # A verdict searches all recent frees, so a line that errs in a loop gets only a few.
        verdicts = self._verdicts.setdefault((own[0], is_write), set())
        if self._judge.calls not in verdicts and len(verdicts) < _VERDICTS_PER_LINE:
            verdicts.add(self._judge.calls)
            by = stack[-len(own) - 1].function if len(own) < len(stack) else ""
            access = Access(address, size, is_write, bad, own, by)
            if fault := bad_access(
                self._judge.heap, access, lambda b: self.padding.get(b.start, 0)
            ):
                self._judge.report(fault)
        return True

    def _first_bad(self, address: int, end: int) -> int | None:
        """On the way, the shadow learns of live blocks and of memory that is not the heap's."""
        memory, blocks = self.memory, self._judge.heap.blocks
        while address < end and (address := memory.first_unknown(address, end)) >= 0:
            if block := next(blocks.touching(address, address + 1), None):
                start, stop = block.start, block.end
            elif address in memory.heap:
                return address
            else:
                start, stop, _ = memory.heap.stretch_at(address)
            start = max(start, address - address % STRETCH)
            memory.allow(start, stop - start)
            address = stop
        return None

    def _is_allocators(self, stack: Stack) -> bool:
        """Its statistics, walks and set-up are not traced, but may read and write all the heap."""
        names = (site.function for site in stack)
        return stack[0].file in self._files or any(
            name in self._inspectors or _INSPECTORS.fullmatch(name) for name in names
        )

    def _keep_for_undo(self, start: int, end: int) -> None:
        memory, end = self._process.memory, min(end, start + _UNDO_LIMIT)
        if len(self.to_undo) >= _UNDO_LIMIT or not memory.allows(start, end - start, WRITE):
            return
        for low, high in [
            *((b.start, b.end) for b in self._judge.heap.blocks.touching(start, end)),
            (end, end),
        ]:
            if start < low:
                self.to_undo.append((start, memory.read(start, low - start)))
            start = high
