"""Which proc runs, for how long, and what that costs. Nothing here depends on the host.

Instructions run in slices, like the time between two clock interrupts. A slice does not belong to
a proc: when one blocks, the next carries on within the same slice. At its end, the proc that was
running goes to the back of the queue. With seed 0 the slices are equal and the queue is served in
order. Any other seed draws both at random, and also switches procs after some system calls.
"""

from collections import deque
from collections.abc import Callable, Hashable
from random import Random

from brklab._kernel.plan9.clock import INSTRUCTION, MILLISECOND, SECOND, Clock
from brklab._kernel.plan9.procs import Proc, Procs
from brklab._kernel.timer import Runner
from brklab._machine.cpu import Stop
from brklab._machine.timeshared import TimesharedMachine

CALL_COST = 2_500
"""A system call counts as this many instructions, on the clock and against the budget."""
# Primes, so that no loop is always interrupted at the same place.
_SLICE, _PARALLEL_SLICE = 100_003, 10_007
_WATCHMAN_ROUNDS = 5


class Scheduler:
    """`holds` are asked before a proc is preempted, and any of them may forbid it.

    `is_watchman` says whether the current proc only wakes now and then to watch the others, as
    Go's sysmon does. Such a proc does not make a deadlock any less of one.
    """

    def __init__(
        self, machine: TimesharedMachine, procs: Procs, clock: Clock, cpus: int, seed: int
    ) -> None:
        self._machine, self._procs, self._clock, self._cpus = machine, procs, clock, cpus
        self._random = Random(str(seed)) if seed else None
        self._ready: deque[Proc] = deque()
        self._waiting: dict[Hashable, list[Proc]] = {}
        self._deadlines: dict[Proc, int] = {}
        self._lonely_rounds = 0
        self.spent = 0
        self.execute: Runner = machine.run
        self.holds: list[Callable[[], bool]] = []
        self.is_watchman: Callable[[], bool] = lambda: False

    def run_slice(self, most: int) -> Stop:
        """Run guest code: nothing else does. Unless it faults or ends, the count is exact."""
        count = _SLICE if self._cpus == 1 else _PARALLEL_SLICE
        if self._random:
            count = self._random.randrange(count // 20, count)
        count = min(count, most)
        stop = self.execute(self._machine.resume_address, count)
        self.charge(count)
        return stop

    def charge(self, instructions: int) -> None:
        self.spent += instructions
        self._clock.now += instructions * INSTRUCTION // min(self._cpus, len(self._ready) + 1)

    def add(self, proc: Proc) -> None:
        self._ready.append(proc)

    def deadline(self, milliseconds: int | None) -> int | None:
        return None if milliseconds is None else self._clock.now + milliseconds * MILLISECOND

    def block(self, proc: Proc) -> None:
        assert proc.wait
        self._waiting.setdefault(proc.wait.channel, []).append(proc)
        if proc.wait.deadline is not None:
            self._deadlines[proc] = proc.wait.deadline

    def wake(self, channel: Hashable) -> None:
        for proc in self._waiting.pop(channel, ()):
            self._deadlines.pop(proc, None)
            self._ready.append(proc)

    def rouse(self, proc: Proc) -> None:
        """Make one proc ready, if it is blocked."""
        if proc.wait and proc in (waiting := self._waiting.get(proc.wait.channel, [])):
            waiting.remove(proc)
            if not waiting:
                del self._waiting[proc.wait.channel]
            self._deadlines.pop(proc, None)
            self._ready.append(proc)

    def _rouse_due(self) -> None:
        now = self._clock.now
        for proc in [proc for proc, deadline in self._deadlines.items() if deadline <= now]:
            self.rouse(proc)

    def should_preempt(self, *, at_call: bool = False) -> bool:
        if at_call and not (self._random and self._random.random() < 0.25):
            return False
        self._rouse_due()
        return bool(self._ready) and not any(hold() for hold in self.holds)

    def requeue(self) -> None:
        """Put the current proc behind all those that could run."""
        self._rouse_due()
        self._ready.append(self._procs.current)

    def exchange(self, proc: Proc) -> None:
        """Put `proc` on the CPU out of turn. The current proc takes its place in the queue."""
        if proc is not self._procs.current:
            self.rouse(proc)
            self._ready[self._ready.index(proc)] = self._procs.current
            self._procs.load(proc)

    def switch(self) -> bool:
        """Put a ready proc on the CPU, waiting for one if need be. False is a deadlock."""
        self._rouse_due()
        if not self._ready and not self._idle():
            return False
        if self._random:
            self._ready.rotate(self._random.randrange(len(self._ready)))
        self._procs.check_stacks()
        self._procs.load(self._ready.popleft())
        return True

    def _idle(self) -> bool:
        if not self._deadlines:
            return False
        first = min(self._deadlines, key=self._deadlines.__getitem__)
        if self._deadlines[first] - self._clock.now > SECOND:
            self._procs.load(first)
            lonely = len(self._deadlines) == 1 and self.is_watchman()
            self._lonely_rounds = self._lonely_rounds + 1 if lonely else 0
            if self._lonely_rounds > _WATCHMAN_ROUNDS:
                return False
        self._clock.now = self._deadlines[first]
        self._rouse_due()
        return True
