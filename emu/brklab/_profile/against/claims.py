"""What a heap profile claims for each group of stacks, and whether the truth bears it out."""

import math
from dataclasses import dataclass, field
from enum import IntEnum

from brklab._profile.counts import Counts
from brklab._profile.model import Profile, Sample

# For each field of Counts, the sample types that can give it.
_COLUMNS = (
    ("inuse_objects", "objects"),
    ("inuse_space", "space"),
    ("alloc_objects", "allocations"),
    ("alloc_space", "size"),
)
_DEVIATIONS = 6
_MIXED_SIZES = 0.25
"""Unsampling goes by a record's mean size. If sizes differ, it falls short by less than this."""


class Fit(IntEnum):
    """ROUNDED: the blocks are right, but a little larger. SURPLUS: what is in use is right, but
    more was allocated and freed than in the whole trace.
    """

    EXACT = 0
    ROUNDED = 1
    SURPLUS = 2
    WRONG = 3


@dataclass(eq=False)
class Group:
    """`record` is the index of its first record, if it has one. `final` is the truth at exit."""

    record: int | None = None
    claimed: Counts = field(default_factory=Counts)
    final: Counts = field(default_factory=Counts)
    sizes: set[int] = field(default_factory=set)


class Claims:
    """`known` says which fields of Counts the profile has. `padding` is what an allocator may
    add to a small block, for a profiler that records usable sizes.
    """

    def __init__(self, profile: Profile, *, cumulative: bool, padding: int) -> None:
        names = [kind.name for kind in profile.sample_types]
        self._columns = [
            next((names.index(name) for name in choices if name in names), None)
            for choices in _COLUMNS
        ]
        wrapped = any(min(self.of(sample)[2:]) < 0 for sample in profile.samples)
        if wrapped or not cumulative:
            self._columns[2:] = None, None
        self.known = Counts(*(column is not None for column in self._columns))
        self.rate = profile.period if profile.period_type.unit == "bytes" else 1
        self.sampled, self._padding = self.rate > 1, padding

    def of(self, sample: Sample) -> Counts:
        return Counts(*(0 if column is None else sample.values[column] for column in self._columns))

    def seen(self, truth: Counts) -> Counts:
        """The truth, without the fields that the profile lacks."""
        return Counts(*(value * known for value, known in zip(truth, self.known, strict=True)))

    def fit(self, group: Group, truth: Counts) -> Fit:
        claimed, truth = group.claimed, self.seen(truth)
        if claimed == truth:
            return Fit.EXACT
        if self.sampled:
            pairs = (claimed.size, truth.size), (claimed.alloc_size, truth.alloc_size)
            likely = all(self._likely(*pair, mixed=len(group.sizes) > 1) for pair in pairs)
            return Fit.EXACT if likely else Fit.WRONG
        if self._rounded(claimed, truth):
            return Fit.ROUNDED
        surplus = claimed.alloc_objects > group.final.alloc_objects and self.known.objects
        return Fit.SURPLUS if surplus and claimed[:2] == truth[:2] else Fit.WRONG

    def _likely(self, claimed: int, true: int, *, mixed: bool) -> bool:
        """Whatever the sizes, an estimate of `true` bytes has a variance of at most true * rate."""
        noise = _DEVIATIONS * (math.sqrt(max(true, 0) * self.rate) + self.rate)
        return true * (1 - _MIXED_SIZES * mixed) - noise <= claimed <= true + noise

    def _rounded(self, claimed: Counts, truth: Counts) -> bool:
        if claimed[::2] != truth[::2] or claimed.alloc_size == truth.alloc_size != 0:
            return False
        return all(
            true <= size <= (2 * true + self._padding * objects if objects else true)
            for objects, true, size in zip(truth[::2], truth[1::2], claimed[1::2], strict=True)
        )
