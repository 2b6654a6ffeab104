"""What a search may try on one guest."""

from itertools import product

from msgspec import Struct

from brklab._allocator.source import GivenPool, ModelSbrk, Plan9Break, StaticArrays
from brklab._checks.traits import HeldBack
from brklab._errors import BrklabError
from brklab._fast.driver import build_driver
from brklab._image.model import Image
from brklab._loader.guest import Guest
from brklab._process.caller import InitRefused
from brklab._process.survey import Survey
from brklab._trace.case import Conditions
from brklab._trace.events import Sharing
from brklab._trace.forms import FORMS
from brklab._trace.ops import StepOp
from brklab._trace.steps import Step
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
    regions: tuple[int, ...] = (1,)
    held_back: HeldBack = HeldBack()

    @property
    def usual(self) -> Conditions:
        return Conditions(self.segments[0], self.limits[0], self.offsets[0], self.regions[0])

    @property
    def conditions(self) -> list[Conditions]:
        choices = product(self.segments, self.limits, self.offsets, self.regions)
        return [Conditions(*choice) for choice in choices]

    @property
    def reach(self) -> int:
        return max(self.limits)

    @property
    def is_arena(self) -> bool:
        return self.guest.allocator.is_arena

    def has(self, op: str) -> bool:
        allocator = self.guest.allocator
        return bool(allocator.go) if op == "split" else op in allocator.functions

    def forms_of(self, op: StepOp) -> list[str]:
        return [name for name in self.guest.allocator.forms if FORMS[name].op == op]

    def can_give(self, op: StepOp) -> bool:
        """By the operation's own function, or by one of its forms."""
        return self.has(op) or bool(self.forms_of(op))

    def can_make(self, step: Step) -> bool:
        others = {"refuse_brk": self.guest.source.uses_break, "steal": self.steals, "repeat": True}
        if step.op in others:
            return others[step.op]
        if step.form and step.op != "free":
            return step.form in self.guest.allocator.forms
        return self.has(step.op)


def _accepted(guest: Guest, sizes: tuple[int, ...]) -> tuple[int, ...]:
    """A pool may be too small for an allocator, whose init call need not say so."""
    survey, serves, refusal = Survey(guest, max(sizes)), {}, None
    allocates = "alloc" in guest.allocator.functions
    for size in sizes:
        try:
            survey.caller.start(Conditions(limit=size))
        except InitRefused as error:
            refusal = refusal or error
            continue
        statuses, survey.died = survey.doubtful_statuses(), False
        serves[size] = not allocates or survey.serves_any(size) or (survey.died and not statuses)
    if not serves:
        raise BrklabError(f"{refusal}; --brk-limit sets the pool's size")
    return tuple(size for size in serves if serves[size] or not any(serves.values()))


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
    elif isinstance(source, StaticArrays) or source.watched_sbrk:
        limits = (source.default_limit or DEFAULT_LIMIT,)
    if steals and not source.can_steal:
        raise BrklabError(f"--foreign-sbrk needs a heap over sbrk, and {guest.image.name} is none")
    segments: tuple[Sharing, ...] = ("private",)
    if isinstance(source, Plan9Break):
        segments += ("shared",)
    has_cycles = allocator.contract == "heap" and source.uses_break
    return SearchPlan(
        guest,
        build_driver(guest, counted, max(limits)) if "alloc" in allocator.functions else None,
        counted,
        (segment,) if segment else segments,
        limits,
        _OFFSETS if isinstance(source, ModelSbrk) else (0,),
        steals,
        tuple(range(1, source.regions + 1)) if isinstance(source, GivenPool) else (1,),
        Survey(guest).held_back if has_cycles else HeldBack(),
    )
