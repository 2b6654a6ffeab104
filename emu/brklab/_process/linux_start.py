"""A Linux program stopped at `main`: its C library is no use until its own start-up has run."""

from brklab._allocator.source import GivenPool
from brklab._errors import BrklabError
from brklab._image.model import Symbol
from brklab._process.faults import stop_fault
from brklab._process.heap_memory import START_UP_ROOM
from brklab._process.process import Process
from brklab._process.traps import Traps
from brklab._trace.case import Conditions
from brklab._trace.events import Grant

_BUDGET = 200_000_000
_CLEAR_OF_MAIN = 64


class LinuxStart:
    """Start-up runs once, outside any trace and any limit. `stack_top` is the sp for calls."""

    def __init__(self, process: Process, traps: Traps, main: Symbol) -> None:
        assert traps.linux
        self._process = process
        machine, image, top = process.machine, process.image, process.layout.stack_top
        # A pool takes the whole break, so the C library must then make do with mappings.
        process.reload(
            Conditions(limit=0 if isinstance(process.source, GivenPool) else START_UP_ROOM)
        )
        process.heap.mappings.end = process.heap.mappings.start + START_UP_ROOM
        traps.linux.start(image, top, ["guest"], {})
        hook = machine.on_code(main.address, machine.stop)
        unwinding, process.stacks.on = process.stacks.on, False
        stop = machine.run_within(image.entry, _BUDGET)
        process.stacks.on = unwinding
        machine.remove_hook(hook)
        if stop.reason != "stopped" or stop.pc != image.target.instruction(main.address):
            why = f"it exited with status {traps.status or 0}"
            if traps.status is None:
                why = (traps.fault or stop_fault(process, stop, _BUDGET)).message
            raise BrklabError(f"{image.name} did not get as far as main: {why}")
        self.stack_top = machine.sp - _CLEAR_OF_MAIN
        self._registers = machine.save()
        self._top, self._regions = process.segment.top, process.heap.mappings.regions
        spans = [*process.writable_spans(), (machine.sp, top)]
        self._contents = [(start, process.memory.read(start, end - start)) for start, end in spans]

    def resume(self) -> None:
        """Bring a process that was just reloaded back to `main`."""
        process = self._process
        process.heap.resume(max(self._top, process.segment.top), self._regions)
        for address, content in self._contents:
            process.memory.write(address, content)
        process.machine.restore(self._registers)
        for start, end, _ in self._regions:
            process.emit(Grant(0, start, end - start, "mmap"))
