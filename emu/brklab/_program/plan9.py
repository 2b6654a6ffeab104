"""Running a program on the Plan 9 kernel, and saying how it ended."""

from typing import Protocol

from msgspec.structs import replace

from brklab._kernel.plan9.kernel import Ending, Kernel
from brklab._kernel.segment import Move
from brklab._machine.cpu import Stop
from brklab._machine.timeshared import TimesharedMachine
from brklab._process.faults import stop_fault, trap_fault, watch_aborts
from brklab._process.process import Process
from brklab._program.go_test import CoverageFiles
from brklab._program.launch import Launch, ProgramEnd
from brklab._trace.events import Fault, Stack

_FRAMES_IN_ALL = 2000
"""A fault is one line of a trace, and lines are limited."""


class Plan9Process(Process):
    machine_type = TimesharedMachine
    machine: TimesharedMachine


class CallTracer(Protocol):
    """Calls are recorded as they return, which is their true order only if none is preempted."""

    def holds(self) -> bool:
        """Whether the current proc must not be preempted."""

    def step(self) -> int:
        """The number of the call that the current proc is in, or 0."""


def fault_of(process: Process, cause: Stop | int) -> Fault:
    """For a stray access or a bad instruction, or a CPU exception by its number."""
    return stop_fault(process, cause) if isinstance(cause, Stop) else trap_fault(process, cause)


class Plan9System:
    """One run of one program."""

    def __init__(self, process: Plan9Process, launch: Launch, tracer: CallTracer) -> None:
        self._process, self._launch, self._tracer = process, launch, tracer
        self.kernel = kernel = Kernel(
            process.machine, process.image.content, launch, self._move_break
        )
        kernel.procs.on_switch = self._switched
        kernel.scheduler.holds.append(tracer.holds)
        kernel.scheduler.is_watchman = self._in_sysmon
        self._abort: Fault | None = None
        watch_aborts(process, self._aborted)

    def _move_break(self, address: int, several_procs: bool) -> Move:
        process = self._process
        process.segment.shared = several_procs or process.heap.conditions.segment == "shared"
        return process.plan9_brk(address)

    def _switched(self, pid: int) -> None:
        self._process.pid = pid
        self._process.step = self._tracer.step()

    def _aborted(self, fault: Fault) -> None:
        self._abort = fault
        self._process.machine.stop()

    def _in_sysmon(self) -> bool:
        return any(site.function == "runtime.sysmon" for site in self._stack())

    def _stack(self) -> Stack:
        process = self._process
        in_call = self.kernel.procs.current.wait is not None
        return process.stacks.at(process.machine.pc - in_call * process.image.target.traps.size)

    def run(self, budget: int) -> ProgramEnd:
        image = self._process.image
        # A path would put the length of a temporary folder's name into the trace.
        name = image.name.rpartition("/")[2]
        arguments = self._launch.arguments
        coverage = CoverageFiles(self.kernel.namespace, arguments if image.is_go else ())
        ending = self.kernel.run(image.entry, (name, *arguments), budget)
        coverage.save()
        notes = tuple(
            f"{call} is not supported; the guest got an error" for call in self.kernel.unsupported
        )
        if ending.reason == "exit":
            return ProgramEnd(ending.text, notes=notes)
        if ending.reason == "limit":
            return ProgramEnd(limit=ending.text, notes=notes)
        # A tracer that stops the program has reported its fault already.
        if not self._abort and ending.reason == "stopped":
            return ProgramEnd(notes=notes)
        fault = self._abort or self._fault(ending, budget)
        return ProgramEnd(notes=notes, fault=fault, has_spent_budget=ending.reason == "budget")

    def other_stacks(self) -> list[bytes]:
        """The stacks and registers of the procs that are not on the CPU."""
        procs = self.kernel.procs
        others = [proc for proc in procs.living.values() if proc is not procs.current]
        registers = (proc.registers.context for proc in others if proc.registers)
        return [*(proc.stack for proc in others), *registers]

    def _fault(self, ending: Ending, budget: int) -> Fault:
        process = self._process
        if ending.cause is not None:
            return fault_of(process, ending.cause)
        if ending.reason == "budget":
            fault = stop_fault(process, Stop("spent", process.machine.pc), budget)
            procs = self._proc_stacks()
            return replace(fault, procs=procs if len(procs) > 1 else ())
        procs = self._proc_stacks()
        message = "deadlock: every proc waits, and nothing is left to wake one"
        return Fault(process.step, "hang", message, procs[0][1], procs=procs)

    def _proc_stacks(self) -> tuple[tuple[int, Stack], ...]:
        procs, stacks = self.kernel.procs, []
        running = procs.current
        depth = max(_FRAMES_IN_ALL // len(procs.living), 2)
        for proc in list(procs.living.values()):
            procs.load(proc)
            stacks.append((proc.pid, self._stack()[:depth]))
        self._switched(running.pid)
        return tuple(stacks)
