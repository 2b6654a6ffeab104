"""A program stopped where its own start-up has made its allocator ready.

A Linux program's C library is no use before `main`. Go has set up its first thread and its arena
by `schedinit`, and has allocated nothing.
"""

from brklab._allocator.source import GivenPool
from brklab._errors import BrklabError
from brklab._image.model import Symbol
from brklab._process.faults import stop_fault
from brklab._process.heap_memory import START_UP_ROOM
from brklab._process.process import Process
from brklab._process.traps import Traps
from brklab._trace.case import Conditions
from brklab._trace.events import Grant
from brklab._words import PAGE

_BUDGET = 200_000_000
_CLEAR_OF_GOAL = 64


def start_up_goal(process: Process) -> Symbol | None:
    """The function at which to stop; None if the guest's start-up is not to be run."""
    if process.allocator.go:
        return process.image.function("runtime.schedinit")
    return process.image.function("main") if process.image.system == "linux" else None


def _prepare(process: Process, traps: Traps) -> None:
    machine, top = process.machine, process.layout.stack_top
    if traps.linux:
        # A pool takes the whole break, so the C library must then make do with mappings.
        process.reload(
            Conditions(limit=0 if isinstance(process.source, GivenPool) else START_UP_ROOM)
        )
        process.heap.mappings.end = process.heap.mappings.start + START_UP_ROOM
        traps.linux.start(process.image, top, ["guest"], {})
    else:
        # Zeros serve as no arguments, and as the page that Plan 9 shares with a proc.
        process.reload(Conditions(limit=0))
        machine.set_register(machine.target.registers.sp, top - PAGE)
        machine.set_result(top - PAGE // 2)


class StartUp:
    """Start-up runs once, outside any trace and any limit. `stack_top` is the sp for calls."""

    def __init__(self, process: Process, traps: Traps, goal: Symbol) -> None:
        self._process = process
        machine, image, memory = process.machine, process.image, process.memory
        _prepare(process, traps)
        hook = machine.on_code(goal.address, machine.stop)
        unwinding, process.stacks.on, traps.empty_files = process.stacks.on, False, True
        stop = process.run_within(image.entry, _BUDGET)
        process.stacks.on, traps.empty_files = unwinding, False
        machine.remove_hooks([hook])
        if stop.reason != "stopped" or stop.pc != image.target.instruction(goal.address):
            why = f"it exited with status {traps.status or 0}"
            if traps.status is None:
                why = (traps.fault or stop_fault(process, stop, _BUDGET)).message
            raise BrklabError(f"{image.name} did not get as far as {goal.name}: {why}")
        self.stack_top = machine.sp - _CLEAR_OF_GOAL
        self._registers = machine.save()
        self._top, self._regions = process.segment.top, process.heap.mappings.regions
        # A bss may be huge, and the pages of it that are still zero need no copy.
        spans = [pages for span in process.writable_spans() for pages in memory.used_pages(*span)]
        spans += [(a.address, a.address + len(a.data)) for a in image.loads if a.writable]
        spans.append((machine.sp, process.layout.stack_top))
        self._contents = [(start, memory.read(start, end - start)) for start, end in spans]

    def resume(self) -> None:
        """Bring a process that was just reloaded back to where start-up stopped."""
        process = self._process
        process.heap.resume(max(self._top, process.segment.top), self._regions)
        for address, content in self._contents:
            process.memory.write(address, content)
        process.machine.restore(self._registers)
        for start, end, _ in self._regions:
            process.emit(Grant(0, start, end - start, "mmap"))
