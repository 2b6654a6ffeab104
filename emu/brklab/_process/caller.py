"""Calling an allocator's functions one at a time, each within an instruction budget."""

import struct
from collections.abc import Callable, Mapping

from brklab._allocator.call import Function, Role
from brklab._errors import BrklabError
from brklab._loader.guest import Guest
from brklab._loader.loading import constructors, thread_set_up
from brklab._process.faults import stop_fault
from brklab._process.process import Process
from brklab._process.start_up import StartUp, start_up_goal
from brklab._process.traps import Traps, replace_functions
from brklab._trace.case import Conditions
from brklab._trace.events import Event, Fault

_INIT_BUDGET, _CONSTRUCTOR_BUDGET = 200_000_000, 20_000_000
_SIGN = 1 << 31
_REGIONS = 2048
"""Where the table for the `regions` role lies in the scratch page."""


class InitRefused(BrklabError):
    """The allocator's init call would not take a pool of this size."""


class Caller:
    """A process whose functions brklab calls, one at a time.

    `fixed` holds the values of the roles that are the same for every call after `start`. `notes`
    say what the first `start` had to leave out.
    """

    def __init__(self, guest: Guest, reach: int | None) -> None:
        self.process = Process(guest, reach)
        self.traps = Traps(self.process)
        replace_functions(self.process)
        self.stack_top = guest.layout.stack_top
        self.fixed: dict[Role, int] = {}
        self.notes: list[str] = []
        self._start_up: StartUp | None = None
        self._set_up: list[Function] | None = None

    def _prepare(self) -> list[Function]:
        """Once: what stands in for start-up each time, unless the guest's own can run."""
        process, image = self.process, self.process.image
        if goal := start_up_goal(process):
            self._start_up = StartUp(process, self.traps, goal)
            self.stack_top = self._start_up.stack_top
            return []
        functions = [*thread_set_up(image), *constructors(image)]
        if image.system != "bare":
            return functions
        # A board's constructors may wait for a device, which is no fault of the allocator's.
        process.reload(process.heap.conditions)
        usable = []
        for function in functions:
            self.traps.reset()
            with process.collecting() as faults:
                result = self.call(function, {}, lambda: _CONSTRUCTOR_BUDGET)
            if result is not None:
                usable.append(function)
            elif isinstance(fault := faults[-1], Fault):
                self.notes.append(f"the constructor {function.name} was left out: {fault.message}")
        return usable

    def start(self, conditions: Conditions) -> list[Event]:
        """Bring the guest to where the allocator is ready, and give the events on the way."""
        process = self.process
        if self._set_up is None:
            self._set_up = self._prepare()
        process.reload(conditions)
        self.traps.reset()
        process.step = 0
        with process.collecting() as events:
            if self._start_up:
                self._start_up.resume()
            self._initialise([*self._set_up, *process.allocator.init])
        return events

    def _initialise(self, functions: list[Function]) -> None:
        process = self.process
        scratch, segment = process.machine.scratch, process.segment
        pool, size = segment.start, segment.top - segment.start
        process.memory.write(scratch, bytes(_REGIONS) + struct.pack("<4I", pool, size, 0, 0))
        if process.allocator.go:
            # Go throws if the counter that a free is given falls below zero.
            process.memory.write(scratch, struct.pack("<Q", 1 << 62))
        self.fixed = {
            "context": 0,
            "scratch": scratch,
            "pool": pool,
            "pool_size": size,
            "pool_end": pool + size,
            "regions": scratch + _REGIONS,
        }
        for function in functions:
            result = self.call(function, {}, lambda: _INIT_BUDGET)
            if result is None:
                break
            if function.gives_context:
                if not result:
                    raise InitRefused(f"{function.name} returned NULL for a pool of {size:,} bytes")
                self.fixed["context"] = result

    def call(
        self, function: Function, values: Mapping[Role, int], budget: Callable[[], int]
    ) -> int | None:
        """The function's result; or None, once the fault that ended it has been emitted.

        `budget` is asked again when it runs out, because it may grow with the memory in use.
        """
        process, machine, traps = self.process, self.process.machine, self.traps
        known = {**self.fixed, **values}
        function.prepare_call(machine, known, self.stack_top)
        spent = budget()
        stop = process.run_within(function.address, spent)
        while stop.reason == "spent" and (more := budget() - spent) > 0:
            stop, spent = process.run_within(machine.resume_address, more), spent + more
        if stop.reason == "returned":
            result = function.read_result(machine, known)
            if function == process.source.sbrk and values.get("size", 0) & _SIGN:
                # Only the next answer shows whether the break did come down.
                return result if self.call(function, {"size": 0}, budget) is not None else None
            return result
        if traps.status is not None:
            message = f"{function.name} ended the program, with status {traps.status!r}"
            process.emit(Fault(process.step, "abort", message, process.stacks.of_trap()))
        else:
            process.emit(traps.fault or stop_fault(process, stop, spent))
        return None
