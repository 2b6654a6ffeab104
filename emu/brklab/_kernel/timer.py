"""A timer that counts instructions.

Unicorn gives a count only for a stretch that it ran to the end. So a timer cuts each run into
stretches that end where it is due, which the guest cannot see. A stretch that ends early, in a
fault or a return, is not counted.
"""

from collections.abc import Callable

from brklab._machine.cpu import Machine, Stop

Runner = Callable[[int, int], Stop]
"""Runs guest code from an address, for at most so many instructions."""


class Timer:
    """`fire` is called after every `period` instructions, and may give a `Stop` to end the run."""

    def __init__(
        self, machine: Machine, runner: Runner, period: int, fire: Callable[[], Stop | None]
    ) -> None:
        self._machine, self._runner, self._fire = machine, runner, fire
        self.period = self._left = period

    def run(self, address: int, count: int) -> Stop:
        while True:
            stretch = min(count, self._left)
            stop = self._runner(address, stretch)
            if stop.reason != "spent":
                return stop
            count, self._left = count - stretch, self._left - stretch
            if not self._left:
                self._left = self.period
                if ending := self._fire():
                    return ending
            if not count:
                return stop
            address = self._machine.resume_address
