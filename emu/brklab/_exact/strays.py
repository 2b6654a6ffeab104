"""Watching the bytes just outside a heap's pools and arrays, from before its init calls."""

from brklab._allocator.source import GivenPool
from brklab._image.guards import GUARD_SIZE
from brklab._process.process import Process
from brklab._trace.case import Conditions
from brklab._trace.events import Damage
from brklab._words import PAGE, Area, page_up


class StrayWatch:
    """It emits the first stray store of each run."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._zones: list[Area] = []
        self._hooks: list[int] = []
        self._told = False

    def _zones_under(self, conditions: Conditions) -> list[Area]:
        layout, source = self._process.layout, self._process.source
        zones = list(source.guards)
        if isinstance(source, GivenPool):
            start = source.first_address(layout.start, conditions.offset)
            size = source.limit if conditions.limit is None else conditions.limit
            below = max(layout.start, start - PAGE)
            for pool in source.pools(start, size, conditions.regions):
                zones.append(Area(below, pool.start))
                below = pool.end
            zones.append(Area(below, page_up(below + GUARD_SIZE)))
        return [zone for zone in zones if zone.size > 0]

    def prepare(self, conditions: Conditions) -> None:
        machine, zones, self._told = self._process.machine, self._zones_under(conditions), False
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
