"""Units of work. Each is a small value that says all about what it runs, so any worker can."""

import random
from collections.abc import Iterator, Sequence
from typing import Literal, Protocol

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from brklab._fast.batch import Batch, Words, batches_of
from brklab._fast.engine import Mode
from brklab._fast.suspects import NEAR_WRAP
from brklab._process.trial import Trial
from brklab._search.executor import Executor
from brklab._search.generate import loads, sweep
from brklab._search.generate.enumeration import enumerate_orders
from brklab._search.generate.mutation import mutate, resized
from brklab._search.generate.orders import random_orders
from brklab._search.generate.sizes import SizeChooser, size_table
from brklab._search.plan import SearchPlan
from brklab._trace.case import Case, Conditions
from brklab._trace.steps import Step
from brklab._words import PAGE, WORD_MAX

_SOME_BLOCKS, _WALK_PER_BLOCK, _QUICK_CALL = 256, 40, 2000
_WATCHED_STEPS = 24


class Unit(Protocol):
    def run(self, executor: Executor) -> None: ...


class Sweep(Struct, frozen=True):
    part: Literal[
        "short", "fits", "sizes", "forms", "full", "long", "guarded", "exact", "cycles", "sbrk"
    ]
    conditions: Conditions

    def run(self, executor: Executor) -> None:
        plan, conditions = executor.plan, self.conditions
        capacity = executor.snapshot(conditions).header.capacity
        if self.part == "short":
            sizes: Sequence[int] = (1, PAGE, 2 * PAGE) if plan.is_arena else (1, 24, 100, 1500)
            for batch in enumerate_orders(sizes, 5) if plan.has("free") else ():
                executor.fast(batch, conditions, Mode.THOROUGH)
        elif self.part == "fits":
            sizes = range(PAGE // 2, 5 * PAGE, PAGE // 2) if plan.is_arena else range(1, 161)
            fits = sweep.situations(plan, sizes, sweep.FITS)
            for batch in *fits, *sweep.many_holes(plan), *sweep.pages_and_alignments(plan):
                executor.fast(batch, conditions, Mode.THOROUGH)
        elif self.part == "sizes":
            self._sizes(executor, capacity)
        elif self.part == "forms":
            self._forms(executor, capacity)
        elif self.part == "full":
            for batch in loads.exhaustion(plan, capacity):
                executor.fast(batch, conditions)
            executor.exact(loads.refills(plan, conditions), conditions, watch=False)
        elif self.part == "long":
            self._long(executor)
        elif self.part == "guarded":
            near = sweep.sizes_near_boundaries(capacity, 1)
            for batch in sweep.situations(plan, [n for n in near if n <= sweep.CHEAP // 4]):
                executor.fast(batch, conditions, Mode.GUARDED)
        elif self.part == "exact":
            executor.exact(sweep.watched_cases(plan), conditions)
            if not plan.is_arena:
                executor.exact(sweep.null_cases(plan), conditions, watch=False, only="lock-balance")
        elif self.part == "cycles":
            executor.exact(loads.cycles(plan), conditions, watch=False)
        else:
            executor.exact(sweep.sbrk_cases(capacity), conditions, watch=False)

    def _long(self, executor: Executor) -> None:
        """A debugging heap, which checks every block on every call, would take minutes."""
        plan, trial = executor.plan, Trial(executor.plan.guest, self.conditions)
        if not trial.is_quick(_SOME_BLOCKS, _SOME_BLOCKS * _WALK_PER_BLOCK):
            return
        fill = executor.legaliser.batch(loads.crowd(loads.CROWD, frees=False))
        served = np.count_nonzero(executor.blocks(fill, self.conditions)[: loads.CROWD])
        executor.fast(loads.crowd(int(served) or 1, frees=plan.has("free")), self.conditions)
        if plan.has("free") and trial.is_quick(2, _QUICK_CALL):
            for batch in loads.long_lives():
                executor.fast(batch, self.conditions)

    def _forms(self, executor: Executor, capacity: int) -> None:
        """Each throw restarts the driver, so a form that throws gets fewer sizes."""
        for throwing, reach in (False, 32), (True, 1):
            near = sweep.sizes_near_boundaries(capacity, reach)
            sizes = [size for size in near if size <= PAGE + reach or size > capacity]
            texts = sweep.form_situations(executor.plan, throwing=throwing)
            for batch in sweep.situations(executor.plan, sizes, texts):
                executor.fast(batch, self.conditions, Mode.THOROUGH)

    def _sizes(self, executor: Executor, capacity: int) -> None:
        plan, conditions = executor.plan, self.conditions
        allocator = plan.guest.allocator
        declared = filter(None, (allocator.min_size, allocator.max_size))
        near = sweep.sizes_near_boundaries(capacity, 64, *declared)
        small, cheap = min(PAGE // 2, capacity), min(sweep.CHEAP + 64, capacity)

        def band(low: int, high: int) -> Iterator[Batch]:
            return sweep.situations(plan, [size for size in near if low < size <= high])

        groups = (
            (band(-1, small), Mode.THOROUGH),
            (sweep.products_and_alignments(plan), Mode.THOROUGH),
            (band(max(NEAR_WRAP, capacity), WORD_MAX), Mode.THOROUGH),
            (band(capacity, NEAR_WRAP), Mode.THOROUGH),
            (band(small, cheap), Mode.QUICK),
            (
                sweep.situations(plan, sweep.costly_sizes(capacity), sweep.SITUATIONS[::6]),
                Mode.QUICK,
            ),
        )
        for batches, mode in groups:
            # Hangs on one band of sizes must not hide the faults of another.
            executor.forgive_hangs()
            for batch in batches:
                executor.fast(batch, conditions, mode)


def sweep_units(plan: SearchPlan) -> list[Sweep]:
    """Shortest orders first, so that common faults start out nearly shrunk."""
    usual, source = plan.usual, plan.guest.source
    units = [Sweep("sbrk", usual)] if plan.has("sbrk") else []
    if plan.driver:
        tight = replace(usual, limit=min(plan.limits))
        odd = [replace(usual, offset=offset) for offset in plan.offsets[1:3]]
        cramped = [replace(each, limit=tight.limit) for each in odd[:1]] + odd[1:]
        shared = [replace(usual, segment=segment) for segment in plan.segments[1:]]
        units += [Sweep("short", each) for each in (usual, *shared, *odd[:1], tight)]
        divided = [replace(tight, regions=count) for count in plan.regions[1:]]
        units += [Sweep("fits", usual)]
        odd_pools = [replace(each, limit=tight.limit) for each in odd if not source.uses_break]
        units += [Sweep("sizes", each) for each in (usual, tight, *divided[:1], *odd_pools[:1])]
        units += [
            Sweep("full", each) for each in (tight, *divided, *odd_pools) if not plan.is_arena
        ]
        units += [Sweep("forms", usual)] * bool(plan.guest.allocator.forms)
        others = [replace(each, dirty=source.board_ram) for each in cramped or [usual]]
        units += [Sweep("exact", each) for each in (usual, *others)]
        units += [Sweep("guarded", each) for each in (usual, *odd[:1])]
    return list(dict.fromkeys(units))


def late_sweep_units(plan: SearchPlan) -> list[Sweep]:
    """The slow end of the sweep, which a search that has what it was asked for leaves out."""
    is_heap = plan.driver and not plan.is_arena
    return [Sweep("cycles", plan.usual), Sweep("long", plan.usual)] if is_heap else []


class Replays(Struct, frozen=True):
    """Known cases, such as a saved corpus."""

    cases: tuple[Case, ...]

    def run(self, executor: Executor) -> None:
        for conditions in dict.fromkeys(case.conditions for case in self.cases):
            group = [case.steps for case in self.cases if case.conditions == conditions]
            for batch in batches_of(group):
                executor.fast(batch, conditions, Mode.THOROUGH)


class Recheck(Struct, frozen=True):
    """Cases that reached new code, for the checks that only the exact engine makes."""

    cases: tuple[Case, ...]

    def run(self, executor: Executor) -> None:
        plan = executor.plan
        for case in self.cases:
            conditions = replace(case.conditions, dirty=plan.guest.source.board_ram)
            # Hooks are slow, and the code that a long case reaches is seldom its own.
            executor.exact([case.steps], conditions, watch=len(case.steps) <= _WATCHED_STEPS)
            executor.exact([loads.balanced(plan, case.steps)], case.conditions, watch=False)


class _Share(Struct, frozen=True):
    """`orders` random orders of about `blocks` blocks, each given sizes `sizings` times."""

    orders: int
    sizings: int
    blocks: int
    crowd: int
    mode: Mode = Mode.QUICK


# Short cases start most often from an empty heap, and long ones cost the least for each call.
_VARIED_MIX = (
    _Share(128, 2, blocks=5, crowd=4),
    _Share(160, 3, blocks=24, crowd=12),
    _Share(96, 1, blocks=16, crowd=10, mode=Mode.THOROUGH),
    _Share(24, 1, blocks=12, crowd=8, mode=Mode.GUARDED),
    _Share(24, 4, blocks=96, crowd=48),
    _Share(50, 12, blocks=120, crowd=16),
)
_LONG_MIX = (_Share(72, 28, blocks=200, crowd=16), _Share(32, 1, blocks=24, crowd=12))
UNIT_CASES = 2048
_MUTANTS, _RESIZINGS = 62, 8
_VARIED_AT_FIRST, _VARIED_EVERY = 6, 6
_WATCHED_ACCESSES = 1500


class Fuzz(Struct, frozen=True):
    """`cases` random and guided cases. `parents` come from the corpus."""

    seed: int
    index: int
    cases: int
    parents: tuple[Case, ...]

    def run(self, executor: Executor) -> None:
        plan, left, choices = executor.plan, self.cases, executor.plan.conditions
        rng = np.random.default_rng([self.seed, self.index])
        if plan.has("sbrk"):
            self._sbrk(executor, rng)
        if not plan.driver:
            return
        varied = self.index < _VARIED_AT_FIRST or self.index % _VARIED_EVERY == 0
        if varied:
            left -= self._guided(executor, rng, min(left // 4, _MUTANTS * _RESIZINGS))
        tables = {
            limit: size_table(rng, arena=plan.is_arena, capacity=self._capacity(executor, limit))
            for limit in plan.limits
        }
        if varied and not plan.is_arena and plan.has("free"):
            left -= self._emptied(executor, rng, tables, left // 6)
        while left > 0:
            for share in _VARIED_MIX if varied else _LONG_MIX:
                count = min(-(-share.orders * self.cases // UNIT_CASES), left)
                if count <= 0:
                    break
                shape = random_orders(rng, plan, count, share.blocks, share.crowd)
                chooser = SizeChooser(rng, shape, arena=plan.is_arena)
                for _ in range(min(share.sizings, left // count)):
                    conditions = self._conditions(choices, rng)
                    batch = chooser.choose(tables[conditions.limit or 0])
                    executor.fast(batch, conditions, share.mode)
                    left -= count
                if share.mode is Mode.GUARDED:
                    sample = map(batch.case, range(min(count, 4)))
                    executor.exact(sample, conditions, accesses=_WATCHED_ACCESSES)

    @staticmethod
    def _capacity(executor: Executor, limit: int | None) -> int:
        return executor.snapshot(replace(executor.plan.usual, limit=limit)).header.capacity

    @staticmethod
    def _conditions(choices: list[Conditions], rng: np.random.Generator) -> Conditions:
        """Half have the limit of the first choice, which is the usual one."""
        conditions = choices[rng.integers(len(choices))]
        return replace(conditions, limit=choices[0].limit) if rng.random() < 0.5 else conditions

    def _emptied(
        self, executor: Executor, rng: np.random.Generator, tables: dict[int, Words], cases: int
    ) -> int:
        """Orders after which the empty heap is asked for its memory again. Gives their number."""
        plan, made = executor.plan, 0
        if (count := cases // 8) == 0:
            return 0
        chooser = SizeChooser(rng, random_orders(rng, plan, count, 10, 8), arena=False)
        conditions = self._conditions(plan.conditions, rng)
        sample = chooser.choose(tables[conditions.limit or 0])
        executor.exact(map(sample.case, range(count // 2)), conditions, watch=False)
        for limit, size in plan.refills * (6 // max(len(plan.refills), 1)):
            batch = loads.between_large_blocks(chooser.choose(tables[limit]), size)
            executor.fast(batch, replace(plan.usual, limit=limit))
            made += count
        return made + count // 2

    def _guided(self, executor: Executor, rng: np.random.Generator, cases: int) -> int:
        count = cases // _RESIZINGS
        if not self.parents or not count or not executor.plan.has("free"):
            return 0
        plan, chance = executor.plan, random.Random(int(rng.integers(1 << 62)))
        conditions = chance.choice(self.parents).conditions
        parents = [parent.steps for parent in self.parents]
        mutants = (mutate(chance, parents, reallocs=plan.has("realloc")) for _ in range(count))
        table = size_table(
            rng, arena=plan.is_arena, capacity=self._capacity(executor, conditions.limit)
        )
        for batch in batches_of(mutants):
            for _ in range(_RESIZINGS):
                executor.fast(resized(rng, batch, table), conditions)
        return count * _RESIZINGS

    def _sbrk(self, executor: Executor, rng: np.random.Generator) -> None:
        """An sbrk has so little to it that the exact engine is fast enough."""
        cases = []
        for _ in range(self.cases // 256 if executor.plan.driver else self.cases):
            grown = (1 << rng.integers(0, 22, 6)) + rng.integers(0, 8, 6)
            calls = rng.permutation([*grown, *-grown[:3], 0])
            # A program gives back only what it has taken.
            taken = np.maximum(np.cumsum(calls), 0)
            cases.append([Step("sbrk", size) for size in np.diff(taken, prepend=0).tolist()])
        executor.exact(cases, executor.plan.usual, watch=False)


class Explore(Struct, frozen=True):
    """The orders of `depth` calls with these `numbers`, on each kind of segment."""

    sizes: tuple[int, ...]
    depth: int
    numbers: range
    exact: bool = False

    def run(self, executor: Executor) -> None:
        usual, others = executor.plan.usual, executor.plan.segments[1:]
        for batch in enumerate_orders(self.sizes, self.depth, self.numbers):
            if self.exact:
                executor.exact(map(batch.case, range(batch.shape.cases)), usual)
                executor.fast(batch, usual, Mode.GUARDED)
            # Sharing changes only the answer to a shrink, so without one the runs are the same.
            elif executor.fast(batch, usual):
                for segment in others:
                    executor.fast(batch, replace(usual, segment=segment))
