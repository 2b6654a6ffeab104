"""Calling an allocator's functions one at a time, each within an instruction budget."""

import struct
from collections.abc import Callable, Mapping

from msgspec import Struct

from brklab._allocator.call import FIXED, POOLS, Function, Role
from brklab._errors import BrklabError
from brklab._loader.guest import Guest
from brklab._loader.loading import constructors, thread_set_up
from brklab._machine.cpu import Stop
from brklab._process.faults import stop_fault
from brklab._process.locks import Locks
from brklab._process.process import Process
from brklab._process.start_up import StartUp, start_up_goal
from brklab._process.traps import Traps, replace_functions
from brklab._trace.case import Conditions
from brklab._trace.events import Event, Fault
from brklab._trace.forms import OPERATORS, is_new, throws

_INIT_BUDGET, _CONSTRUCTOR_BUDGET = 200_000_000, 20_000_000
_SIGN = 1 << 31
SCRATCH_SIZE = 2048
_REGIONS, _OUT = SCRATCH_SIZE, SCRATCH_SIZE + 256
"""Where the `regions` and `out` roles point in the scratch page. Each caller has its own `out`."""
_FIGURE_WORDS = struct.Struct("<100I")


class InitRefused(BrklabError):
    """The allocator's init call failed, perhaps only with a pool of this size."""


class OpenCall(Struct, gc=False):
    """A call that has been set up, with the value of each role."""

    function: Function
    values: Mapping[Role, int]


