"""The bytes just outside a heap's pools and arrays, to which it may not store."""

from brklab._allocator.source import GivenPool
from brklab._image.guards import GUARD_SIZE
from brklab._process.process import Process
from brklab._trace.case import Conditions
from brklab._words import PAGE, Area, page_up


def guard_zones(process: Process, conditions: Conditions) -> list[Area]:
    layout, source = process.layout, process.source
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
