"""What a search may try on one guest."""

from itertools import product

from msgspec import Struct

from brklab._allocator.source import GivenPool, MemorySource, ModelSbrk, Plan9Break, StaticArrays
from brklab._checks.rules.lost_memory import SAMPLE_SIZES
from brklab._checks.traits import HeldBack
from brklab._errors import BrklabError
from brklab._fast.driver import build_driver
from brklab._image.model import Image
from brklab._loader.guest import Guest
from brklab._process.caller import InitRefused
from brklab._process.survey import Survey
from brklab._process.thread_safety import promises_thread_safety
from brklab._process.trial import Trial
from brklab._trace.case import Conditions
from brklab._trace.events import Sharing
from brklab._trace.forms import FORMS
from brklab._trace.ops import StepOp
from brklab._trace.steps import Step
from brklab._words import KIB, MIB, PAGE

DEFAULT_LIMIT = 16 * MIB
_ODD_SIZE = 6001
_ARENA_LIMITS = (DEFAULT_LIMIT, 256 * KIB, 64 * KIB, 16 * KIB)
_HEAP_LIMITS = (DEFAULT_LIMIT, 64 * KIB, 16 * KIB, _ODD_SIZE, 4 * KIB)
# Allocators that count blocks in 16 bits take no more than a few hundred KiB.
_POOL_SIZES = (64 * KIB, 128 * KIB, 16 * KIB, 4 * KIB)
_OFFSETS = (0, 1, 4, 7)


class SearchPlan(Struct, frozen=True):
    """All that a search of one guest may try. It can be pickled.

    The first of each choice is the usual one. `steals` lets someone else move the break. There is
    no `driver` for a guest that has only an sbrk. For a heap that merges, `refills` pairs some
    limits with the largest block that each holds. With `races`, calls are also interrupted.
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
    refills: tuple[tuple[int, int], ...] = ()
    races: bool = False

    @property
    def usual(self) -> Conditions:
        return Conditions(self.segments[0], self.limits[0], self.offsets[0], self.regions[0])

    @property
    def conditions(self) -> list[Conditions]:
        """Those for the fast engine, whose break always gives zeros."""
        dirty = (False, True) if isinstance(self.guest.source, GivenPool) else (False,)
        choices = product(self.segments, self.limits, self.offsets, self.regions, dirty)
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


def _offsets(source: MemorySource) -> tuple[int, ...]:
    if isinstance(source, GivenPool) and (grain := source.alignment) < PAGE:
        return tuple(dict.fromkeys(-(-offset // grain) * grain for offset in _OFFSETS))
    return _OFFSETS if isinstance(source, ModelSbrk) else (0,)


def _pool_sizes(source: GivenPool) -> tuple[int, ...]:
    odd = _ODD_SIZE // source.alignment * source.alignment
    return _POOL_SIZES + (odd,) * (source.alignment < PAGE)


def _refills(survey: Survey, limits: tuple[int, ...]) -> tuple[tuple[int, int], ...]:
    merges = survey.guest.allocator.merges
    if not (all(survey.merges(n) is not False for n in SAMPLE_SIZES) if merges is None else merges):
        return ()
    if survey.has_inner_break:
        return ()
    small = [limit for limit in sorted(limits) if limit <= _POOL_SIZES[0]] or [min(limits)]
    sizes = {limit: survey.largest_first_block(limit) for limit in (small[0], small[-1])}
    grows = survey.guest.source.uses_break
    return tuple((limit, min(n, _POOL_SIZES[0]) if grows else n) for limit, n in sizes.items() if n)


def _accepted(guest: Guest, sizes: tuple[int, ...]) -> tuple[int, ...]:
    """A pool may be too small for an allocator, whose init call need not say so."""
    trial, serves, refusal = Trial(guest, Conditions(limit=max(sizes))), {}, None
    allocates = "alloc" in guest.allocator.functions
    for size in sizes:
        try:
            for offset in reversed(_offsets(guest.source)):
                trial.caller.start(Conditions(limit=size, offset=offset))
        except InitRefused as error:
            refusal = refusal or error
            continue
        statuses, trial.probe.died = trial.doubtful_statuses(), False
        serves[size] = not allocates or trial.serves_any(size) or (trial.died and not statuses)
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
    races: bool = False,
) -> SearchPlan:
    """`races` asks for them even of an allocator that promises nothing."""
    allocator, source = guest.allocator, guest.source
    limits: tuple[int, ...] = _ARENA_LIMITS if allocator.is_arena else _HEAP_LIMITS
    if isinstance(source, GivenPool):
        limits = _accepted(guest, _pool_sizes(source) if limit is None else (limit,))
    elif limit is not None:
        limits = (limit,)
    elif isinstance(source, StaticArrays) or source.watched_sbrk:
        limits = (source.default_limit or DEFAULT_LIMIT,)
    if steals and not source.can_steal:
        raise BrklabError(f"--foreign-sbrk needs a heap over sbrk, and {guest.image.name} is none")
    segments: tuple[Sharing, ...] = ("private",)
    if isinstance(source, Plan9Break):
        segments += ("shared",)
    survey, reuses = Survey(guest), allocator.contract == "heap" and "free" in allocator.functions
    allocates = "alloc" in allocator.functions
    return SearchPlan(
        guest,
        build_driver(guest, counted, max(limits)) if allocates else None,
        counted,
        (segment,) if segment else segments,
        limits,
        _offsets(source),
        steals,
        tuple(range(1, source.regions + 1)) if isinstance(source, GivenPool) else (1,),
        survey.held_back if reuses and source.uses_break else HeldBack(),
        _refills(survey, limits) if reuses and "lost-memory" in counted else (),
        "race" in counted and allocates and (races or promises_thread_safety(guest)),
    )
