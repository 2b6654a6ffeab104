"""How the header of a text profile stands to the sum of its records."""

from dataclasses import dataclass

from brklab._profile.counts import Counts
from brklab._profile.text.header import Dialect
from brklab._profile.text.reader import TextProfile

WRAP = 2**32
# Even at rate 1, jemalloc scales a record of 8-byte blocks by 1 - e^-8 and rounds it. That takes
# away at most one block in this many.
JEMALLOC_SLACK = 1400


def unwrapped(counts: Counts, dialect: Dialect) -> Counts:
    """`counts` with the smallest allocation count that a 32-bit counter could have shown so."""
    if dialect is Dialect.GPERFTOOLS and -WRAP // 2 <= counts.alloc_objects < 0:
        return counts._replace(alloc_objects=counts.alloc_objects + WRAP)
    return counts


@dataclass(frozen=True, slots=True)
class Balance:
    """`stated` is the header, unwrapped; `summed` adds up the records that it should count.

    Those start at `first_line`, below `mmap_records` others. `confirmed` says that the records
    bear out the unwrapped counts.
    """

    stated: Counts
    summed: Counts
    agrees: bool
    confirmed: bool = False
    mmap_records: int = 0
    first_line: int = 0


def balance(profile: TextProfile, summed: Counts) -> Balance:
    """`summed` is the sum of all the profile's records, each unwrapped."""
    header = profile.header
    stated = header.counts
    if not header.adds_up:
        return Balance(stated, summed, agrees=True)
    if header.dialect is Dialect.GPERFTOOLS:
        return _gperftools_balance(profile, summed)
    if header.dialect is Dialect.JEMALLOC:
        return Balance(stated, summed, _within_jemalloc_adjustment(stated, summed))
    agrees = stated == summed or (not header.has_brackets and stated[:2] == summed[:2])
    # Go adds 1 to keep pprof from dropping the brackets.
    padded = header.dialect is Dialect.GO and stated.minus(summed) == Counts(alloc_size=1)
    return Balance(stated, summed, agrees or padded)


def _within_jemalloc_adjustment(stated: Counts, summed: Counts) -> bool:
    gaps = map(abs, stated.minus(summed))
    blocks = (stated.objects, 8 * stated.objects, stated.alloc_objects, 8 * stated.alloc_objects)
    return all(gap * JEMALLOC_SLACK <= total for gap, total in zip(gaps, blocks, strict=True))


def _gperftools_balance(profile: TextProfile, summed: Counts) -> Balance:
    stated = profile.header.counts
    tail, skipped, first_line = summed, 0, profile.line
    if summed.alloc_size > stated.alloc_size:
        for record in profile.records():
            tail = tail.minus(unwrapped(record.counts, Dialect.GPERFTOOLS))
            skipped, first_line = skipped + 1, record.line + 1
            if tail.alloc_size <= stated.alloc_size:
                break
    gap = stated.minus(tail)
    if gap.size or gap.alloc_size or gap.objects % WRAP or gap.alloc_objects % WRAP:
        return Balance(unwrapped(stated, Dialect.GPERFTOOLS), summed, agrees=False)
    return Balance(tail, tail, True, True, skipped, first_line)
