"""Trying one workload on heaps of many sizes."""

import math
from contextlib import suppress
from functools import cached_property, partial

from msgspec.structs import replace

from brklab._allocator.substitutes import with_unique_names
from brklab._errors import BrklabError
from brklab._exact.replay import Replayer
from brklab._fast.batch import KINDS, LONGEST_CASE, Batch, batch_of
from brklab._fast.driver import ENDS_CASE, build_driver
from brklab._fast.engine import FastEngine, Mode
from brklab._fast.snapshot import Snapshot
from brklab._loader.guest import Guest
from brklab._process.caller import Caller, InitRefused
from brklab._process.size_macro import SizeMacro
from brklab._search.generate.legal import Legaliser
from brklab._search.sizing.smallest import NEAR, SizeSearch
from brklab._trace.case import Case, Conditions
from brklab._trace.events import Fault
from brklab._trace.ops import ALLOCATING, OPERATIONS

_STEP, _SAMPLES, _COSTLY_SAMPLES = 8, 32, 2


def without_queries(guest: Guest) -> Guest:
    """To ask an allocator about its heap after each call would take most of the time."""
    bare = replace(guest.allocator, self_check=None, usable_size=None, figures=())
    return replace(guest, allocator=bare)


def peak_live(case: Case) -> int:
    """The most bytes that are live at once, if every allocation succeeds."""
    sizes: dict[str, int] = {}
    live = peak = 0
    for step in with_unique_names(case.steps):
        if OPERATIONS[step.op].takes_block:
            live -= sizes.pop(step.block, 0)
        if step.op in ALLOCATING:
            sizes[step.name] = step.wanted
            live += step.wanted
        elif step.op == "split" and (upper := sizes.get(step.block, 0) - step.size) > 0:
            sizes[step.block], sizes[step.name] = step.size, upper
        peak = max(peak, live)
    return peak


class _Heaps:
    """Both engines for one build, whose heap may have any size up to `reach`."""

    def __init__(self, guest: Guest, reach: int) -> None:
        self._guest, self._reach = replace(without_queries(guest), bound=None), reach

    @cached_property
    def _fast(self) -> tuple[Caller, FastEngine]:
        guest, reach = self._guest, self._reach
        driver = build_driver(guest, frozenset(), reach)
        return Caller(guest, reach), FastEngine(guest, driver, reach, guarded=False)

    def serves_quickly(self, batch: Batch, conditions: Conditions) -> bool | None:
        """None if the calls did not all come back, which the exact engine must then look into."""
        caller, engine = self._fast
        snapshot = Snapshot(caller, conditions)
        if any(isinstance(event, Fault) for event in snapshot.start_up):
            return False
        log = engine.run(batch, snapshot, Mode.QUICK)
        is_whole = log.intact and not len(log.having(ENDS_CASE))
        return False if log.calls.failed else is_whole or None

    def serves(self, case: Case) -> bool:
        replayed = Replayer(self._guest).replay(case, watch=False, stacks=False)
        return replayed.alive and not (replayed.run.failed or replayed.tainted)


class Workload:
    """A case on one allocator, whose heap a `macro` may size. No size is larger than `reach`."""

    def __init__(self, guest: Guest, case: Case, macro: SizeMacro | None, reach: int) -> None:
        self._case, self._macro, self._reach = case, macro, reach
        self._heaps = _Heaps(guest, reach + case.conditions.offset)
        steps = list(with_unique_names(case.steps))
        batch = Legaliser(guest.allocator).batch(batch_of([steps]))
        can_drive = all(step.op in KINDS and not step.interrupts for step in steps)
        self._batch = batch if can_drive and 0 < len(batch.size) <= LONGEST_CASE else None

    def search(self, least: int, most: int, guess: int) -> SizeSearch:
        """The fast engine tries the sizes, unless the exact one disagrees with its answer."""
        step = math.lcm(_STEP, self._macro.unit if self._macro else 1)
        exactly = partial(self._serves, exactly=True)
        if self._batch:
            search = SizeSearch(partial(self._serves, exactly=False), step, most)
            search.run(least, _COSTLY_SAMPLES if self._macro else _SAMPLES, guess)
            size = search.smallest
            if size and exactly(size) and (size <= NEAR or not exactly(size - NEAR)):
                return search
        search = SizeSearch(exactly, step, most)
        search.run(least, _COSTLY_SAMPLES, guess)
        return search

    def ignores_the_limit(self) -> bool:
        """Whether it is served at a limit of 0, and so from memory that no limit counts."""
        return not self._macro and self._serves(0, exactly=True)

    def _serves(self, size: int, *, exactly: bool) -> bool:
        """Whether no allocation fails. A size that cannot be built, or set up, serves nothing."""
        heaps, conditions = self._heaps, replace(self._case.conditions, limit=size)
        if self._macro:
            try:
                heaps = _Heaps(self._macro.guest_with(size), self._reach)
            except BrklabError:
                return False
        with suppress(InitRefused):
            if self._batch and not exactly:
                served = heaps.serves_quickly(self._batch, conditions)
                if served is not None:
                    return served
            return heaps.serves(replace(self._case, conditions=conditions))
        return False
