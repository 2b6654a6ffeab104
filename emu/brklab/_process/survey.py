"""Learning an allocator's habits, by calling it on a machine of its own.

A limit that it has by design, such as a largest size or a quarantine, shows on a fresh heap too.
"""

from contextlib import suppress
from functools import cached_property

from brklab._allocator.call import POOLS
from brklab._allocator.source import GivenPool
from brklab._checks.traits import SMALL, HeldBack, Traits, small_request
from brklab._loader.guest import Guest
from brklab._process.caller import Caller, InitRefused
from brklab._process.process import Process
from brklab._trace.case import Conditions
from brklab._trace.events import Fault
from brklab._trace.ops import Op
from brklab._words import KIB, MIB, PAGE

_BUDGET = 30_000_000
_ROOMY_BREAK, _ROOMY_POOL = 64 * MIB, 128 * KIB
_QUARANTINE_SIZES, _QUARANTINE_LIMIT = (24, PAGE), 4100


class _Stopped(Exception):
    """The allocator died, which is for a run to report."""


class Survey:
    """The `Habits` of one guest. `pool_size` is that of the run which asks, if it has pools."""

    def __init__(self, guest: Guest, pool_size: int | None = None) -> None:
        self._guest, self._allocator = guest, guest.allocator
        self._has_pools = isinstance(guest.source, GivenPool)
        self._roomy = _ROOMY_POOL if self._has_pools else _ROOMY_BREAK
        self._limit = self._roomy if pool_size is None else pool_size
        self.asked_for_memory = self.died = False

    @cached_property
    def caller(self) -> Caller:
        caller = Caller(self._guest, max(self._limit, self._roomy))
        caller.process.stacks.on = False
        return caller

    def _start(self, limit: int) -> None:
        allocator = self._allocator
        # A traced program brings its own pool, so its allocator cannot be started here.
        lacks_pool = not self._has_pools and any(
            role in function.arguments
            for function in allocator.init
            for role in (*POOLS[0], "regions")
        )
        if lacks_pool:
            raise _Stopped
        if any(isinstance(each, Fault) for each in self.caller.start(Conditions(limit=limit))):
            raise _Stopped

    def _call(self, op: Op, size: int, pointer: int = 0) -> int:
        function = self._allocator.functions.get(op)
        if function is None:
            raise _Stopped
        budget, caller = self._guest.call_budget or _BUDGET, self.caller
        result = caller.call(function, {"size": size, "pointer": pointer}, lambda: budget)
        if result is None:
            self.died |= not caller.gave_up
            raise _Stopped
        return result

    def _legal(self, size: int) -> int:
        """The nearest size that may be asked for."""
        allocator = self._allocator
        largest = min(allocator.functions["alloc"].largest("size"), allocator.max_size or size)
        return max(min(size, largest), allocator.min_size)

    def first_block(self, size: int, limit: int | None = None) -> int:
        """What a fresh heap gives for the nearest legal size."""
        with suppress(_Stopped, InitRefused):
            self._start(limit or self._limit)
            process = self.caller.process
            before = process.segment.top, process.refusals
            block = self._call("alloc", self._legal(size))
            self.asked_for_memory |= before != (process.segment.top, process.refusals)
            return block
        return 0

    def serves_any(self, limit: int | None = None) -> bool:
        sizes = (8, 1, 4, 16, 32, *range(SMALL, 0, -1), *(SMALL << bit for bit in range(1, 11)))
        legal = dict.fromkeys(map(self._legal, sizes))
        return any(self.first_block(size, limit) for size in legal if not self.died)

    def least_alignment(self) -> int:
        """Of some blocks of odd sizes, none so small that C would excuse it."""
        addresses = PAGE
        with suppress(_Stopped, InitRefused):
            self._start(self._limit)
            for size in range(9, SMALL):
                addresses |= self._call("alloc", self._legal(size))
        return addresses & -addresses

    def asserts_against(self, size: int) -> bool:
        self.first_block(size)
        fault = self.caller.traps.fault
        return fault is not None and fault.check == "abort"

    def doubtful_statuses(self) -> list[str]:
        """After a start: the unchecked results of init calls that may mean failure."""
        doubts = []
        for function, status in self.caller.statuses.items():
            if kind := function.unchecked_status:
                failed = not status if kind.spelling == "_Bool" else status
                doubts += [f"{function.name} returned {function.shown(status)}"] * bool(failed)
        return doubts

    @cached_property
    def _small_sizes_served(self) -> list[int]:
        sizes = dict.fromkeys(map(self._legal, range(1, SMALL + 1)))
        return [size for size in sizes if self.first_block(size)]

    def never_serves(self, size: int) -> bool:
        """A heap that serves nothing has no such design, nor has one with a gap in its sizes."""
        if served := self._small_sizes_served:
            span = range(served[0], served[-1] + 1)
            return size not in served and (size not in span or 2 * len(served) <= len(span))
        return not self._starts_and_serves_nothing

    @cached_property
    def _starts_and_serves_nothing(self) -> bool:
        if self.serves_any() or self.serves_any(self._roomy):
            return False
        with suppress(_Stopped, InitRefused):
            self._start(self._limit)
            return not self.died
        return False

    @cached_property
    def splits(self) -> bool:
        with suppress(_Stopped, InitRefused):
            self._start(self._limit)
            large, small = self._legal(SMALL), self._legal(1)
            freed, _neighbour = self._call("alloc", large), self._call("alloc", large)
            if freed:
                self._call("free", large, freed)
                return 0 <= self._call("alloc", small) - freed < large
        return False

    @cached_property
    def held_back(self) -> HeldBack:
        rounds = {size: self._rounds_to_reuse(size) for size in map(self._legal, _QUARANTINE_SIZES)}
        return HeldBack(max(rounds.values()), max(size * held for size, held in rounds.items()))

    def _rounds_to_reuse(self, size: int) -> int:
        """How many blocks are freed after one before it comes back. 0 if none ever does."""
        freed: set[int] = set()
        with suppress(_Stopped, InitRefused):
            self._start(max(self._limit, self._roomy))
            while len(freed) < _QUARANTINE_LIMIT and (block := self._call("alloc", size)):
                if block in freed:
                    return len(freed) - 1
                freed.add(block)
                self._call("free", size, block)
        return 0


def traits_of(guest: Guest, process: Process) -> Traits:
    """For a run whose heap has been opened."""
    pools = process.heap.pools
    habits = Survey(guest, pools[0].size if pools else None)
    allocator = guest.allocator
    return Traits(pools, guest.source.areas, small_request(allocator), habits, allocator.merges)
