"""Programs that loop for ever: whether they make progress, and what their summary should say."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from brklab._checks.judge import Judge
from brklab._image.libraries import own_frames
from brklab._image.model import Image
from brklab._image.places import frame
from brklab._machine.cpu import Machine, Stop
from brklab._machine.memory import READ
from brklab._process.process import Process
from brklab._text import count
from brklab._trace.blocks import Block
from brklab._trace.events import Fault, Site

_SHORTEST_STRETCH, _LONGEST_STRETCH = 2_500, 4_000_000
_HANDLER = re.compile(r"\w+_IRQHandler|(SysTick|PendSV)_Handler|xPort\w+Handler|\w+_isr|isr_\w+")
_VECTOR_TABLES = "g_pfnVectors", "__isr_vector", "__Vectors", "vector_table", "_vectors", "vectors"
_FIRST_INTERRUPT, _VECTORS = 14, 512
_NAMES_SHOWN, _SITES_SHOWN, _PERIODS = 4, 5, 4
# Where ARM's memory map has peripherals, external devices and the CPU's own registers.
_DEVICE_RANGES = (
    range(0x40000000, 0x60000000),
    range(0xA0000000, 0xE0000000),
    range(0xE0000000, 0xF0000000),
)
_NEAR_MEMORY = 1 << 20
_WAITS = bytes.fromhex("30bf"), bytes.fromhex("aff30380")
# In Thumb, ARM and x86: a jump to itself.
_SPINS = bytes.fromhex("fee7"), bytes.fromhex("feffffea"), bytes.fromhex("ebfe")


def _code(machine: Machine, start: int, size: int) -> bytes:
    return machine.memory.read(start, size) if machine.memory.allows(start, size, READ) else b""


def is_waiting(machine: Machine) -> bool:
    """Whether the last instruction was one that waits for an interrupt."""
    waits = bytes.fromhex(machine.target.code.halt), *_WAITS
    return _code(machine, machine.pc - 4, 4).endswith(waits)


def has_halted(machine: Machine) -> bool:
    return is_waiting(machine) or _code(machine, machine.pc, 4).startswith(_SPINS)


class Waking:
    """A runner for which a wait for an interrupt ends at once.

    A wait ends a stretch, which is charged in full. So stretches shrink to fit the work between
    two waits.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine, self._stretch = machine, _LONGEST_STRETCH // 64

    def run(self, address: int, budget: int) -> Stop:
        while True:
            stop = self._machine.run(address, stretch := min(self._stretch, budget))
            budget -= stretch
            if stop.reason != "spent" or budget <= 0:
                return stop
            fitting = self._stretch // 2 if is_waiting(self._machine) else self._stretch * 2
            self._stretch = min(max(fitting, _SHORTEST_STRETCH), _LONGEST_STRETCH)
            address = self._machine.resume_address


class Progress:
    """Whether a program still makes allocator calls. `look` now and then, with what it has run."""

    def __init__(self, judge: Judge, budget: int) -> None:
        self._judge, self._budget = judge, budget
        self._calls = self._last_call = self._longest_pause = 0

    def look(self, instructions: int) -> None:
        if self._judge.calls > self._calls:
            self._longest_pause = max(self._longest_pause, instructions - self._last_call)
            self._calls, self._last_call = self._judge.calls, instructions

    def goes_on(self) -> bool:
        """Once the budget is spent. A pause like the earlier ones is no end."""
        self.look(self._budget)
        pause = self._budget - self._last_call
        return self._calls > 0 and pause <= max(self._budget // 10, self._longest_pause)


def with_device_advice(process: Process, fault: Fault) -> Fault:
    """For a stray load or store where a board would have a device."""
    address, image, layout = fault.address or 0, process.image, process.layout
    is_hosted = image.system == "linux" or image.is_go
    edges = process.segment.top, layout.stack_bottom, layout.stack_top
    if is_hosted or not fault.message.startswith(("read", "write")) or fault.step:
        return fault
    for devices in _DEVICE_RANGES:
        if address in devices and all(abs(address - edge) > _NEAR_MEMORY for edge in edges):
            what, option = fault.message.partition(",")[0], f"{devices.start:#x}+{len(devices):#x}"
            advice = f"where there is no memory. If that is a device, add --mmio {option}"
            return replace(fault, message=f"{what}, {advice}, with =VALUE for what it should read")
    return fault


def growth_notes(judge: Judge) -> Iterator[str]:
    """A site keeps growing if blocks from each period of the run are still live at its end."""
    sites: dict[Site, list[Block]] = {}
    for block in judge.heap.blocks:
        if block.made.stack:
            sites.setdefault(own_frames(block.made.stack)[0], []).append(block)
    last = max((block.made.step for blocks in sites.values() for block in blocks), default=0)
    growing = [
        (sum(block.size for block in blocks), len(blocks), frame(site))
        for site, blocks in sites.items()
        if len({_PERIODS * (block.made.step - 1) // last for block in blocks}) == _PERIODS
        and last > judge.calls // 2
    ]
    for size, blocks, place in sorted(growing, reverse=True)[:_SITES_SHOWN]:
        yield f"live bytes keep growing at {place}: now {size:,}, in {count(blocks, 'block')}"


def _handlers(image: Image) -> dict[int, str]:
    """By address. One that many vectors or names share is only the default."""
    named = [s for s in image.symbol_table if s.kind == "function" and _HANDLER.fullmatch(s.name)]
    vectors: list[int] = []
    if table := next(
        (image.symbols[name] for name in _VECTOR_TABLES if name in image.symbols), None
    ):
        words = image.read(table.address, min(table.size, 4 * _VECTORS) & -4)
        vectors = list(memoryview(words[: len(words) & -4]).cast("I"))[_FIRST_INTERRUPT:]
    sharers = Counter(symbol.address for symbol in named) | Counter(vectors)
    sharers[image.address_of("Default_Handler") or 0] += 2
    found = (image.function_at(image.target.instruction(at)) for at in sharers if sharers[at] == 1)
    return {symbol.address: symbol.name for symbol in found if symbol and symbol.address in sharers}


class HandlerWatch:
    """brklab raises no interrupt, so a handler runs only if the program calls it."""

    def __init__(self, process: Process) -> None:
        image = process.image
        self._unrun = {} if image.system == "linux" or image.is_go else _handlers(image)
        for address in self._unrun:
            process.machine.on_entry(address, partial(self._ran, address))

    def _ran(self, address: int) -> None:
        self._unrun.pop(address, None)

    def notes(self) -> Iterator[str]:
        if names := sorted(self._unrun.values()):
            more = f", and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
            handlers = count(len(names), "interrupt handler")
            listed = ", ".join(names[:_NAMES_SHOWN]) + more
            yield f"{handlers} never ran, since brklab raises no interrupts: {listed}"
