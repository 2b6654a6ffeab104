"""Watching a program's loads and stores. The hook in C flags them, and this decides."""

import re
from collections import Counter

from brklab._checks.judge import Judge
from brklab._checks.rules.accesses import Access, bad_access
from brklab._image.libraries import own_frames
from brklab._machine.memory import WRITE
from brklab._process.process import Process
from brklab._program.c_tracer import CTracer
from brklab._program.memcheck.heap_map import HeapMap
from brklab._trace.events import Site, Stack

_INSPECTORS = re.compile(r"_*(libc_|int_|dl)?(mall(info|opt)|malloc_(stats|info|update|usable))\w*")
_HITS_BEFORE_MUTING, _VERDICTS_PER_LINE, _UNDO_LIMIT = 2000, 16, 1 << 16


class AccessWatch:
    """It reports a program's bad accesses. What its bad writes replaced is kept `to_undo`."""

    def __init__(self, process: Process, tracer: CTracer, judge: Judge, heap: HeapMap) -> None:
        self._process, self._judge, self._hooks, self._heap = process, judge, tracer.hooks, heap
        self.to_undo: list[tuple[int, bytes]] = []
        self._bytes_to_undo = 0
        self._hits, self._verdicts = Counter[int](), dict[tuple[Site, bool], set[int]]()
        image, allocator, main = process.image, process.allocator, process.image.function("main")
        inspectors = *allocator.queries, *allocator.init
        self._inspectors = {image.entry_site(each.address).function for each in inspectors}
        self._files = {entry.site.file for entry in tracer.entries}
        self._files -= {"", image.entry_site(main.address).file if main else ""}
        tracer.hooks.use_shadow(heap.shadow.address, self._flagged)
        process.memory.watcher = self._kernel_access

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
        process, end = self._process, min(address + size, 1 << 32)
        if (bad := self._heap.first_bad(address, end)) is None:
            return False
        if at_entry:
            stack = (process.image.entry_site(process.machine.pc), *process.stacks.callers())
        else:
            stack = process.stacks.at_any_instruction()
        own = own_frames(stack)
        if self._is_allocators(stack, own[0]):
            return True
        if is_write:
            self._keep_for_undo(bad, min(end, bad + _UNDO_LIMIT))
        # A verdict searches all recent frees, so a line that errs in a loop gets only a few.
        verdicts, judge = self._verdicts.setdefault((own[0], is_write), set()), self._judge
        if judge.calls not in verdicts and len(verdicts) < _VERDICTS_PER_LINE:
            verdicts.add(judge.calls)
            by = stack[-len(own) - 1].function if len(own) < len(stack) else ""
            access = Access(address, size, is_write, bad, own, by)
            if violation := bad_access(judge.heap, access, self._heap.padding):
                judge.report(violation)
        return True

    def _is_allocators(self, stack: Stack, own: Site) -> bool:
        """Its statistics, walks and set-up are not traced, but may read and write all the heap."""
        names = (site.function for site in stack)
        return not self._files.isdisjoint((stack[0].file, own.file)) or any(
            name in self._inspectors or _INSPECTORS.fullmatch(name) for name in names
        )

    def _keep_for_undo(self, start: int, end: int) -> None:
        """Only what lies between live blocks and their padding, which the allocator never reads."""
        memory = self._process.memory
        if self._bytes_to_undo >= _UNDO_LIMIT or not memory.allows(start, end - start, WRITE):
            return
        blocks, padding = self._judge.heap.blocks, self._heap.padding
        near = *blocks.placed.starting_below(start, 1), *blocks.touching(start, end)
        live = [(block.start, block.end + padding.get(block.start, 0)) for block in near]
        for low, high in *live, (end, end):
            if start < low:
                self.to_undo.append((start, memory.read(start, low - start)))
                self._bytes_to_undo += low - start
            start = max(start, high)

    def undo_bad_writes(self) -> None:
        """The allocator must find its headers whole, or the run could not go on."""
        self._bytes_to_undo = 0
        while self.to_undo:
            self._process.memory.write(*self.to_undo.pop())
