"""What a search may try on one guest."""

from itertools import product

from msgspec import Struct

from brklab._allocator.source import GivenPool, ModelSbrk, Plan9Break, StaticArray
from brklab._errors import BrklabError
from brklab._fast.driver import build_driver
from brklab._image.model import Image
from brklab._loader.guest import Guest
from brklab._process.caller import Caller, InitRefused
from brklab._trace.case import Conditions
from brklab._trace.events import Sharing
from brklab._words import KIB, MIB

DEFAULT_LIMIT = 16 * MIB
_ARENA_LIMITS = (DEFAULT_LIMIT, 256 * KIB, 64 * KIB, 16 * KIB)
_HEAP_LIMITS = (DEFAULT_LIMIT, 64 * KIB, 16 * KIB, 6001, 4 * KIB)
# Allocators that count blocks in 16 bits take no more than a few hundred KiB.
_POOL_SIZES = (64 * KIB, 128 * KIB, 16 * KIB, 4 * KIB)
_OFFSETS = (0, 1, 4, 7)


class SearchPlan(Struct, frozen=True):
    """All that a search of one guest may try. It can be pickled.

    The first of each choice is the usual one. `steals` lets someone else move the break. There is
    no `driver` for a guest that has only an sbrk.
    """

    guest: Guest
    driver: Image | None
    counted: frozenset[str]
    segments: tuple[Sharing, ...]
    limits: tuple[int, ...]
    offsets: tuple[int, ...]
    steals: bool

    @property
    def usual(self) -> Conditions:
        return Conditions(self.segments[0], self.limits[0], self.offsets[0])

    @property
    def conditions(self) -> list[Conditions]:
        return [Conditions(*choice) for choice in product(self.segments, self.limits, self.offsets)]

    @property
    def reach(self) -> int:
        return max(self.limits)

    @property
    def is_arena(self) -> bool:
        return self.guest.allocator.is_arena

    def has(self, op: str) -> bool:
        allocator = self.guest.allocator
        return bool(allocator.go) if op == "split" else op in allocator.functions


def _accepted(guest: Guest, sizes: tuple[int, ...]) -> tuple[int, ...]:
    caller, accepted, refusal = Caller(guest, max(sizes)), [], None
    for size in sizes:
        try:
            caller.start(Conditions(limit=size))
            accepted.append(size)
        except InitRefused as error:
            refusal = refusal or error
    if not accepted:
        raise BrklabError(f"{refusal}; --brk-limit sets the pool's size")
    return tuple(accepted)


def plan_search(
    guest: Guest,
    counted: frozenset[str],
    segment: Sharing | None,
    limit: int | None,
    *,
    steals: bool = False,
) -> SearchPlan:
    allocator, source = guest.allocator, guest.source
    limits: tuple[int, ...] = _ARENA_LIMITS if allocator.is_arena else _HEAP_LIMITS
    if isinstance(source, GivenPool):
        limits = _accepted(guest, _POOL_SIZES if limit is None else (limit,))
    elif limit is not None:
        limits = (limit,)
    elif isinstance(source, StaticArray) or source.watched_sbrk:
        limits = (source.default_limit or DEFAULT_LIMIT,)
    if steals and not source.can_steal:
        raise BrklabError(f"--foreign-sbrk needs a heap over sbrk, and {guest.image.name} is none")
    segments: tuple[Sharing, ...] = ("private",)
    if isinstance(source, Plan9Break):
        segments += ("shared",)
    return SearchPlan(
        guest,
        build_driver(guest, counted, max(limits)) if "alloc" in allocator.functions else None,
        counted,
        (segment,) if segment else segments,
        limits,
        _OFFSETS if isinstance(source, ModelSbrk) else (0,),
        steals,
    )
