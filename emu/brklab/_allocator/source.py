"""Where a heap's memory comes from. The loader settles it once, and all other code asks it."""

from typing import ClassVar

from msgspec import Struct

from brklab._allocator.call import Function
from brklab._words import PAGE, page_up


class MemorySource(Struct, frozen=True, kw_only=True):
    """The memory that an allocator may use. Each subclass is one way of getting it.

    `areas` are the start and size of each part of the image in which blocks may lie. brklab
    answers in place of the `model_sbrk`, and lets the `watched_sbrk` run, which may round to
    `grain`. `default_limit` bounds the break where the user gives no limit.
    """

    uses_break: ClassVar[bool] = True

    areas: tuple[tuple[int, int], ...] = ()
    model_sbrk: Function | None = None
    watched_sbrk: Function | None = None
    grain: int = PAGE
    default_limit: int | None = None

    @property
    def sbrk(self) -> Function | None:
        return self.model_sbrk or self.watched_sbrk

    @property
    def can_refuse(self) -> bool:
        """Whether the fast engine can make a growth of the break fail."""
        return self.uses_break and not self.watched_sbrk

    @property
    def can_steal(self) -> bool:
        """Whether someone else can move the break between two calls."""
        return self.model_sbrk is not None

    def first_address(self, start: int, offset: int) -> int:
        """Where the heap begins, given the layout's `start` and a case's `offset`."""
        return start

    def capacity(self, break_room: int, mapping_room: int) -> int:
        """The most that the allocator could ever obtain."""
        return break_room + mapping_room + sum(size for _, size in self.areas)


class Plan9Break(MemorySource, frozen=True):
    """The break of Plan 9's kernel, which the guest moves by `brk_`."""


class LinuxBreak(MemorySource, frozen=True):
    """The break and the mappings of Linux, which the guest's C library asks for."""


class ModelSbrk(MemorySource, frozen=True):
    """brklab's own sbrk, in place of the guest's."""

    def first_address(self, start: int, offset: int) -> int:
        return start + offset


class OwnSbrk(MemorySource, frozen=True):
    """A break that the guest's own sbrk keeps, with no kernel under it.

    To grant memory past `wall` is a fault. Without a wall the sbrk refuses nothing, and RAM ends
    where the segment does. `sp` is the stack pointer to give an sbrk that compares with it.
    """

    wall: int | None
    sp: int = 0


class GivenPool(MemorySource, frozen=True):
    """A pool of at most `limit` bytes for the init call. It is a break that is already full."""

    uses_break: ClassVar[bool] = False

    limit: int

    def first_address(self, start: int, offset: int) -> int:
        return page_up(start)

    def capacity(self, break_room: int, mapping_room: int) -> int:
        return break_room


class StaticArray(MemorySource, frozen=True):
    """An array in the image, which is the one area."""

    uses_break: ClassVar[bool] = False

    def capacity(self, break_room: int, mapping_room: int) -> int:
        return self.areas[0][1]


class LinkerRegion(MemorySource, frozen=True):
    """RAM that the linker script set aside, which the allocator uses without asking."""

    start: int
    end: int
