"""An image loaded on a machine, with its break, and the events that both give rise to."""

import re
from collections.abc import Iterable
from itertools import islice

from brklab._allocator.model import Allocator
from brklab._image.model import Image
from brklab._kernel.linux import helper_spans
from brklab._kernel.mappings import Mappings, Region
from brklab._kernel.segment import SIZE_CAP, Move, Segment
from brklab._loader.layout import Layout
from brklab._loader.loading import enable_fpu, load_image
from brklab._machine.convention import C, return_point
from brklab._machine.cpu import TOOL_SIZE, Machine
from brklab._machine.memory import NONE, READ_WRITE, Memory
from brklab._trace.case import Conditions
from brklab._trace.events import TRACE_VERSION, Brk, Emit, Grant, Header, Stack
from brklab._words import PAGE, Ranges, page_down, page_up, signed

STACK_DEPTH = 64
START_UP_ROOM = 16 << 20
"""What a Linux program may take before `main`, from the break and again by mmap."""
_WRAPPER = re.compile(r"_*(s?brk(_r)?|mmap(64)?|glibc_morecore|libc_do_syscall|dl_sysinfo_int80)")
_STACK_IN_USE = 16 * PAGE


class Process:
    """`reach` is the largest limit that `open_segment` will be given.

    Whoever makes or traces an allocator call sets `step` to its number while it runs, and a kernel
    with several procs keeps `pid` current. `spans` is more memory to reserve. `refusals` counts the
    requests for memory that were refused. Stacks cost time, and are empty without `unwinding`.
    """

    machine_type: type[Machine] = Machine

    def __init__(
        self,
        image: Image,
        allocator: Allocator,
        layout: Layout,
        reach: int | None,
        spans: Iterable[tuple[int, int]] = (),
    ) -> None:
        self.image, self.allocator, self.layout = image, allocator, layout
        self.emit: Emit = lambda _event: None
        self.step = self.pid = self.refusals = 0
        self.unwinding = True
        tool = image.target.memory.tool
        growth = SIZE_CAP if reach is None else min(reach + 2 * PAGE, SIZE_CAP)
        growth += START_UP_ROOM * (image.system == "linux")
        self.heap_span = layout.base, page_up(min(layout.start + growth, layout.ceiling))
        ram = [(layout.stack_bottom, layout.stack_top), *layout.ram]
        loaded = [(load.address, load.end) for load in image.loads]
        kernel = [layout.mappings, *helper_spans(image), (tool, tool + TOOL_SIZE)]
        self.memory = Memory([*loaded, *ram, self.heap_span, *kernel, *spans])
        self.machine = self.machine_type(image.target, image.model, self.memory)
        if image.system != "plan9":
            enable_fpu(self.machine)
        self._first_registers = self.machine.save()
        # A board's RAM is all there, wherever its sbrk has put the break.
        for start, end in [*ram, self.heap_span if layout.own else (layout.base, layout.start)]:
            self.memory.protect(start, end, READ_WRITE)
        load_image(self.memory, image)
        self.mappings = Mappings(self.machine, layout.mappings[0], self._mapping_changed)
        self._mapped_end = page_up(layout.start)
        self.open_segment(Conditions(limit=reach))

    def _mapping_changed(self, start: int, size: int, revoked: bool) -> None:
        self.emit(Grant(self.step, start, size, "mmap", revoked))

    def writable_spans(self) -> Ranges:
        """All memory, but for the stack, in which a guest can have left state."""
        loads = [(load.address, load.end) for load in self.image.loads if load.writable]
        heap = self.layout.base, self.segment.top if self.layout.own else self._mapped_end
        mapped = [(region.start, region.end) for region in self.mappings.regions]
        return Ranges.of_pages([*loads, *self.layout.ram, heap, *mapped])

    def reload(self, conditions: Conditions) -> None:
        """Put memory and registers back as they were first loaded, keeping translated code."""
        self.mappings.restore(())
        spans = self.writable_spans()
        if self.layout.own:
            spans = Ranges.of_pages([*spans, self.heap_span])  # nothing kept stores below the break
        for start, end in spans:
            self.memory.zero(start, end)
            for load in self.image.loads:
                if load.address < end and start < load.end:
                    self.memory.write(load.address, load.data)
        self.memory.zero(self.layout.stack_top - _STACK_IN_USE, self.layout.stack_top)
        self.machine.restore(self._first_registers)
        self.open_segment(conditions)

    def open_segment(self, conditions: Conditions) -> None:
        """Start the break afresh. A pool is a break that is already at its limit."""
        layout, allocator = self.layout, self.allocator
        start = layout.start
        if allocator.pool:
            start = page_up(start)
        elif allocator.sbrk and not allocator.own_sbrk:
            start += conditions.offset
        self.conditions = conditions
        self.segment = Segment(
            data_base=layout.data_base,
            base=layout.base,
            start=start,
            top=page_up(start) if layout.by_page else start,
            ceiling=layout.ceiling,
            limit=layout.default_limit if conditions.limit is None else conditions.limit,
            shared=conditions.segment == "shared",
            resize=lambda _old, new: self.map_heap(new),
        )
        self.map_heap(page_up(start))
        self._limit_mappings()
        if allocator.pool:
            self.segment.sbrk(self.segment.highest - start)

    def resume(self, top: int, regions: tuple[Region, ...]) -> None:
        """After `reload`, take the memory that start-up took. It does not count against limits."""
        segment = self.segment
        segment.cap += top - segment.top
        segment.top = top
        self.map_heap(page_up(top))
        self.mappings.restore(regions)
        self._limit_mappings()

    def _limit_mappings(self) -> None:
        """A guest may map as much again as its break may grow by."""
        mappings, limit, area_end = self.mappings, self.conditions.limit, self.layout.mappings[1]
        used = mappings.regions[-1].end if mappings.regions else mappings.start
        mappings.end = area_end if limit is None else min(used + page_down(limit), area_end)

    def map_heap(self, end: int) -> None:
        """Give the guest the heap's pages up to `end`, and release the rest."""
        if self.layout.own:
            return
        old, self._mapped_end = self._mapped_end, end
        if end > old:
            self.memory.protect(old, end, READ_WRITE)
        elif end < old:
            self.memory.protect(end, old, NONE)
            self.memory.zero(end, old)
            self.machine.flush_tlb()

    def header(self, *, driven: bool) -> Header:
        allocator, segment = self.allocator, self.segment
        capacity = segment.highest - segment.start
        if allocator.array:
            capacity = allocator.array[1]
        elif not allocator.pool:
            mappings = self.mappings
            capacity += sum(size for _, size in self.statics()) + mappings.end - mappings.start
        return Header(
            version=TRACE_VERSION,
            guest=self.image.name,
            target=self.image.target.name,
            contract=allocator.contract,
            segment=self.conditions.segment,
            start=segment.start,
            top=segment.top,
            capacity=capacity,
            alignment=allocator.alignment,
            driven=driven,
            limit=self.conditions.limit,
            offset=self.conditions.offset,
            cursor=self.cursor(),
        )

    def statics(self) -> list[tuple[int, int]]:
        """The start and size of each part of the image in which a heap may place blocks."""
        if self.allocator.array:
            return [self.allocator.array]
        layout = self.layout
        if self.allocator.contract != "heap" or self.allocator.pool:
            return (
                [(layout.region[0], layout.region[1] - layout.region[0])] if layout.region else []
            )
        spans = [(load.address, load.end) for load in self.image.loads if load.writable]
        # The memory of the guest's own break, or a heap's whole region, may lie in a segment.
        low, high = (layout.start, layout.ceiling) if layout.own else layout.region or (0, 0)
        spans = [part for a, b in spans for part in ((a, min(b, low)), (max(a, high), b))]
        spans += [layout.region] if layout.region else []
        return [(start, end - start) for start, end in spans if start < end]

    def cursor(self) -> int:
        return self.memory.word(self.allocator.cursor) if self.allocator.cursor else 0

    def return_addresses(self, pc: int) -> list[int]:
        home = self.machine.home
        addresses = islice(self.image.debug.callers(pc, self.machine), STACK_DEPTH)
        return [address for address in addresses if address != home]

    def stack(self, pc: int) -> Stack:
        """The stack of the stopped CPU, whose current instruction is at `pc`."""
        if not self.unwinding:
            return ()
        return self.image.sites(pc) + self.image.call_sites(self.return_addresses(pc))

    def callers(self) -> Stack:
        """At a function's first instruction, the stack of whoever called it."""
        if not self.unwinding:
            return ()
        machine = self.machine
        if found := self.return_addresses(machine.pc):
            return self.image.call_sites(found)
        address = return_point(machine)[0]
        return () if address == machine.home else self.image.call_sites([address])

    def trap_stack(self) -> Stack:
        """In a system call: the stack of whoever called the stub, if the trap is in one."""
        if not self.unwinding:
            return ()
        stack = self.stack(self.machine.pc - self.image.target.traps.size)
        in_stub = stack[0].function.removeprefix("runtime.").strip("_") in ("brk", "")
        return self.past_wrappers(stack[1:] if in_stub and len(stack) > 1 else stack)

    def past_wrappers(self, stack: Stack) -> Stack:
        """A C library only passes a heap's request on. An arena's sbrk is part of the arena."""
        if self.allocator.contract == "heap":
            while len(stack) > 1 and _WRAPPER.fullmatch(stack[0].function):
                stack = stack[1:]
        return stack

    def plan9_brk(self, address: int) -> Move:
        """Serve and record a `brk_` trap."""
        return self.record(self.segment.plan9_brk(address), self.trap_stack())

    def model_sbrk(self) -> None:
        """At the first instruction of the guest's sbrk, answer in its place."""
        assert self.allocator.sbrk
        increment = signed(self.allocator.sbrk.read_arguments(self.machine)["size"])
        move = self.segment.sbrk(increment)
        if increment:
            self.record(move, self.past_wrappers(self.callers()))
        C.return_now(self.machine, move.result)

    def record(self, move: Move, stack: Stack) -> Move:
        self.refusals += bool(move.error)
        self.emit(Brk(self.step, move.request, move.old, move.new, move.error, stack, self.pid))
        return move
