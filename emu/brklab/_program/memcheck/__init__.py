"""`--memcheck`: checking a C program's use of its blocks."""

from collections.abc import Iterable, Iterator

from brklab._checks.judge import Judge
from brklab._process.process import Process
from brklab._program.c_tracer import CTracer
from brklab._program.launch import ProgramEnd, SpacingRule
from brklab._program.memcheck.accesses import AccessWatch
from brklab._program.memcheck.heap_map import HeapMap
from brklab._program.memcheck.routines import RoutineWatch
from brklab._program.memcheck.spacing import Crowded, Spacing

__all__ = ["Crowded", "Memcheck"]


class Memcheck:
    """All its parts, on one process."""

    def __init__(self, process: Process, tracer: CTracer, judge: Judge, rule: SpacingRule) -> None:
        from brklab._program.memcheck.leaks import LeakScan  # numpy is slow to import

        self._process, self._tracer = process, tracer
        self._heap = heap = HeapMap(process, tracer, judge.heap)
        watch = AccessWatch(process, tracer, judge, heap)
        self._routines = RoutineWatch(process, tracer.hooks, watch, heap.shadow)
        self._spacing = Spacing(process, tracer, judge.heap, heap, watch, rule)
        self._leaks = LeakScan(process, tracer, judge, heap.owned)
        tracer.on_switch = self._switched

    def _switched(self) -> None:
        pid, tracer = self._process.pid, self._tracer
        tracer.hooks.state.in_allocator = pid in tracer.open or pid in tracer.detours.active
        self._routines.switched()

    def finish(self, end: ProgramEnd, other_stacks: Iterable[bytes]) -> None:
        """`other_stacks` are those of the procs that are not on the CPU."""
        if end.is_orderly:
            self._leaks.report(other_stacks, was_stopped=end.is_cut_short)
        elif end.fault:
            self._spacing.before_fault()

    def notes(self) -> Iterator[str]:
        if self._heap.shares_memory:
            traced = self._process.allocator.functions["alloc"].name
            yield f"only the heap of {traced} was checked, and not malloc's; --preset chooses which"
        if self._spacing.has_spaced:
            yield "the peak break includes the padding and the freed blocks that --memcheck held"
        if self._spacing.was_crowded:
            yield "an allocation failed that might have fitted without --memcheck's padding"
