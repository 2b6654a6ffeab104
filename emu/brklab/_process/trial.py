"""Trying an allocator out on a spare machine, from a fresh heap each time."""

from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from brklab._allocator.call import POOLS
from brklab._allocator.source import GivenPool
from brklab._checks.traits import SMALL, Request, Stopped
from brklab._loader.guest import Guest
from brklab._process.caller import Caller, InitRefused
from brklab._process.probe import CallerProbe
from brklab._trace.case import Conditions
from brklab._trace.events import Fault
from brklab._words import KIB, MIB, PAGE

_BUDGET, _CALL_LIMIT = 30_000_000, 20_000
_FILL_LIMIT, _HANG_LIMIT = 300, 2
_ROOMY_BREAK, _ROOMY_POOL = 64 * MIB, 128 * KIB


class Trial:
    """Heaps are like those of the given conditions, but a break always has room.

    `budget` is for each call, until the next `start`.
    """

    def __init__(self, guest: Guest, like: Conditions | None = None) -> None:
        self.guest, self._has_pools = guest, isinstance(guest.source, GivenPool)
        self.limit = self.roomy = _ROOMY_POOL if self._has_pools else _ROOMY_BREAK
        if like and isinstance(guest.source, GivenPool):
            self.limit = guest.source.limit if like.limit is None else like.limit
        self._like = replace(like or Conditions(), segment="private")
        self._reach, self.asked_for_memory = max(self.limit, self.roomy), False

    @cached_property
    def caller(self) -> Caller:
        caller = Caller(self.guest, self._reach + self._like.offset)
        caller.process.stacks.on = False
        return caller

    @cached_property
    def probe(self) -> CallerProbe:
        return CallerProbe(self.caller, lambda: self.budget, _CALL_LIMIT)

    @property
    def died(self) -> bool:
        return self.probe.died

    def start(self, limit: int | None = None) -> None:
        if limit and limit > self._reach:
            self._reach = limit
            for name in "caller", "probe":  # their machine has no room for so large a heap
                vars(self).pop(name, None)
        # A traced program brings its own pool, so its allocator cannot be started here.
        lacks_pool = not self._has_pools and any(
            role in function.arguments
            for function in self.guest.allocator.init
            for role in (*POOLS[0], "regions")
        )
        if lacks_pool or self.probe.hangs > _HANG_LIMIT:
            raise Stopped
        self.budget, self.probe.calls = self.guest.call_budget or _BUDGET, 0
        events = self.caller.start(replace(self._like, limit=limit or self.limit))
        if any(isinstance(each, Fault) for each in events):
            raise Stopped

    def legal(self, size: int) -> int:
        return self.probe.legal(size)

    def alloc(self, size: int) -> int:
        """For the nearest legal size."""
        return self.probe.take(Request(self.legal(size)))

    def free(self, block: int, size: int) -> None:
        self.probe.give_back(block, Request(self.legal(size)))

    def figures(self) -> tuple[int, ...]:
        if (figures := self.caller.figures(lambda: self.budget)) is None:
            raise Stopped
        return figures

    def first_block(self, size: int, limit: int | None = None) -> int:
        """What a fresh heap gives for the nearest legal size."""
        with suppress(Stopped, InitRefused):
            self.start(limit)
            process = self.caller.process
            before = process.segment.top, process.refusals
            block = self.alloc(size)
            self.asked_for_memory |= before != (process.segment.top, process.refusals)
            return block
        return 0

    def largest_first_block(self, limit: int | None = None) -> int:
        """The largest size that a fresh heap is found to serve, by halving the gap."""
        low = high = 0
        with suppress(Stopped, InitRefused):
            self.start(limit)
            high = self.legal(self.caller.process.heap.capacity()) + 1
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self.first_block(middle, limit) else (low, middle)
        return low and self.legal(low)

    def sizes_that_fill(self, first: int, limit: int | None) -> list[int]:
        """Requests from `first` down, each until it is refused. The last is a refused one."""
        sizes: list[int] = []
        with suppress(Stopped, InitRefused):
            self.start(limit)
            halvings = (first >> bit for bit in range(first.bit_length()))
            for size in dict.fromkeys(map(self.legal, halvings)):
                while len(sizes) < _FILL_LIMIT and self.alloc(size):
                    sizes.append(size)
        return [*sizes, self.legal(1)]

    def is_quick(self, live: int, instructions: int) -> bool:
        """Whether, among so many live blocks, a free and an alloc each take no longer than this."""
        with suppress(Stopped, InitRefused):
            self.start(max(self.limit, self.roomy))
            blocks = list(filter(None, (self.alloc(1) for _ in range(live))))
            self.budget = instructions
            if blocks and "free" in self.guest.allocator.functions:
                self.free(blocks[-1], 1)
            self.alloc(1)
            return True
        return False

    def serves_any(self, limit: int | None = None) -> bool:
        sizes = (8, 1, 4, 16, 32, *range(SMALL, 0, -1), *(SMALL << bit for bit in range(1, 11)))
        legal = dict.fromkeys(map(self.legal, sizes))
        return any(self.first_block(size, limit) for size in legal if not self.died)

    def least_alignment(self) -> int:
        """Of some blocks of odd sizes, none so small that C would excuse it."""
        addresses = PAGE
        with suppress(Stopped, InitRefused):
            self.start()
            for size in range(9, SMALL):
                addresses |= self.alloc(size)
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
