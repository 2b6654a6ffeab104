"""`--memcheck`: checking a C program's use of its blocks."""

from brklab._checks.judge import Judge
from brklab._process.process import Process
from brklab._program.c_tracer import CTracer
from brklab._program.memcheck.accesses import AccessWatch
from brklab._program.memcheck.leaks import LeakScan
from brklab._program.memcheck.routines import RoutineWatch
from brklab._program.memcheck.spacing import Crowded, Spacing

__all__ = ["Crowded", "Memcheck"]


class Memcheck:
    """All its parts, on one process. Unless it `spaces` blocks out, the heap is as without it.

    If it `may_restart`, it raises `Crowded` once that spacing may have changed the program's course.
    """

    def __init__(
        self, process: Process, tracer: CTracer, judge: Judge, *, spaces: bool, may_restart: bool
    ) -> None:
        watch = AccessWatch(process, tracer, judge)
        routines = RoutineWatch(process, tracer.hooks, watch)
        self.spacing = Spacing(
            process, tracer, judge, watch, spaces=spaces, may_restart=may_restart
        )
        self.leaks = LeakScan(process, tracer, judge, watch.memory)

        def switched() -> None:
            is_busy = process.pid in tracer.open or process.pid in tracer.detours.active
            tracer.hooks.state.in_allocator = is_busy
            routines.switched()

        tracer.on_switch = switched
