"""The four numbers of a heap record, and how sampled ones are scaled up."""

import math
from collections.abc import Sequence
from typing import NamedTuple


class Counts(NamedTuple):
    """In the order of legacy text: what is in use, then what was ever allocated."""

    objects: int = 0
    size: int = 0
    alloc_objects: int = 0
    alloc_size: int = 0

    def __str__(self) -> str:
        return f"{self.objects}: {self.size} [{self.alloc_objects}: {self.alloc_size}]"

    def plus(self, other: "Counts") -> "Counts":
        return Counts(
            self[0] + other[0], self[1] + other[1], self[2] + other[2], self[3] + other[3]
        )

    def minus(self, other: "Counts") -> "Counts":
        return Counts(*(mine - theirs for mine, theirs in zip(self, other, strict=True)))

    @classmethod
    def of_values(cls, values: Sequence[int]) -> "Counts":
        return cls(values[2], values[3], values[0], values[1])

    def as_values(self) -> tuple[int, int, int, int]:
        """In the order of the model's HEAP_TYPES."""
        return self.alloc_objects, self.alloc_size, self.objects, self.size


def scale(objects: int, size: int, rate: int) -> float:
    """How many blocks each sampled one stands for, at one sample every `rate` bytes."""
    if not objects or not size:
        return 0
    if rate <= 1:
        return 1
    exponent = -(size / objects) / rate
    try:
        # pprof's own expression, so that truncation falls the same way; expm1 where that is 0.
        return 1 / (1 - math.exp(exponent) or -math.expm1(exponent))
    except OverflowError:
        return 0
