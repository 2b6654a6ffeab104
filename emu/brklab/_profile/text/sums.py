"""How the header of a text profile stands to the sum of its records."""

from dataclasses import dataclass

from brklab._profile.counts import Counts
from brklab._profile.record_rules import is_plain
from brklab._profile.text.header import Dialect
from brklab._profile.text.reader import Record, TextProfile
from brklab._profile.wraps import WRAP, Unwrapped, by_block_size, by_sign

# Even at rate 1, jemalloc scales a record of 8-byte blocks by 1 - e^-8 and rounds it. That takes
# away at most one block in this many.
JEMALLOC_SLACK = 1400


class Unwrapper:
    """Finds the records of one profile whose 32-bit counters wrapped."""

    def __init__(self, profile: TextProfile) -> None:
        self._dialect = profile.header.dialect
        self._from_go = profile.one_size_records
        self._total = profile.total_allocated if self._from_go else None

    def wrap(self, record: Record) -> Unwrapped | None:
        shown, go = record.counts, self._dialect is Dialect.GO
        if self._dialect is Dialect.JEMALLOC or (not go and is_plain(*shown)):
            return None
        if found := by_block_size(shown, from_go=self._from_go, total=self._total):
            # Other writers mix sizes, and a 64-bit program may have more than 4 GiB in use.
            if go and max(record.addresses(), default=0) < WRAP:
                return found
            if not is_plain(*shown) or self._from_go:
                return found._replace(exact=False)
        least = by_sign(shown, objects_too=self._dialect is Dialect.GPERFTOOLS)
        return Unwrapped(least, exact=False) if least != shown else None

    def counts(self, record: Record) -> Counts:
        return found.counts if (found := self.wrap(record)) else record.counts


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


def balance(profile: TextProfile, summed: Counts, lost: Counts) -> Balance:
    """`summed` is the sum of all the profile's records, with what they `lost` by wrapping."""
    header = profile.header
    stated = header.counts
    if not header.adds_up:
        return Balance(stated, summed, agrees=True)
    if header.dialect is Dialect.GPERFTOOLS:
        return _gperftools_balance(profile, summed)
    if header.dialect is Dialect.JEMALLOC:
        return Balance(stated, summed, _within_jemalloc_adjustment(stated, summed))
    true = summed if header.has_brackets else Counts(*summed[:2])
    # Go adds 1 to keep pprof from dropping the brackets.
    unpadded = stated.minus(Counts(alloc_size=int(header.dialect is Dialect.GO)))
    if true in (stated, unpadded):
        return Balance(stated, summed, agrees=True)
    if _wraps_to(true, stated) or _wraps_to(true, unpadded):
        return Balance(true, summed, agrees=True, confirmed=True)
    if header.dialect is Dialect.GO:
        stated = stated.plus(lost)  # Go adds up its wrapped records in 64 bits.
    return Balance(by_sign(stated, objects_too=False), summed, agrees=False)


def _wraps_to(true: Counts, shown: Counts) -> bool:
    """Also holds if they are equal."""
    return all(gap >= 0 and gap % WRAP == 0 for gap in true.minus(shown))


def _within_jemalloc_adjustment(stated: Counts, summed: Counts) -> bool:
    gaps = map(abs, stated.minus(summed))
    blocks = (stated.objects, 8 * stated.objects, stated.alloc_objects, 8 * stated.alloc_objects)
    return all(gap * JEMALLOC_SLACK <= total for gap, total in zip(gaps, blocks, strict=True))


def _gperftools_balance(profile: TextProfile, summed: Counts) -> Balance:
    stated = profile.header.counts
    tail, skipped, first_line = summed, 0, profile.line
    if summed.alloc_size > stated.alloc_size and not _wraps_to(summed, stated):
        unwrapper = Unwrapper(profile)
        for record in profile.records():
            tail = tail.minus(unwrapper.counts(record))
            skipped, first_line = skipped + 1, record.line + 1
            if tail.alloc_size <= stated.alloc_size:
                break
    if not _wraps_to(tail, stated):
        return Balance(by_sign(stated, objects_too=True), summed, agrees=False)
    return Balance(tail, tail, True, True, skipped, first_line)
