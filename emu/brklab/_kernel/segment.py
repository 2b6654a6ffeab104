"""The break, under the three conventions that guests use to move it.

Plan 9's `brk_` follows the kernel's `ibrk` rule for rule, and keeps the break on a page boundary.
`sbrk` and Linux's `brk` keep it to the byte. In all three, pages above the break are gone, pages
that come back are zero, and the tail of a page that was kept is left as it was.
"""

from collections.abc import Callable

from msgspec import Struct

from brklab._words import PAGE, WORD_MAX, page_up

SIZE_CAP = 1984 << 20

NO_MEMORY = "virtual memory allocation failed"
IN_USE = "device or object already in use"
OVERLAP = "segments overlap"
NO_KERNEL_MEMORY = "kernel allocate failed"
BELOW_START = "below the start of the heap"


class Move(Struct, frozen=True, gc=False):
    """The answer to one request. `result` is what the guest is told."""

    request: int
    old: int
    new: int
    result: int
    error: str = ""


class Segment:
    """The bss segment: it begins at `base`, follows the data at `data_base`, and ends at `top`.

    The heap begins at `start`. The break may not pass `ceiling`, where another segment begins,
    nor grow by more than `limit`. `resize` is told the new end of the mapped pages.
    Growth fails once after `refuse_next` is set, and always after `refuse_all`.
    """

    def __init__(
        self,
        *,
        data_base: int,
        base: int,
        start: int,
        top: int,
        ceiling: int,
        limit: int | None = None,
        shared: bool = False,
        resize: Callable[[int], None] = lambda _end: None,
    ) -> None:
        self.data_base, self.base, self.start, self.top = data_base, base, start, top
        self.ceiling = ceiling
        self.cap = base + SIZE_CAP if limit is None else min(base + SIZE_CAP, top + limit)
        self.shared = shared
        self.refuse_next = self.refuse_all = False
        self._resize = resize

    @property
    def highest(self) -> int:
        """The highest break that can be granted."""
        return min(self.cap, self.ceiling)

    def plan9_brk(self, address: int) -> Move:
        old = self.top
        if address == 0:
            return Move(0, old, old, self.base)
        # The kernel's rounding wraps in the last page, so that it takes the request for a shrink.
        new = page_up(max(address, self.base)) & WORD_MAX or self.base
        if address < self.data_base:
            error = NO_MEMORY
        elif new < old and self.shared:
            error = IN_USE
        else:
            error = self._move(new)
        return Move(address, old, self.top, -1 if error else 0, error)

    def current_break(self) -> int:
        """The result of `sbrk(0)`, which many heaps ask for in every call."""
        return self.top if self.top >= self.start else -1

    def sbrk(self, increment: int) -> Move:
        old, new = self.top, self.top + increment
        error = BELOW_START if new < self.start else self._move(new)
        return Move(new, old, self.top, -1 if error else old, error)

    def linux_brk(self, address: int) -> Move:
        """Linux has no error return: it answers with the break, moved or not."""
        old = self.top
        if address == 0:
            return Move(0, old, old, old)
        error = BELOW_START if address < self.start else self._move(address)
        return Move(address, old, self.top, self.top, error)

    def _move(self, new: int) -> str:
        old = self.top
        if new > old:
            if new > self.ceiling:
                return OVERLAP
            if new > self.cap:
                return NO_MEMORY
            if self.refuse_next or self.refuse_all:
                self.refuse_next = False
                return NO_KERNEL_MEMORY
        self.top = new
        if (new - 1) // PAGE != (old - 1) // PAGE:
            self._resize(page_up(new))
        return ""
