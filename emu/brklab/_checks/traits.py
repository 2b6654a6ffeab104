"""What the rules know of an allocator, beyond the events of one run."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from msgspec import Struct

from brklab._allocator.call import Function
from brklab._allocator.model import Allocator, Figure
from brklab._trace.events import Call
from brklab._trace.ops import Op
from brklab._words import Area

SMALL = 64
PLAIN_ALIGNMENTS = (4, 8, 16, 32, 64, 4096)
TOUCHING_ALL_BYTES: tuple[Op, ...] = "calloc", "realloc"


def small_request(allocator: Allocator) -> int:
    """The largest request that an empty heap is expected to serve."""
    return max(SMALL, allocator.min_size)


class HeldBack(Struct, frozen=True):
    """How much is freed before a heap gives any of it out again, as with a quarantine."""

    blocks: int = 0
    size: int = 0


class InstructionBound(Struct, frozen=True):
    """The `most` instructions that a call may take, with `per_byte` more if it clears or copies."""

    most: int
    per_byte: int = 0

    def allowance(self, call: Call, *, is_arena: bool) -> int:
        """An arena clears its blocks either as it gives them out or as it takes them back."""
        return self.per_byte * call.wanted if is_arena or call.op in TOUCHING_ALL_BYTES else 0


class Request(NamedTuple):
    """For a block. An `alignment` of 0 is the heap's own."""

    size: int
    alignment: int = 0


class Resting(NamedTuple):
    """A figure's value on an empty heap. If `above_break`, the break's growth is added to it."""

    value: int
    above_break: bool = False


class Stopped(Exception):
    """The allocator died, or took too many calls. Nothing follows from that."""


class Probe(Protocol):
    """Calls that are no steps of a run, and that nobody judges. Each may raise `Stopped`."""

    def take(self, request: Request) -> int:
        """A block, or 0."""

    def give_back(self, block: int, request: Request) -> None: ...


class Habits(Protocol):
    """What an allocator is seen to do elsewhere. To find out takes time, so rules ask last."""

    def never_serves(self, size: int) -> bool:
        """Whether a fresh heap refuses this small size by design."""

    def never_aligns(self, form: str) -> bool:
        """Whether this form of memalign has code to try with, and yet serves nothing."""

    def merges(self, size: int) -> bool | None:
        """Whether it joins two freed neighbours of this size. None if there is no room to try."""

    def delays(self, size: int) -> bool:
        """Whether a freed block of this size comes back only after others have been freed."""

    @property
    def splits(self) -> bool:
        """Whether a freed small block serves a smaller request."""

    @property
    def held_back(self) -> HeldBack: ...

    @property
    def reuses(self) -> bool:
        """Whether any freed block is ever given out again."""

    @property
    def largest_when_new(self) -> int:
        """The largest request that a fresh heap serves; or 0 if it has a break."""

    @property
    def has_inner_break(self) -> bool:
        """Whether it merges all holes, but carves its pool like a break and joins none to that."""

    @property
    def resting(self) -> Mapping[Figure, Resting]:
        """The figures that come back to one value whenever the heap is empty."""


class Traits(Struct, frozen=True):
    """A block lies wholly inside one of the `pools` or `areas`, or else in the break or a mapping.

    Both are sorted. Only a heap that `grows` has a break. `small` is the `small_request`, and
    `merges` is the allocator's promise. `form` is that of its alloc function. Under `memcheck`,
    brklab stands between a program and its allocator.
    """

    pools: tuple[Area, ...] = ()
    areas: tuple[Area, ...] = ()
    small: int = SMALL
    habits: Habits | None = None
    merges: bool | None = None
    grows: bool = True
    figures: tuple[Figure, ...] = ()
    form: str = ""
    usable_size: Function | None = None
    memcheck: bool = False
    bound: InstructionBound | None = None