class Caller:
    """A process whose functions brklab calls, one at a time.

    `fixed` holds the roles' values for every call after `start` that gives them none. `notes`
    say what the first `start` had to leave out, and `statuses` hold what the last one's init calls
    returned. After a call that did not return, `gave_up` says that C++ allows it not to, and
    `ran_out` that its budget was spent.
    """

    def __init__(self, guest: Guest, reach: int | None) -> None:
        self.process = Process(guest, reach)
        self.traps = Traps(self.process)
        self.traps.stop_at_throws()
        self.sbrk_watch = replace_functions(self.process)
        self.locks = Locks(self.process, self.traps.die)
        self.stack_top = guest.layout.stack_top
        self.fixed: dict[Role, int] = {"alignment": guest.allocator.alignment}
        self.notes: list[str] = []
        self.statuses: dict[Function, int] = {}
        self.gave_up = self.ran_out = False
        self.init_budget = _INIT_BUDGET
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
        self.locks.reset()
        process.step, self.locks.judged = 0, False
        with process.collecting() as events:
            if self._start_up:
                self._start_up.resume()
            self._initialise([*self._set_up, *process.allocator.init])
        self.locks.reset()
        return events

    def _initialise(self, functions: list[Function]) -> None:
        process, allocator = self.process, self.process.allocator
        scratch, pools = process.machine.scratch, process.heap.pools
        table = b"".join(struct.pack("<II", pool.start, pool.size) for pool in pools) + bytes(8)
        process.memory.write(scratch, bytes(SCRATCH_SIZE) + table)
        if allocator.go:
            # Go throws if the counter that a free is given falls below zero.
            process.memory.write(scratch, struct.pack("<Q", 1 << 62))
        self.fixed = dict.fromkeys(FIXED, 0)
        self.fixed |= {"scratch": scratch, "regions": scratch + _REGIONS}
        self.fixed["block_size"], self.fixed["alignment"] = (
            allocator.block_size,
            allocator.alignment,
        )
        for roles, pool in zip(POOLS, pools, strict=False):
            self.fixed |= zip(roles, (pool.start, pool.size, pool.end), strict=True)
        for function in functions:
            if (result := self.call(function, {}, lambda: self.init_budget)) is None:
                break
            status = self.statuses[function] = function.read_status(process.machine)
            given = f" for a pool of {pools[0].size:,} bytes" if pools else ""
            if function.fails(status):
                got, wanted = map(function.shown, (status, function.passes or 0))
                raise InitRefused(f"{function.name} returned {got}{given}, and success is {wanted}")
            if function.gives_context:
                if not result:
                    raise InitRefused(f"{function.name} returned NULL{given}")
                self.fixed["context"] = result

    def call(
        self, function: Function, values: Mapping[Role, int], budget: Callable[[], int]
    ) -> int | None:
        """The function's result; or None, once the fault that ended it has been emitted.

        `budget` is asked again when it runs out, because it may grow with the memory in use.
        """
        result = self.finish(self.open(function, values, self.stack_top), function.address, budget)
        lowered = values.get("size", 0) & _SIGN and function == self.process.source.sbrk
        # Only the next answer shows whether the break did come down.
        if lowered and result is not None and self.call(function, {"size": 0}, budget) is None:
            return None
        return result

    def open(self, function: Function, values: Mapping[Role, int], stack_top: int) -> OpenCall:
        """Set a call up, so that it can run from the function's address."""
        machine = self.process.machine
        known = {**self.fixed, **values}
        known["out"], self.gave_up = machine.scratch + _OUT + 4 * self.locks.caller, False
        function.prepare_call(machine, known, stack_top)
        return OpenCall(function, known)

    def finish(self, call: OpenCall, address: int, budget: Callable[[], int]) -> int | None:
        """Run a call to its end from `address`, and give its result as `call` does."""
        process, spent = self.process, budget()
        stop = process.run_within(address, spent)
        while stop.reason == "spent" and (more := budget() - spent) > 0:
            stop, spent = process.run_within(process.machine.resume_address, more), spent + more
        return self.close(call, stop, spent)

    def close(self, call: OpenCall, stop: Stop, spent: int) -> int | None:
        """The result of a call whose last run ended so, after `spent` instructions in all."""
        process, traps, function = self.process, self.traps, call.function
        self.ran_out = stop.reason == "spent"
        if stop.reason == "returned":
            if unbalanced := self.locks.settle(function.name, function.address):
                process.emit(unbalanced)
            return function.read_result(process.machine, call.values)
        if traps.status is not None:
            message = f"{function.name} ended the program, with status {traps.status!r}"
            fault = Fault(process.step, "abort", message, process.stacks.of_trap())
        else:
            fault = traps.fault or stop_fault(process, stop, spent)
        deliberate = fault.check in ("abort", "crash") and fault.address is None
        refused = traps.threw and process.allocator.allocates(function)
        self.gave_up = refused or (deliberate and self._in_throwing_new(function))
        if not self.gave_up:
            process.emit(fault)
        return None

    def figures(self, budget: Callable[[], int]) -> tuple[int, ...] | None:
        """The allocator's statistics; or None, once the fault of one of them has been emitted."""
        memory, out = self.process.memory, self.process.machine.scratch + _OUT
        answers: dict[object, tuple[int, ...]] = {}
        values = []
        for figure in self.process.allocator.figures:
            function = figure.function
            # One call may fill in several figures.
            if (call := (function.address, function.arguments)) not in answers:
                memory.write(out, bytes(_FIGURE_WORDS.size))
                if (answer := self.call(function, {}, budget)) is None:
                    return None
                written = _FIGURE_WORDS.unpack(memory.read(out, _FIGURE_WORDS.size))
                answers[call] = written if "out" in function.arguments else (answer,)
            values.append(answers[call][function.word])
        return tuple(values)

    def _in_throwing_new(self, called: Function) -> bool:
        """The other forms of new may call one that throws, which may also abort or trap."""
        image, machine = self.process.image, self.process.machine
        if not is_new(called.form) or throws(called.form):
            return throws(called.form)
        frames = machine.pc, *self.process.stacks.return_addresses(machine.pc)
        symbols = filter(
            None, (image.function_at(image.target.instruction(pc) - 1) for pc in frames)
        )
        return any(throws(OPERATORS.get(symbol.name, "")) for symbol in symbols)
