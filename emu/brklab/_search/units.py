"""Units of work. Each is a small value that says all about what it runs, so any worker can."""

import random
from collections.abc import Iterator, Sequence
from typing import Literal, Protocol

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from brklab._engine.fast.batch import Batch, batches_of
from brklab._engine.fast.flags import NEAR_WRAP
from brklab._search import sweep
from brklab._search.enumeration import enumerate_orders
from brklab._search.mutation import mutate, resized
from brklab._search.orders import random_orders
from brklab._search.rig import Rig
from brklab._search.sizes import Painter, size_table
from brklab._search.space import Case, Space
from brklab._trace.events import PAGE, WORD_MAX
from brklab._trace.settings import Settings
from brklab._trace.steps import Step


class Unit(Protocol):
    def run(self, rig: Rig) -> None: ...


class Sweep(Struct, frozen=True):
    part: Literal["short", "fits", "sizes", "guarded", "exact", "sbrk"]
    settings: Settings

    def run(self, rig: Rig) -> None:
        space, settings = rig.space, self.settings
        capacity = rig.snapshot(settings).header.capacity
        if self.part == "short":
            sizes: Sequence[int] = (1, PAGE, 2 * PAGE) if space.is_arena else (1, 24, 100, 1500)
            for batch in enumerate_orders(sizes, 5) if space.has("free") else ():
                rig.fast(batch, settings, whole=True)
        elif self.part == "fits":
            sizes = range(PAGE // 2, 5 * PAGE, PAGE // 2) if space.is_arena else range(1, 161)
            for batch in *sweep.situations(space, sizes, sweep.FITS), *sweep.many_holes(space):
                rig.fast(batch, settings, whole=True)
        elif self.part == "sizes":
            self._sizes(rig, capacity)
        elif self.part == "guarded":
            near = sweep.sizes_near_boundaries(capacity, 1)
            for batch in sweep.situations(space, [n for n in near if n <= sweep.CHEAP // 4]):
                rig.fast(batch, settings, guarded=True)
        elif self.part == "exact":
            rig.exact(sweep.watched_cases(space), settings)
            rig.exact(sweep.cycles(space), settings, watch=False)
        else:
            rig.exact(sweep.sbrk_cases(capacity), settings, watch=False)

    def _sizes(self, rig: Rig, capacity: int) -> None:
        space, settings = rig.space, self.settings
        near = sweep.sizes_near_boundaries(capacity, 64)
        small, cheap = min(PAGE // 2, capacity), min(sweep.CHEAP + 64, capacity)

        def band(low: int, high: int) -> Iterator[Batch]:
            return sweep.situations(space, [size for size in near if low < size <= high])

        groups = (
            (band(-1, small), True),
            (sweep.products_and_alignments(space), True),
            (band(max(NEAR_WRAP, capacity), WORD_MAX), True),
            (band(capacity, NEAR_WRAP), True),
            (band(small, cheap), False),
            (sweep.situations(space, sweep.costly_sizes(capacity), sweep.SITUATIONS[::6]), False),
        )
        for batches, whole in groups:
            # Hangs on one band of sizes must not hide the faults of another.
            rig.forgive_hangs()
            for batch in batches:
                rig.fast(batch, settings, whole=whole)


def sweep_units(space: Space) -> list[Sweep]:
    """Shortest orders first, so that common faults start out nearly shrunk."""
    usual = space.usual
    units = [Sweep("sbrk", usual)] if space.has("sbrk") else []
    if space.driver:
        tight = replace(usual, limit=min(space.limits))
        odd = [replace(usual, offset=offset) for offset in space.offsets[1:3]]
        cramped = [replace(each, limit=tight.limit) for each in odd[:1]] + odd[1:]
        shared = [replace(usual, segment=segment) for segment in space.segments[1:]]
        units += [Sweep("short", each) for each in (usual, *shared, *odd[:1], tight)]
        units += [Sweep("fits", usual)]
        units += [Sweep("sizes", each) for each in (usual, tight)]
        units += [Sweep("exact", each) for each in (usual, *cramped)]
        units += [Sweep("guarded", each) for each in (usual, *odd[:1])]
    return list(dict.fromkeys(units))


class Replays(Struct, frozen=True):
    """Known cases, such as a saved corpus."""

    cases: tuple[Case, ...]

    def run(self, rig: Rig) -> None:
        for settings in dict.fromkeys(case.settings for case in self.cases):
            group = [case.steps for case in self.cases if case.settings == settings]
            for batch in batches_of(group):
                rig.fast(batch, settings, whole=True)


class _Share(Struct, frozen=True):
    """`orders` random orders of about `blocks` blocks, each given sizes `paintings` times."""

    orders: int
    paintings: int
    blocks: int
    crowd: int
    whole: bool = False
    guarded: bool = False


# Short cases start most often from an empty heap, and long ones cost the least for each call.
_VARIED_MIX = (
    _Share(128, 2, blocks=5, crowd=4),
    _Share(160, 3, blocks=24, crowd=12),
    _Share(96, 1, blocks=16, crowd=10, whole=True),
    _Share(24, 1, blocks=12, crowd=8, guarded=True),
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

    def run(self, rig: Rig) -> None:
        space, left = rig.space, self.cases
        rng = np.random.default_rng([self.seed, self.index])
        if space.has("sbrk"):
            self._sbrk(rig, rng)
        if not space.driver:
            return
        varied = self.index < _VARIED_AT_FIRST or self.index % _VARIED_EVERY == 0
        if varied:
            left -= self._guided(rig, rng, min(left // 4, _MUTANTS * _RESIZINGS))
        tables = {
            limit: size_table(rng, arena=space.is_arena, capacity=self._capacity(rig, limit))
            for limit in space.limits
        }
        while left > 0:
            for share in _VARIED_MIX if varied else _LONG_MIX:
                count = min(-(-share.orders * self.cases // UNIT_CASES), left)
                if count <= 0:
                    break
                orders = random_orders(rng, space, count, share.blocks, share.crowd)
                painter = Painter(rng, orders, arena=space.is_arena)
                for _ in range(min(share.paintings, left // count)):
                    settings = self._settings(space, rng)
                    batch = painter.paint(tables[settings.limit or 0])
                    rig.fast(batch, settings, whole=share.whole, guarded=share.guarded)
                    left -= count
                if share.guarded:
                    sample = map(batch.case, range(min(count, 4)))
                    rig.exact(sample, settings, accesses=_WATCHED_ACCESSES)

    @staticmethod
    def _capacity(rig: Rig, limit: int | None) -> int:
        return rig.snapshot(replace(rig.space.usual, limit=limit)).header.capacity

    @staticmethod
    def _settings(space: Space, rng: np.random.Generator) -> Settings:
        choices = space.settings
        settings = choices[rng.integers(len(choices))]
        return replace(settings, limit=space.limits[0]) if rng.random() < 0.5 else settings

    def _guided(self, rig: Rig, rng: np.random.Generator, cases: int) -> int:
        count = cases // _RESIZINGS
        if not self.parents or not count or not rig.space.has("free"):
            return 0
        space, chance = rig.space, random.Random(int(rng.integers(1 << 62)))
        settings = chance.choice(self.parents).settings
        parents = [parent.steps for parent in self.parents]
        mutants = (mutate(chance, parents, reallocs=space.has("realloc")) for _ in range(count))
        table = size_table(rng, arena=space.is_arena, capacity=self._capacity(rig, settings.limit))
        for batch in batches_of(mutants):
            for _ in range(_RESIZINGS):
                rig.fast(resized(rng, batch, table), settings)
        return count * _RESIZINGS

    def _sbrk(self, rig: Rig, rng: np.random.Generator) -> None:
        """An sbrk has so little to it that the exact engine is fast enough."""
        cases = []
        for _ in range(self.cases // 256 if rig.space.driver else self.cases):
            grown = (1 << rng.integers(0, 22, 6)) + rng.integers(0, 8, 6)
            calls = rng.permutation([*grown, *-grown[:3], 0])
            # A program gives back only what it has taken.
            taken = np.maximum(np.cumsum(calls), 0)
            cases.append([Step("sbrk", size) for size in np.diff(taken, prepend=0).tolist()])
        rig.exact(cases, rig.space.usual, watch=False)


class Explore(Struct, frozen=True):
    """The orders of `depth` calls with these `numbers`, on each kind of segment."""

    sizes: tuple[int, ...]
    depth: int
    numbers: range
    exact: bool = False

    def run(self, rig: Rig) -> None:
        usual, others = rig.space.usual, rig.space.segments[1:]
        for batch in enumerate_orders(self.sizes, self.depth, self.numbers):
            if self.exact:
                rig.exact(map(batch.case, range(batch.orders.cases)), usual)
                rig.fast(batch, usual, guarded=True)
            # Sharing changes only the answer to a shrink, so without one the runs are the same.
            elif rig.fast(batch, usual):
                for segment in others:
                    rig.fast(batch, replace(usual, segment=segment))
