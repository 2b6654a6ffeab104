"""Byte-exact memory hooks on the heap: over-reads, misaligned and stray accesses, and who
corrupted what.
"""

from msgspec.structs import replace

from brklab._allocator.source import LinuxBreak, ModelSbrk
from brklab._checks.heap import HeapState
from brklab._checks.rules.placement import SHARED_TAIL
from brklab._exact.observer import Attempt, Observer
from brklab._image.operands import operands
from brklab._process.process import Process
from brklab._trace.blocks import Block
from brklab._trace.events import Damage, Stack
from brklab._words import Ranges

_ACCESS_LIMIT, _COPY_LIMIT = 1024, 32768
"""Each hooked access costs microseconds, so a call that clears a megabyte is watched in part."""
_OVERRUN_LIMIT = 128


class AccessWatch(Observer):
    """Hooks on the allocator's loads and stores. `accesses` counts those seen in this run."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._cpu = process.image.target.cpu
        self._has_kernel_break = isinstance(process.source, ModelSbrk | LinuxBreak)
        statics = process.static_spans
        self._ranges = Ranges.of_pages([process.heap.span, process.layout.mappings, *statics])
        self._hooks: list[int] = []
        self._in_call = False
        self._concerned: Block | None = None
        self.accesses = self._call_accesses = self._previous = self._overruns = 0
        self._seen: dict[str, Damage] = {}
        self._stores: dict[Block, tuple[int, bytes, Stack]] = {}

    def begin(self, process: Process, heap: HeapState) -> None:
        self._blocks = heap.blocks
        self.accesses = self._overruns = 0

    @property
    def switched_off(self) -> bool:
        return self._overruns >= _OVERRUN_LIMIT

    def before_call(self, attempt: Attempt) -> None:
        # The bytes that a call may copy earn it more accesses.
        copied = attempt.call.size if attempt.call.op == "realloc" else 0
        self._limit = _ACCESS_LIMIT + min(2 * copied, _COPY_LIMIT)
        machine = self._process.machine
        if not self._hooks and not self.switched_off:
            for start, end in self._ranges:
                self._hooks.append(machine.on_access("read", start, end, self._load))
                self._hooks.append(machine.on_access("write", start, end, self._store))
            machine.flush_code()
            machine.flush_tlb()
        self._in_call, self._concerned, self._call_accesses = True, attempt.old, 0
        self._seen, self._stores = {}, {}

    def after_call(self, attempt: Attempt) -> None:
        self._in_call = False
        self.accesses += self._call_accesses
        self._call_accesses, self._limit = 0, _COPY_LIMIT
        step, read = self._process.step, self._process.memory.read
        changed = [
            Damage(step, "changed", address, block.start, len(before), stack)
            for block, (address, before, stack) in self._stores.items()
            if read(address, len(before)) != before
        ]
        attempt.damage += [*self._seen.values(), *changed]

    def _victim(self, address: int, size: int) -> Block | None:
        """Count the access, check its alignment, and give the bystander that it touches."""
        self._call_accesses += 1
        if self._call_accesses == self._limit:
            self._overruns += self._in_call
            self._process.machine.remove_hooks(self._hooks)
        if not self._in_call:
            return None
        if "misaligned" not in self._seen and address % (width := self._needed(address, size)):
            self._note(Damage(self._process.step, "misaligned", address, 0, width))
        self._previous = address
        for block in self._blocks.touching(address, address + size):
            if block is not self._concerned:
                return block
        return None

    def _needed(self, address: int, size: int) -> int:
        """The alignment without which the real CPU would not make this access."""
        cpu, machine, width = self._cpu, self._process.machine, min(size, 4)
        if cpu.strict_alignment:
            return 8 if address % 8 == 4 and self._starts_doubleword(address) else width
        if not (cpu.word_aligned and address % width):
            return 1
        instruction = operands(self._process.image, machine.pc, thumb=machine.in_thumb)
        return width if instruction.mnemonic.startswith(cpu.word_aligned) else 1

    def _starts_doubleword(self, address: int) -> bool:
        """Unicorn makes a doubleword access as two words, of which this must be the first."""
        machine = self._process.machine
        if self._cpu.doubleword is None or self._previous == address - 4:
            return False
        mask, value = self._cpu.doubleword
        return (machine.peek(machine.pc) or 0) & mask == value and not machine.in_thumb

    def _note(self, damage: Damage) -> None:
        self._seen[damage.kind] = replace(damage, stack=self._process.stacks.of_access())

    def _load(self, address: int, size: int, _value: int) -> None:
        block = self._victim(address, size)
        if block and "read" not in self._seen:
            first = max(address, block.start)
            if first < block.end - SHARED_TAIL:
                self._note(Damage(self._process.step, "read", first, block.start, size))

    def _store(self, address: int, size: int, _value: int) -> None:
        block, top = self._victim(address, size), self._process.segment.top
        above_break = top < address + size <= self._process.heap.mapped_end
        if above_break and self._in_call and self._has_kernel_break and "stray" not in self._seen:
            self._note(Damage(self._process.step, "stray", max(address, top), 0, size))
        if block and block not in self._stores:
            start, end = max(address, block.start), min(address + size, block.end)
            before = self._process.memory.read(start, end - start)
            self._stores[block] = start, before, self._process.stacks.of_access()
