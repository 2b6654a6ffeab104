"""Two callers on one CPU: the first is stopped inside a call, and the second makes whole calls.

The first goes on early only while the second waits for it. A caller waits when it meets a modelled
lock, asks the kernel to wait, or runs for so long that it may be spinning on a lock of its own.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from brklab._allocator.call import Function, Role
from brklab._machine.cpu import Stop
from brklab._process.caller import Caller, OpenCall
from brklab._process.locks import Hold, LockName
from brklab._process.points import Point, indivisible_code
from brklab._process.threads import SecondThread
from brklab._trace.events import Fault, Stack

_TURN, _WAITS_IN_A_DEADLOCK = 10_000, 8
# Go checks each frame against the bounds of its thread's first stack, which may have 8 KiB.
_STACK_GAP, _GO_STACK_GAP = 16 << 10, 2 << 10

Budget = Callable[[], int]


class _Suspended(NamedTuple):
    """A call goes on from `address`; or that is None, and it has ended with `result`."""

    call: OpenCall
    registers: bytes
    address: int | None
    result: int | None = None


class Pause(NamedTuple):
    """All but memory, at an interruption. The first call stands at `stack`, if stacks are on."""

    first: _Suspended
    stack: Stack
    held: dict[LockName, Hold]
    second_registers: bytes
    second_stack: int


class Interleaver:
    """After `pause`, `interrupt` lets the second caller `call`, and `resume` ends the first call.

    `has_waited` says that the second caller had to let the first go on.
    """

    def __init__(self, caller: Caller) -> None:
        self._caller, self._process, self._machine = caller, caller.process, caller.process.machine
        self._is_indivisible = indivisible_code(caller.process)
        self.thread = SecondThread(caller)
        self.has_waited = False

    def pause(
        self, function: Function, values: Mapping[Role, int], point: Point | None, budget: Budget
    ) -> Pause:
        """Make the first call as far as a point; or to its end, if it does not stop there."""
        caller, machine = self._caller, self._machine
        call = caller.open(function, values, caller.stack_top)
        at_entry, stack = machine.save(), Stack()
        stop = self._run_to(function.address, point, budget())
        if self._is_waiting(stop) and not caller.locks.excludes_others:
            stack = self._process.stacks.at_any_instruction()
            first = self._suspended(call)
        elif self._is_waiting(stop) or stop.reason == "spent":
            first = self._ended(call, caller.finish(call, machine.resume_address, budget))
        else:
            first = self._ended(call, caller.close(call, stop, budget()))
        lowest = min(machine.sp, caller.stack_top) if first.address else caller.stack_top
        machine.restore(at_entry)
        gap = _GO_STACK_GAP if self._process.allocator.go else _STACK_GAP
        self.thread.create()
        return Pause(first, stack, dict(caller.locks.held), machine.save(), lowest - gap)

    def _run_to(self, address: int, point: Point | None, budget: int) -> Stop:
        machine, visits = self._machine, 0
        if point is None:
            return self._process.run_within(address, budget)

        def visit() -> None:
            nonlocal visits
            if (visits := visits + 1) == point.visit:
                (machine.stop_before_access if point.accesses else machine.stop)()

        hooks = [machine.on_code(point.pc, visit)]
        if not machine.expects_hooks:
            machine.forget_code(point.pc)
        stop = self._process.run_within(address, budget)
        machine.remove_hooks(hooks)
        return stop

    def interrupt(self, pause: Pause) -> bool:
        """Memory must be as `pause` left it. Says whether the first call is still alive."""
        self._pause, self._first, self.has_waited = pause, pause.first, False
        self._caller.locks.held = dict(pause.held)
        self._caller.traps.reset()
        return self._first.address is not None or self._first.result is not None

    def call(self, function: Function, values: Mapping[Role, int], budget: Budget) -> int | None:
        """A whole call of the second caller, as `Caller.call` makes it."""
        caller = self._caller
        self._switch(self._pause.second_registers, second=True)
        call = caller.open(function, values, self._pause.second_stack)
        address, spent, waits = function.address, 0, 0
        while self._first.address is not None:
            if not self._is_waiting(stop := self._take_turn(address, budget)):
                return caller.close(call, stop, budget())
            self.has_waited, second = True, self._suspended(call)
            blocked = self._let_first_run(budget).reason == stop.reason == "stopped"
            if self._first.address is None and self._first.result is None:
                return None
            assert second.address
            self._switch(second.registers, second=True)
            address, spent, waits = second.address, spent + _TURN, (waits + 1) * blocked
            if waits == _WAITS_IN_A_DEADLOCK or (self._first.address and spent > budget()):
                message = "each of the two callers waits for the other"
                process = self._process
                process.emit(Fault(process.step, "hang", message, process.stacks.of_access()))
                return None
        return caller.finish(call, address, budget)

    def resume(self, budget: Budget) -> int | None:
        """The first call's result."""
        call, registers, address, result = self._first
        self._switch(registers, second=False)
        return result if address is None else self._caller.finish(call, address, budget)

    def _let_first_run(self, budget: Budget) -> Stop:
        call, registers, address, _ = self._first
        assert address
        self._switch(registers, second=False)
        if self._is_waiting(stop := self._take_turn(address, budget)):
            self._first = self._suspended(call)
        else:
            self._first = self._ended(call, self._caller.close(call, stop, budget()))
        return stop

    def _take_turn(self, address: int, budget: Budget) -> Stop:
        """A turn that is used up goes on, in growing strides, to where an interrupt could come."""
        process, traps = self._process, self._caller.traps
        traps.has_company = True
        stop, spent, stride = process.run_within(address, _TURN), _TURN, 1
        while stop.reason == "spent" and not self._is_waiting(stop) and spent < budget():
            stop = process.run_within(self._machine.resume_address, stride)
            spent, stride = spent + stride, stride + 1 + stride // 8
        traps.has_company = False
        return stop

    def _is_waiting(self, stop: Stop) -> bool:
        """Whether the running call is alive, and may give way to the other."""
        traps = self._caller.traps
        if stop.reason == "spent":
            return not (self._is_indivisible(stop.pc) or self._caller.locks.excludes_others)
        return stop.reason == "stopped" and not traps.fault and traps.status is None

    def _suspended(self, call: OpenCall) -> _Suspended:
        self._machine.clear_monitor()
        return _Suspended(call, self._machine.save(), self._machine.resume_address)

    def _ended(self, call: OpenCall, result: int | None) -> _Suspended:
        return _Suspended(call, self._machine.save(), None, result)

    def _switch(self, registers: bytes, *, second: bool) -> None:
        self._machine.restore(registers)
        self._caller.locks.caller = int(second)
        self.thread.make_current(second=second)
