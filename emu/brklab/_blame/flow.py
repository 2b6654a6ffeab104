"""Where each value in a short case came from: its instructions, linked by what they read."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from brklab._exact.observer import Attempt, Observer
from brklab._exact.session import Session
from brklab._image.operands import operands
from brklab._process.stacks import is_library
from brklab._trace.events import Stack
from brklab._words import WORD_MAX

_INSTRUCTION_LIMIT, _ACCESS_LIMIT = 6000, 20_000
_DEPTH = 8


class Node(Struct, eq=False):
    """One instruction as it ran, in call `step`. Set-up is step 0.

    `inputs` made what it read from registers and from the stack. `loads` are its reads of other
    memory. `callers` are the addresses of the calls that led to it, outermost first.
    """

    index: int
    pc: int
    thumb: bool
    step: int
    compares: bool
    callers: tuple[int, ...]
    inputs: list["Node"]
    loads: list["Load"] = []


class Load(NamedTuple):
    """`writer` is None if the allocator never stored there."""

    address: int
    value: int
    writer: Node | None


class Store(NamedTuple):
    node: Node
    address: int
    old: int
    new: int


class Flow(Observer):
    """It records from `start` until its limits, after which it is no longer `whole`.

    A library function, such as memset, counts as part of the instruction that called it. `ends` has
    the number of nodes when each call ended, and `results` the node that made each one's result.
    """

    def __init__(self, session: Session) -> None:
        self._process, self._machine = session.process, session.process.machine
        self._image, layout = session.process.image, session.process.layout
        self._stack = range(layout.stack_bottom, layout.stack_top)
        self._result = self._image.target.registers.result
        self.nodes: list[Node] = []
        self.stores: list[Store] = []
        self.ends: dict[int, int] = {}
        self.results: dict[int, Node | None] = {}
        self.answers: dict[str, Node | None] = {}
        self._registers: dict[str, Node] = {}
        self._memory: dict[int, Node] = {}
        self._frames: list[tuple[str, int]] = []
        self._function, self._accesses, self.whole = "", 0, True

    def start(self) -> None:
        machine = self._machine
        self._hooks = [
            machine.on_instructions(self._instruction, 0, 1 << 32),
            machine.on_access("read", 0, 1 << 32, self._load),
            machine.on_access("write", 0, 1 << 32, self._store),
        ]
        machine.flush_code()
        machine.flush_tlb()

    def stop(self) -> None:
        self._machine.remove_hooks(self._hooks)

    def _cut_short(self) -> None:
        self.whole = False
        self.stop()

    def _instruction(self, pc: int) -> None:
        machine, image = self._machine, self._image
        if pc == image.target.instruction(machine.home):
            self.answers[self._function] = self._registers.get(self._result)
            self._frames, self._registers, self._function = [], {}, ""
            return
        site = image.sites(pc)[-1]
        if is_library(site.function):
            return
        if len(self.nodes) >= _INSTRUCTION_LIMIT:
            return self._cut_short()
        if self._function and not site.offset and site.function != self._function:
            self._frames.append((self._function, self.nodes[-1].pc))
            self._registers.pop(self._result, None)
        elif site.function != self._function:
            while self._frames and self._frames.pop()[0] != site.function:
                pass
        self._function, thumb = site.function, machine.in_thumb
        used = operands(image, pc, thumb=thumb)
        inputs = [self._registers[name] for name in used.reads if name in self._registers]
        callers = tuple(address for _, address in self._frames)
        node = Node(len(self.nodes), pc, thumb, self._process.step, used.compares, callers, inputs)
        self.nodes.append(node)
        self._registers |= dict.fromkeys(used.writes, node)

    def _accessing(self) -> Node | None:
        self._accesses += 1
        if self._accesses == _ACCESS_LIMIT:
            self._cut_short()
        return self.nodes[-1] if self.nodes else None

    def _load(self, address: int, _size: int, _value: int) -> None:
        if node := self._accessing():
            writer = self._memory.get(address & -4)
            if address not in self._stack:
                node.loads.append(Load(address, self._machine.peek(address) or 0, writer))
            elif writer:
                node.inputs.append(writer)

    def _store(self, address: int, size: int, value: int) -> None:
        if node := self._accessing():
            self._memory |= dict.fromkeys(range(address & -4, address + size, 4), node)
            if address not in self._stack:
                old = self._machine.peek(address) or 0
                self.stores.append(Store(node, address, old, value & WORD_MAX))

    def after_call(self, attempt: Attempt) -> None:
        if self.whole:
            step = attempt.call.step
            self.ends[step] = len(self.nodes)
            self.results[step] = self.answers.get(attempt.call.entry.function)

    def stack_of(self, node: Node) -> Stack:
        addresses = node.pc, *reversed(node.callers)
        return tuple(site for pc in addresses for site in self._image.sites(pc))


def nearest_loads(seeds: Iterable[Node | None]) -> list[tuple[Node, Load]]:
    """The reads of the heap and of variables that the seeds' values were worked out from."""
    waiting = deque((seed, 0) for seed in seeds if seed)
    seen: set[Node] = set()
    found: list[tuple[Node, Load]] = []
    while waiting:
        node, depth = waiting.popleft()
        if node not in seen and depth <= _DEPTH:
            seen.add(node)
            found += [(node, load) for load in node.loads]
            # An instruction that only loads uses its registers for the address.
            if not node.loads or node.compares or not depth:
                waiting += ((each, depth + 1) for each in node.inputs)
    return found


def causes(seeds: Iterable[Node | None]) -> list[Node]:
    """Every node that the seeds depend on, through registers or memory, the nearest first."""
    found = list(dict.fromkeys(filter(None, seeds)))
    seen = set(found)
    for node in found:
        for each in *node.inputs, *(load.writer for load in node.loads):
            if each and each not in seen:
                seen.add(each)
                found.append(each)
    return found
