"""Byte-exact memory hooks on the heap: over-reads, misaligned and stray accesses, and who
corrupted what.
"""

from msgspec.structs import replace

from brklab._allocator.source import LinuxBreak, ModelSbrk
from brklab._checks.heap import HeapState
from brklab._checks.rules.placement import SHARED_TAIL
from brklab._exact.observer import Attempt, Observer
from brklab._image.operands import operands
from brklab._machine.heap_filter import FilteredBlocks, HeapFilter, block_key
from brklab._process.process import Process
from brklab._trace.blocks import Block
from brklab._trace.events import Brk, Damage, Event, Stack
from brklab._words import Ranges

_ACCESS_LIMIT, _COPY_LIMIT = 1024, 32768
"""A suspect access costs microseconds, so a call that clears a megabyte is watched in part."""
_OVERRUN_LIMIT = 128


class AccessWatch(Observer):
    """Hooks on the allocator's loads and stores. `accesses` counts those seen in this run."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._cpu = process.image.target.cpu
        self._has_kernel_break = isinstance(process.source, ModelSbrk | LinuxBreak)
        statics = process.static_spans
        self._ranges = Ranges.of_pages([process.heap.span, process.layout.mappings, *statics])
        self._filter = HeapFilter(process.machine, self._look_closer)
        self._is_hooked = False
        self._concerned: Block | None = None
        self.accesses = self._limit = 0
        self._seen: dict[str, Damage] = {}
        self._stores: dict[Block, tuple[int, bytes, Stack]] = {}

    def begin(self, process: Process, heap: HeapState) -> None:
        assert not heap.blocks
        heap.blocks.placed = FilteredBlocks(self._filter)
        self._blocks = heap.blocks
        self.accesses = self._filter.overruns = self._filter.left = 0
        if self._has_kernel_break:
            process.listeners.append(self._follow_break)
        else:
            self._filter.top = 1 << 33

    def _follow_break(self, event: Event) -> None:
        if type(event) is Brk:
            self._filter.top = event.new

    @property
    def switched_off(self) -> bool:
        return bool(self._filter.overruns >= _OVERRUN_LIMIT)

    def before_call(self, attempt: Attempt) -> None:
        heap_filter, old = self._filter, attempt.old
        if not self._is_hooked:
            self._is_hooked = True
            heap_filter.watch(self._ranges)
        limit = _ACCESS_LIMIT
        if heap_filter.overruns >= _OVERRUN_LIMIT:
            limit = 0
        elif attempt.call.op == "realloc":
            limit += min(2 * attempt.call.size, _COPY_LIMIT)  # for the bytes that it may copy
        self._limit = heap_filter.left = limit
        self._concerned = old
        # The block of an interrupted call has ended, and another may have taken its place.
        is_live = old and old.placed and self._blocks.newest_at.get(old.start) is old
        heap_filter.concerned = block_key(old) if old and is_live else 0
        if self._has_kernel_break:
            heap_filter.top = self._process.heap.segment.top
        self._seen, self._stores = {}, {}

    def after_call(self, attempt: Attempt) -> None:
        self.accesses += self._limit - self._filter.left
        self._limit = self._filter.left = 0
        if not (self._seen or self._stores):
            return
        step, read = self._process.step, self._process.memory.read
        changed = [
            Damage(step, "changed", address, block.start, len(before), stack)
            for block, (address, before, stack) in self._stores.items()
            if read(address, len(before)) != before
        ]
        attempt.damage += [*self._seen.values(), *changed]

    def _look_closer(self) -> None:
        address, size = self._filter.address, self._filter.size
        if "misaligned" not in self._seen and address % (width := self._needed(address, size)):
            self._note(Damage(self._process.step, "misaligned", address, 0, width))
        touched = self._blocks.touching(address, address + size)
        bystander = next((block for block in touched if block is not self._concerned), None)
        (self._store if self._filter.is_write else self._load)(address, size, bystander)

    def _needed(self, address: int, size: int) -> int:
        """The alignment without which the real CPU would not make this access."""
        cpu, machine, width = self._cpu, self._process.machine, min(size, 4)
        if cpu.strict_alignment:
            return 8 if self._filter.starts_doubleword and not machine.in_thumb else width
        if not (cpu.word_aligned and address % width):
            return 1
        instruction = operands(self._process.image, machine.pc, thumb=machine.in_thumb)
        return width if instruction.mnemonic.startswith(cpu.word_aligned) else 1

    def _note(self, damage: Damage) -> None:
        self._seen[damage.kind] = replace(damage, stack=self._process.stacks.of_access())

    def _load(self, address: int, size: int, block: Block | None) -> None:
        if block and "read" not in self._seen:
            first = max(address, block.start)
            if first < block.end - SHARED_TAIL:
                self._note(Damage(self._process.step, "read", first, block.start, size))

    def _store(self, address: int, size: int, block: Block | None) -> None:
        top = self._process.segment.top
        above_break = top < address + size <= self._process.heap.mapped_end
        if above_break and self._has_kernel_break and "stray" not in self._seen:
            self._note(Damage(self._process.step, "stray", max(address, top), 0, size))
        if block and block not in self._stores:
            start, end = max(address, block.start), min(address + size, block.end)
            before = self._process.memory.read(start, end - start)
            self._stores[block] = start, before, self._process.stacks.of_access()
