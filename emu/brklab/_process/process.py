"""An image loaded on a machine, and the events that it gives rise to."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

from brklab._image.plan9_abi import plan9_abi
from brklab._kernel.linux import helper_spans
from brklab._kernel.mappings import Mappings
from brklab._kernel.segment import Move, Segment
from brklab._loader.areas import LONGEST_PADDING
from brklab._loader.guest import Guest
from brklab._loader.loading import load_image, prepare_cpu
from brklab._machine.convention import C
from brklab._machine.cpu import TOOL_SIZE, Machine, Stop
from brklab._machine.exclusives import Exclusives
from brklab._machine.memory import READ_WRITE, Memory
from brklab._process.heap_memory import HeapMemory, heap_span
from brklab._process.stacks import Stacks
from brklab._trace.case import Conditions
from brklab._trace.events import TRACE_VERSION, Brk, Emit, Event, Grant, Header, Stack
from brklab._words import PAGE, Ranges, signed

_STACK_IN_USE = 16 * PAGE


class Process:
    """A guest in memory, with its CPU, its heap and its stream of events.

    `reach` is the largest limit that the heap will be opened with, and `spans` is more memory to
    reserve. Whoever makes or traces an allocator call sets `step` to its number while it runs, and
    a kernel with several procs keeps `pid` current. `refusals` counts refused requests for memory,
    `sbrk_calls` those that the model answered, and `requests` all of any kind.
    If it `judges_stack`, the guest's own sbrk is left free to enter the reserved stack. While that
    function runs, the process is `in_own_sbrk`.
    """

    machine_type: type[Machine] = Machine
    heap_type: type[HeapMemory] = HeapMemory

    def __init__(
        self, guest: Guest, reach: int | None, spans: Iterable[tuple[int, int]] = ()
    ) -> None:
        self.image, self.layout = image, layout = guest.image, guest.layout
        self.allocator, self.source = guest.allocator, guest.source
        self.listeners: list[Emit] = []
        self.step = self.pid = self.refusals = self.sbrk_calls = self.requests = 0
        self.judges_stack = self.in_own_sbrk = False
        tool, span = image.target.memory.tool, heap_span(guest, reach)
        ram = [(layout.stack_bottom, layout.stack_top), *layout.ram]
        loaded = [(load.address, load.end) for load in image.loads]
        kernel = [layout.mappings, *helper_spans(image), (tool, tool + TOOL_SIZE)]
        self.memory = Memory([*loaded, *ram, span, *kernel, *spans])
        self.machine = self.machine_type(image.target, image.model, self.memory)
        prepare_cpu(self.machine, image)
        self._first_registers = self.machine.save()
        self.stacks, self.exclusives = Stacks(guest, self.machine), Exclusives(self.machine)
        for start, end in ram:
            self.memory.protect(start, end, READ_WRITE)
        mappings = Mappings(self.machine, layout.mappings[0], self._mapping_changed)
        self.heap = self.heap_type(guest, self.machine, span, mappings)
        load_image(self.memory, image)
        self.heap.open(Conditions(limit=reach))

    @cached_property
    def static_spans(self) -> list[tuple[int, int]]:
        """The source's areas, joined where only padding lies between them."""
        spans: list[tuple[int, int]] = []
        for start, end, _ in self.source.areas:
            near = spans and start - spans[-1][1] < LONGEST_PADDING
            spans.append((spans.pop()[0] if near else start, end))
        return spans

    @property
    def segment(self) -> Segment:
        return self.heap.segment

    @property
    def _is_mendable(self) -> bool:
        return bool(self.allocator.go and plan9_abi(self.image.target.name).rewrite_exclusives)

    def run_within(self, address: int, budget: int) -> Stop:
        """Run one thread. The few instructions that Go uses and its CPU lacks are rewritten."""
        stop = self.machine.run_within(address, budget)
        while stop.reason == "invalid" and self._is_mendable and self.exclusives.rewrite(stop.pc):
            stop = self.machine.run_within(stop.pc, budget)
        return stop

    def emit(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)

    @contextmanager
    def collecting(self) -> Iterator[list[Event]]:
        """The events of a block of code."""
        events: list[Event] = []
        self.listeners.append(events.append)
        try:
            yield events
        finally:
            self.listeners.remove(events.append)

    def _mapping_changed(self, start: int, size: int, revoked: bool) -> None:
        self.emit(Grant(self.step, start, size, "mmap", revoked))

    def writable_spans(self) -> Ranges:
        """All memory, but for the stack, in which a guest can have left state."""
        loads = [(load.address, load.end) for load in self.image.loads if load.writable]
        return Ranges.of_pages([*loads, *self.layout.ram, *self.heap.in_use()])

    def code_spans(self) -> Ranges:
        """Where the guest's own instructions lie."""
        loads = [(load.address, load.end) for load in self.image.loads if load.executable]
        return Ranges.of_pages([*loads, *helper_spans(self.image)])

    def reload(self, conditions: Conditions) -> None:
        """Put memory and registers back as they were first loaded, keeping translated code."""
        self.heap.mappings.restore(())
        spans = self.writable_spans()
        if self.heap.always_there:
            spans.add(*self.heap.span)  # nothing kept stores below the break
        for start, end in spans:
            self.memory.zero(start, end)
            for load in self.image.loads:
                if load.address < end and start < load.end:
                    self.memory.write(load.address, load.data)
        self.memory.zero(self.layout.stack_top - _STACK_IN_USE, self.layout.stack_top)
        self.machine.restore(self._first_registers)
        self.in_own_sbrk = False
        self.heap.open(conditions)
        if conditions.dirty:
            self.heap.soil()

    def header(self, *, driven: bool) -> Header:
        conditions = self.heap.conditions
        return Header(
            version=TRACE_VERSION,
            guest=self.image.name,
            target=self.image.target.name,
            contract=self.allocator.contract,
            segment=conditions.segment,
            start=self.segment.start,
            top=self.segment.top,
            capacity=self.heap.capacity(),
            alignment=self.allocator.alignment,
            driven=driven,
            limit=conditions.limit,
            offset=conditions.offset,
            cursor=self.cursor(),
            regions=conditions.regions,
            dirty=conditions.dirty,
        )

    def grant_areas(self) -> None:
        """Tell the listeners of the parts of the image in which the heap may place blocks."""
        for start, end in self.static_spans:
            self.emit(Grant(0, start, end - start, "static"))

    def cursor(self) -> int:
        return self.memory.word(self.allocator.cursor) if self.allocator.cursor else 0

    def plan9_brk(self, address: int) -> Move:
        """Serve and record a `brk_` trap."""
        return self.record(self.segment.plan9_brk(address), self.stacks.of_trap())

    def model_sbrk(self) -> None:
        """At the first instruction of the guest's sbrk, answer in its place."""
        assert self.source.model_sbrk
        size = self.source.model_sbrk.read_arguments(self.machine)["size"]
        C.return_now(self.machine, self.answer_sbrk(size))

    def answer_sbrk(self, size: int) -> int:
        """At that instruction, the result for this word as the increment."""
        self.sbrk_calls += 1
        self.requests += 1
        if not size:
            return self.heap.segment.current_break()
        move, stacks = self.heap.segment.sbrk(signed(size)), self.stacks
        return self.record(move, stacks.past_wrappers(stacks.callers())).result

    def record(self, move: Move, stack: Stack) -> Move:
        if move.error:
            self.refusals += 1
        self.emit(Brk(self.step, move.request, move.old, move.new, move.error, stack, self.pid))
        return move
