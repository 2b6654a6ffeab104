"""The first line of a legacy heap profile, which decides how its records are read."""

import re
from dataclasses import dataclass
from enum import Enum

from brklab._profile.counts import Counts, scale
from brklab._profile.findings import quoted
from brklab._profile.model import HEAP_TYPES


def counts_pattern(space: bytes) -> bytes:
    """`n: b [N: B]` as four groups, with `space` wherever blanks may stand."""
    return rb"(-?\d{1,20}):_(-?\d{1,20})_\[_(-?\d{1,20}):_(-?\d{1,20})_\]".replace(b"_", space)


BLANKS = rb"(?:[ \t]|\xc2\xa0)*+"
LOOSE_COUNTS = counts_pattern(BLANKS).replace(b"):", b")" + BLANKS + b":")
HEADER = re.compile(
    (rb"heap_profile_:_%b(?:_@_(?P<kind>\w*+)(?:/(?P<rate>\d++))?)?")
    .replace(b"_", BLANKS) % LOOSE_COUNTS
    + rb"|^(?:\xef\xbb\xbf)?[ \t]*+heap_v2/(?P<jemalloc>\d++)[ \t\r]*+$",
    re.IGNORECASE | re.MULTILINE,
)  # fmt: skip
_AS_PPROF_READS = re.compile(
    rb"heap profile: *%b(?: *@ *heap(?![A-Z])| @ growth| @ fragmentation)" % counts_pattern(b" *")
)


class Dialect(Enum):
    GO = "Go heap text"
    SAMPLER = "tcmalloc heap sample"
    GPERFTOOLS = "gperftools heap profile"
    GROWTH = "tcmalloc growth profile"
    FRAGMENTATION = "tcmalloc fragmentation profile"
    JEMALLOC = "jemalloc heap profile"


_DIALECTS = {
    "heap": Dialect.GO,
    "heap_v2": Dialect.SAMPLER,
    "heapz_v2": Dialect.SAMPLER,
    "heapprofile": Dialect.GPERFTOOLS,
    "growth": Dialect.GROWTH,
    "growthz": Dialect.GROWTH,
    "fragmentation": Dialect.FRAGMENTATION,
    "fragmentationz": Dialect.FRAGMENTATION,
}
_SAMPLED = (Dialect.GO, Dialect.SAMPLER, Dialect.JEMALLOC)
_JEMALLOC_TOTAL = re.compile(rb"\s*+t\*:%b%b" % (BLANKS, LOOSE_COUNTS))


@dataclass(frozen=True, slots=True)
class Header:
    """`kind` is the text after the `@`. `flaw` names the check that the line itself fails,
    and `problem` says what makes it a `bad-line`.
    """

    dialect: Dialect
    counts: Counts
    kind: str
    stated_rate: int | None
    flaw: str = ""
    problem: str = ""

    def __str__(self) -> str:
        return f"heap profile: {self.counts} @ {self.kind}"

    @property
    def sampled(self) -> bool:
        return self.dialect in _SAMPLED

    @property
    def rate(self) -> int:
        """Mean bytes between samples; 1 or less when every block is recorded."""
        if not self.sampled:
            return 1
        return (self.stated_rate or 0) // (2 if self.dialect is Dialect.GO else 1)

    @property
    def has_brackets(self) -> bool:
        return bool(self.counts.alloc_objects or self.counts.alloc_size)

    @property
    def is_empty(self) -> bool:
        """Go adds 1 to the bytes allocated when they equal those in use, even at 0."""
        return self.counts in (Counts(), Counts(alloc_size=int(self.dialect is Dialect.GO)))

    @property
    def adds_up(self) -> bool:
        """A sampling jemalloc adjusts each line by itself, so its total is not their sum."""
        return self.dialect is not Dialect.JEMALLOC or self.rate <= 1

    @property
    def columns(self) -> tuple[str, ...]:
        """The sample types: pprof shows the brackets only if the header's say something new."""
        names = tuple(kind.name for kind in HEAP_TYPES)
        if self.dialect is Dialect.JEMALLOC:
            return names if self.has_brackets else names[2:]
        objects, size, alloc_objects, alloc_size = self.counts
        repeated = alloc_objects in (0, objects) and alloc_size in (0, size)
        if repeated or self.dialect in (Dialect.GROWTH, Dialect.FRAGMENTATION):
            return "objects", "space"
        return names

    def scaled(self, counts: Counts) -> tuple[float, float, float, float]:
        """An estimate of the blocks that a sampled record stands for."""
        if self.dialect not in _SAMPLED:
            return counts
        objects, size, alloc_objects, alloc_size = counts
        rate = self.rate
        in_use, allocated = scale(objects, size, rate), scale(alloc_objects, alloc_size, rate)
        return objects * in_use, size * in_use, alloc_objects * allocated, alloc_size * allocated

    def unsample(self, counts: Counts) -> Counts:
        return Counts(*map(int, self.scaled(counts)))


def _rate(digits: bytes, *, bits: int) -> tuple[int | None, str]:
    """The rate, or else what is wrong with it."""
    rate = int(digits.lstrip(b"0")[:21] or b"0")
    if rate >> bits:
        return None, f"the sampling rate {quoted(digits)} is too large: it must be below 2^{bits}"
    return rate, ""


def parse_header(match: re.Match[bytes]) -> Header:
    """The header that HEADER matched. An unknown kind is read as exact counts."""
    if match["jemalloc"]:
        total = _JEMALLOC_TOTAL.match(match.string, match.end())
        counts = Counts(*map(int, total.groups())) if total else Counts()
        rate, problem = _rate(match["jemalloc"], bits=64)
        problem = problem if total else "no `t*:` line follows"
        flaw = "bad-line" if problem else ""
        return Header(Dialect.JEMALLOC, counts, f"heap_v2/{rate}", rate, flaw, problem)
    counts = Counts(*map(int, match.group(1, 2, 3, 4)))
    name = (match["kind"] or b"").decode().lower()
    stated, problem = _rate(match["rate"], bits=63) if match["rate"] else (None, "")
    kind = name if stated is None else f"{name}/{stated}"
    if name not in _DIALECTS:
        problem = f"unknown kind {quoted(kind.encode())} after `@`"
        return Header(Dialect.GPERFTOOLS, counts, kind, stated, "bad-line", problem)
    if problem and name.startswith("heap"):  # pprof reads no rate after the other kinds.
        return Header(_DIALECTS[name], counts, kind, stated, "bad-line", problem)
    exact = _AS_PPROF_READS.match(match[0]) and match["kind"].islower()
    return Header(_DIALECTS[name], counts, kind, stated, "" if exact else "spelling")
