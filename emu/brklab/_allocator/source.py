"""Where a heap's memory comes from. The loader settles it once, and all other code asks it."""

from typing import ClassVar

from msgspec import Struct

from brklab._allocator.call import Function
from brklab._words import PAGE, Area, page_up


class MemorySource(Struct, frozen=True, kw_only=True):
    """The memory that an allocator may use. Each subclass is one way of getting it.

    A block may also lie wholly inside any one of the `areas` of the image, which are sorted. brklab
    answers in place of the `model_sbrk`, and lets the `watched_sbrk` run, which may round to
    `grain`. `default_limit` bounds the break where the user gives no limit. `guards` are unused
    bytes that were linked around the declared arrays. If it is `board_ram`, nobody clears it.
    """

    uses_break: ClassVar[bool] = True
    has_fixed_size: ClassVar[bool] = False
    """Whether no limit changes it."""

    areas: tuple[Area, ...] = ()
    model_sbrk: Function | None = None
    watched_sbrk: Function | None = None
    grain: int = PAGE
    default_limit: int | None = None
    guards: tuple[Area, ...] = ()
    board_ram: bool = False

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

    def extent(self, limit: int) -> int:
        """How far the heap may reach from its start, under a case's `limit`."""
        return limit

    def capacity(self, break_room: int, mapping_room: int) -> int:
        """The most that the allocator could ever obtain."""
        return break_room + mapping_room + sum(area.size for area in self.areas)

    @property
    def largest_area(self) -> int:
        return max((area.size for area in self.areas), default=0)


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
    `stack_limit` is the bottom of the stack that the linker script reserved, if it says.
    """

    wall: int | None
    sp: int = 0
    stack_limit: int = 0


class GivenPool(MemorySource, frozen=True):
    """Pools of at most `limit` bytes each, for the init calls. They are a break that is full.

    The calls name `count` of them, and a table of them may hold up to `regions`. A pool's
    start and size may be any multiples of `alignment`.
    """

    uses_break: ClassVar[bool] = False

    limit: int
    count: int = 1
    regions: int = 1
    alignment: int = PAGE

    def first_address(self, start: int, offset: int) -> int:
        return page_up(start) + offset % PAGE // self.alignment * self.alignment

    def pools(self, start: int, size: int, regions: int) -> tuple[Area, ...]:
        """Each starts as far into a page as the first, and at least a page lies between two."""
        size = min(size, self.limit)
        count, stride = max(self.count, regions), page_up(size) + PAGE
        return tuple(Area(at, at + size) for at in range(start, start + count * stride, stride))

    def extent(self, limit: int) -> int:
        return self.pools(PAGE * (self.alignment < PAGE), limit, self.regions)[-1].end

    def capacity(self, break_room: int, mapping_room: int) -> int:
        return max(break_room, self.largest_area)


class StaticArrays(MemorySource, frozen=True):
    """Variables of the image, and nothing else."""

    uses_break: ClassVar[bool] = False
    has_fixed_size: ClassVar[bool] = True

    def capacity(self, break_room: int, mapping_room: int) -> int:
        return self.largest_area


class LinkerRegion(MemorySource, frozen=True):
    """RAM that the linker script set aside, which the allocator uses without asking."""

    has_fixed_size: ClassVar[bool] = True

    start: int
    end: int
