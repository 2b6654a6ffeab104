"""Instructions that wait for an interrupt, which never comes."""

from brklab._machine.cpu import Machine, Stop
from brklab._machine.memory import READ

_SHORTEST_STRETCH, _FIRST_STRETCH, _LONGEST_STRETCH = 2_500, 200_000, 4_000_000
_THUMB_WAITS = bytes.fromhex("30bf"), bytes.fromhex("aff30380")
_HINTS = tuple(map(bytes.fromhex, ("20bf", "10bf", "aff30280", "aff30180", "02f020e3", "01f020e3")))
"""wfe and yield, in Thumb and ARM code. Unicorn calls them invalid, once it is past them."""
_JUMPS_TO_ITSELF = bytes.fromhex("fee7"), bytes.fromhex("feffffea"), bytes.fromhex("ebfe")
"""In Thumb, ARM and x86 code."""


def _word(machine: Machine, address: int) -> bytes:
    return machine.memory.read(address, 4) if machine.memory.allows(address, 4, READ) else b""


def _has_waited(machine: Machine) -> bool:
    waits = bytes.fromhex(machine.target.code.halt), *_THUMB_WAITS, *_HINTS
    return _word(machine, machine.pc - 4).endswith(waits)


def has_halted(machine: Machine) -> bool:
    """Whether a CPU that spent its budget is waiting, or is in a loop that does nothing."""
    return _has_waited(machine) or _word(machine, machine.pc).startswith(_JUMPS_TO_ITSELF)


class Waking:
    """A runner for which a wait ends at once.

    A wait ends a stretch of instructions, which is charged in full. So stretches shrink to fit the
    work between two waits.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine, self._stretch = machine, _FIRST_STRETCH

    def run(self, address: int, budget: int) -> Stop:
        while True:
            stop = self._machine.run(address, stretch := min(self._stretch, budget))
            if stop.reason == "invalid" and _word(self._machine, stop.pc - 4).endswith(_HINTS):
                stop = Stop("spent", stop.pc)
            if stop.reason != "spent":
                return stop
            fitting = stretch // 2 if _has_waited(self._machine) else self._stretch * 2
            self._stretch = min(max(fitting, _SHORTEST_STRETCH), _LONGEST_STRETCH)
            if (budget := budget - stretch) <= 0:
                return stop
            address = self._machine.resume_address
