"""What a record held before its 32-bit counters wrapped.

On a 32-bit CPU, Go counts each record's allocated and freed bytes modulo 2^32, and prints their
difference as the bytes in use. What is in use fits in memory, so it is that number modulo 2^32.
It gives the record's one block size, which must then account for the bytes allocated as well.
"""

from math import gcd
from typing import NamedTuple

from brklab._profile.counts import Counts
from brklab._profile.findings import RULES, Rule
from brklab._words import MIB

WRAP = 2**32
# Nearer to 4 GiB, it is a count just below zero: code and stacks need some addresses too.
_MOST_IN_USE = WRAP - 64 * MIB
# Go rounds a block up to a size class or to pages. Each pair is a unit and the largest such size.
_GO_SIZES = ((8, 32768), (8192, _MOST_IN_USE))
_FIXED = RULES["wrap-record"]._replace(
    remedy="`brklab profile repair` restores the bytes from the record's one block size"
)


class Unwrapped(NamedTuple):
    """Unless they are `exact`, the counts are the least that could have been shown so."""

    counts: Counts
    exact: bool

    @property
    def rule(self) -> Rule:
        return _FIXED if self.exact else RULES["wrap-record"]

    def describe(self, shown: Counts) -> str:
        message = f"says `{shown}`, a 32-bit wrap of `{self.counts}`"
        if self.exact:
            return f"{message}: its blocks have {self.block} bytes each"
        return f"{message}, or of that plus a multiple of 2^32"

    def describe_repair(self, shown: Counts) -> str:
        doubt = "" if self.exact else ", the least it can be"
        return f"unwrapped the record from `{shown}` to `{self.counts}`{doubt}"

    @property
    def block(self) -> int:
        return self.counts.alloc_size // self.counts.alloc_objects


def is_go_size(size: int) -> bool:
    return any(size % unit == 0 and 0 < size <= most for unit, most in _GO_SIZES)


def by_block_size(shown: Counts, *, from_go: bool, total: int | None = None) -> Unwrapped | None:
    """The record of one block size that wraps to `shown`, if `shown` is not one itself.

    With nothing in use, some size explains almost any record, so it is sought only in one that is
    known to be `from_go`. `total` is all the bytes that the program allocated, where known.
    """
    objects, size, alloc_objects, alloc_size = shown
    if not (0 <= objects <= alloc_objects and -WRAP // 2 <= alloc_size < WRAP and abs(size) < WRAP):
        return None
    if objects:
        block, remainder = divmod(size % WRAP, objects)
        if remainder or size % WRAP > _MOST_IN_USE or (alloc_objects * block - alloc_size) % WRAP:
            return None
        blocks = [block]
    elif from_go and alloc_objects and not size and (alloc_size <= 0 or alloc_size % alloc_objects):
        blocks = _least_go_sizes(alloc_objects, alloc_size)
        blocks = [block for block in blocks if total is None or alloc_objects * block <= total]
    else:
        return None
    if not blocks:
        return None
    true = Counts(objects, objects * blocks[0], alloc_objects, alloc_objects * blocks[0])
    return Unwrapped(true, exact=len(blocks) == 1) if true != shown else None


def _least_go_sizes(objects: int, size: int) -> list[int]:
    """The first few block sizes at which `objects` blocks come to `size`, modulo 2^32."""
    blocks: set[int] = set()
    for unit, most in _GO_SIZES:
        common = gcd(objects * unit, WRAP)
        if size % common == 0:
            period = WRAP // common
            units = size // common * pow(objects * unit // common, -1, period) % period
            blocks.update(range((units or period) * unit, most + 1, period * unit)[:2])
    return sorted(blocks)


def by_sign(shown: Counts, *, objects_too: bool) -> Counts:
    """`shown` with the least totals that signed 32-bit counters could have shown below zero."""
    objects, size, alloc_objects, alloc_size = shown
    if objects_too and -WRAP // 2 <= alloc_objects < 0:
        alloc_objects += WRAP
    if -WRAP // 2 <= alloc_size < 0 < alloc_objects:
        if objects > 0 and -WRAP // 2 <= size <= alloc_size:
            size += WRAP
        alloc_size += WRAP
    return Counts(objects, size, alloc_objects, alloc_size)
