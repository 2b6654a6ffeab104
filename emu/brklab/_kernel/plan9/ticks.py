"""The profiling tick, which brklab adds to Plan 9 so that a guest can profile itself.

The tick is a note, sent after every so many instructions of all procs together. Its handler runs
at once, even in a proc that is blocked or is waiting for its turn. When the handler returns, a
blocked call goes on waiting and the interrupted proc carries on. The handler's own instructions
are not counted.
"""

from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum

from brklab._kernel.plan9 import errors
from brklab._kernel.plan9.errors import Error
from brklab._kernel.plan9.notes import Notes
from brklab._kernel.plan9.procs import FIRST_PID, Note, Proc, Procs
from brklab._kernel.plan9.scheduler import Scheduler
from brklab._kernel.plan9.user import InvalidAddress
from brklab._kernel.timer import Runner, Timer
from brklab._machine.cpu import Machine, Stop

SHORTEST_PERIOD = 100
_HANDLER_BUDGET = 100_000
"""After this many instructions, a handler is left to take its turns like any other code."""


class Delivery(IntEnum):
    RUNNING = 0
    FIRST = 1
    LOWEST_UNMASKED = 2


class Ticker:
    """`runner` runs the code that counts. `on_tick` is told the period and the receiver's pid,
    or 0 if the tick is lost, while the interrupted proc is still on the CPU.
    """

    def __init__(self, machine: Machine, procs: Procs, scheduler: Scheduler, notes: Notes) -> None:
        self._machine, self._procs, self._scheduler, self._notes = machine, procs, scheduler, notes
        self.runner: Runner = machine.run
        self.on_tick: Callable[[int, int], None] = lambda _period, _receiver: None
        self._timer: Timer | None = None
        self._masking: set[int] = set()
        self._receiver: Proc | None = None
        self._paused = False
        scheduler.execute = self._execute
        scheduler.holds.append(lambda: self._receiver is procs.current)
        notes.on_finish = self._handler_returned

    def tick(self, period: int, delivery: int) -> int:
        """The system call that starts the tick; a period of 0 stops it."""
        if 0 < period < SHORTEST_PERIOD or delivery > max(Delivery):
            raise Error(errors.BAD_ARGUMENT)
        timer = Timer(self._machine, self.runner, period, lambda: self._fire(period, delivery))
        self._timer = timer if period else None
        self._pause()
        return 0

    def masktick(self, masked: int) -> int:
        """The system call by which a proc refuses ticks, or takes them again."""
        (self._masking.add if masked else self._masking.discard)(self._procs.current.pid)
        return 0

    def _pause(self) -> None:
        """Counting can only start between two runs of the machine."""
        self._paused = True
        self._machine.stop()

    def _execute(self, address: int, count: int) -> Stop:
        self._paused = False
        stop = (self._timer.run if self._timer else self.runner)(address, count)
        return Stop("spent", stop.pc) if self._paused else stop

    def _choose(self, delivery: int) -> Proc | None:
        living = self._procs.living
        pids = {
            Delivery.RUNNING: [self._procs.current.pid],
            Delivery.FIRST: [FIRST_PID],
            Delivery.LOWEST_UNMASKED: list(living),
        }[Delivery(delivery)]
        proc = next((living.get(pid) for pid in pids if pid not in self._masking), None)
        return proc if proc and proc.handler and not proc.handling else None

    def _fire(self, period: int, delivery: int) -> Stop | None:
        running, receiver = self._procs.current, self._choose(delivery)
        self.on_tick(period, receiver.pid if receiver else 0)
        if receiver is None:
            return None
        self._scheduler.exchange(receiver)
        wait, receiver.wait = receiver.wait, None
        if wait:
            # This stands if the call cannot be taken up again, as after any other note.
            self._machine.set_result(-1)
        timer, stop = self._timer, self._run_handler(receiver)
        undisturbed = running.wait is None and {running, receiver} <= {*self._procs.living.values()}
        if receiver.handling or self._procs.current is not receiver or not undisturbed:
            return stop
        receiver.wait = wait
        self._scheduler.exchange(running)
        if self._timer is not timer:
            return stop
        self._paused = False
        return None

    def _run_handler(self, receiver: Proc) -> Stop:
        machine = self._machine
        with suppress(InvalidAddress):
            self._notes.deliver(receiver, Note(b"sys: tick"))
        self._receiver = receiver
        stop = Stop("spent", machine.pc)
        if receiver.handling:
            stop = machine.run(machine.resume_address, _HANDLER_BUDGET)
        self._receiver = None
        return stop

    def _handler_returned(self) -> None:
        if self._receiver is self._procs.current:
            self._pause()
