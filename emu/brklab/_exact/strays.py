"""Watching the bytes just outside a heap's pools and arrays, from before its init calls."""

from brklab._process.guards import guard_zones
from brklab._process.process import Process
from brklab._trace.case import Conditions
from brklab._trace.events import Damage
from brklab._words import Area


class StrayWatch:
    """It emits the first stray store of each run."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._zones: list[Area] = []
        self._hooks: list[int] = []
        self._told = False

    def prepare(self, conditions: Conditions) -> None:
        machine, self._told = self._process.machine, False
        zones = guard_zones(self._process, conditions)
        if zones == self._zones:
            return
        machine.remove_hooks(self._hooks)
        # A hook sees only the stores that start in its range.
        self._hooks = [machine.on_access("write", a - 7, b, self._store) for a, b, _ in zones]
        if not self._zones:
            machine.flush_code()
        machine.flush_tlb()
        self._zones = zones

    def _store(self, address: int, size: int, _value: int) -> None:
        for start, end, _ in () if self._told else self._zones:
            if address < end and start < address + size:
                process, self._told = self._process, True
                stack = process.stacks.of_access()
                process.emit(Damage(process.step, "stray", max(address, start), 0, size, stack))
