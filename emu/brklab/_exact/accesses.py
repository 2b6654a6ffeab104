"""Byte-exact memory hooks on the heap: over-reads, misaligned accesses, and who corrupted what."""

from msgspec.structs import replace

from brklab._process.faults import access_stack
from brklab._process.process import Process
from brklab._trace.blocks import Block, LiveBlocks
from brklab._trace.events import Damage, Stack
from brklab._words import Ranges

_ACCESS_LIMIT, _COPY_LIMIT = 1024, 32768
"""Each hooked access costs microseconds, so a call that clears a megabyte is watched in part."""
_OVERRUN_LIMIT = 128
# Boundary-tag heaps keep a field in the last word of the block below, and may load it early.
_SHARED_TAIL = 4


class AccessWatch:
    """Between `begin` and `end`, it looks at the allocator's loads and stores."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._cpu = process.image.target.cpu
        statics = [(start, start + size) for start, size in process.statics()]
        self._ranges = Ranges.of_pages([process.heap_span, process.layout.mappings, *statics])
        self._hooks: list[int] = []
        self._blocks: LiveBlocks | None = None
        self._concerned: Block | None = None
        self.accesses = self._previous = self._overruns = 0
        self._seen: dict[str, Damage] = {}
        self._stores: dict[Block, tuple[int, bytes, Stack]] = {}

    def reset(self) -> None:
        self._overruns = 0

    @property
    def gave_up(self) -> bool:
        return self._overruns >= _OVERRUN_LIMIT

    def begin(self, blocks: LiveBlocks, concerned: Block | None, copied: int) -> None:
        """`copied` is how many bytes the call may copy, which earns it more accesses."""
        self._limit = _ACCESS_LIMIT + min(2 * copied, _COPY_LIMIT)
        machine = self._process.machine
        if not self._hooks and not self.gave_up:
            for start, end in self._ranges:
                self._hooks.append(machine.on_access("read", start, end, self._load))
                self._hooks.append(machine.on_access("write", start, end, self._store))
            machine.flush_code()
            machine.flush_tlb()
        self._blocks, self._concerned, self.accesses = blocks, concerned, 0
        self._seen, self._stores = {}, {}

    def end(self) -> list[Damage]:
        self._blocks = None
        step, read = self._process.step, self._process.memory.read
        changed = [
            Damage(step, "changed", address, block.start, len(before), stack)
            for block, (address, before, stack) in self._stores.items()
            if read(address, len(before)) != before
        ]
        return [*self._seen.values(), *changed]

    def _victim(self, address: int, size: int) -> Block | None:
        """Count the access, check its alignment, and give the bystander that it touches."""
        if self._blocks is None:
            return None
        self.accesses += 1
        if self.accesses == self._limit:
            self._overruns += 1
            while self._hooks:
                self._process.machine.remove_hook(self._hooks.pop())
        if self._cpu.strict_alignment and "misaligned" not in self._seen:
            width = 8 if address % 8 == 4 and self._starts_doubleword(address) else min(size, 4)
            self._previous = address
            if address % width:
                self._note(Damage(self._process.step, "misaligned", address, 0, width))
        for block in self._blocks.touching(address, address + size):
            if block is not self._concerned:
                return block
        return None

    def _starts_doubleword(self, address: int) -> bool:
        """Unicorn makes a doubleword access as two words, of which this must be the first."""
        machine = self._process.machine
        if self._cpu.doubleword is None or self._previous == address - 4:
            return False
        mask, value = self._cpu.doubleword
        return (machine.peek(machine.pc) or 0) & mask == value and not machine.in_thumb

    def _note(self, damage: Damage) -> None:
        self._seen[damage.kind] = replace(damage, stack=access_stack(self._process))

    def _load(self, address: int, size: int, _value: int) -> None:
        block = self._victim(address, size)
        if block and "read" not in self._seen:
            first = max(address, block.start)
            if first < block.end - _SHARED_TAIL:
                self._note(Damage(self._process.step, "read", first, block.start, size))

    def _store(self, address: int, size: int, _value: int) -> None:
        block = self._victim(address, size)
        if block and block not in self._stores:
            start, end = max(address, block.start), min(address + size, block.end)
            before = self._process.memory.read(start, end - start)
            self._stores[block] = start, before, access_stack(self._process)
