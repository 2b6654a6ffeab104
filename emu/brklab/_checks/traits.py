"""What the rules know of an allocator, beyond the events of one run."""

from typing import Protocol

from msgspec import Struct

from brklab._allocator.model import Allocator
from brklab._words import Area

SMALL = 64


def small_request(allocator: Allocator) -> int:
    """The largest request that an empty heap is expected to serve."""
    return max(SMALL, allocator.min_size)


class HeldBack(Struct, frozen=True):
    """How much is freed before a heap gives any of it out again, as with a quarantine."""

    blocks: int = 0
    size: int = 0


class Habits(Protocol):
    """What an allocator is seen to do elsewhere. To find out takes time, so rules ask last."""

    def never_serves(self, size: int) -> bool:
        """Whether a fresh heap refuses this small size by design."""

    @property
    def splits(self) -> bool:
        """Whether a freed small block serves a smaller request."""

    @property
    def held_back(self) -> HeldBack: ...


class Traits(Struct, frozen=True):
    """A block lies wholly inside one of the `pools` or `areas`, or else in the break or a mapping.

    Both are sorted. A heap with pools has no break. `small` is the `small_request`, and `merges`
    is the allocator's promise.
    """

    pools: tuple[Area, ...] = ()
    areas: tuple[Area, ...] = ()
    small: int = SMALL
    habits: Habits | None = None
    merges: bool | None = None
