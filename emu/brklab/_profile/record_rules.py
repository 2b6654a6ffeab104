"""The rules that heap records obey in every format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from brklab._profile.counts import Counts
from brklab._profile.findings import Findings, Rule, plural
from brklab._profile.pending import pending_sites

NONE_RECORDED = Rule(
    "note",
    "this profile records every allocation, so profiling was probably inactive, or nothing was "
    "allocated while it ran",
    "start the profiler before the program allocates, and write the profile before stopping it",
)
"""Why a heap profile that is not sampled has no records."""


def broken_rules(
    counts: Counts, *, cumulative: bool, empty_blocks: bool, parts: bool
) -> Iterator[tuple[str, str]]:
    """The check and message of each contradiction within one record.

    `cumulative` says that the allocated pair can be compared with the pair in use, `empty_blocks`
    that the profiler counts malloc(0), and `parts` that part of a block may be freed.
    """
    objects, size, alloc_objects, alloc_size = counts
    for count, space, state in (objects, size, "in use"), (alloc_objects, alloc_size, "allocated"):
        if space and not count:
            yield "bytes-without-objects", f"{space} bytes {state} without any objects"
        elif count and not space and not empty_blocks:
            yield "objects-without-bytes", f"{plural(count, 'object')} {state} with zero bytes"
    if not cumulative:
        return
    if objects > alloc_objects >= 0:
        yield "inuse-above-alloc", f"more objects in use ({objects}) than allocated"
    elif size > alloc_size >= 0:
        yield "inuse-above-alloc", f"more bytes in use ({size}) than allocated"
    elif objects == alloc_objects != 0 and size != alloc_size and not parts:
        yield "bytes-without-objects", f"{alloc_size - size} bytes freed without any objects"


def is_plain(objects: int, size: int, alloc_objects: int, alloc_size: int) -> bool:
    """A quick test that nearly every record passes: not zero, negative or contradictory."""
    if 0 < objects < alloc_objects:
        return 0 < size <= alloc_size
    if objects == 0:
        return size == 0 and alloc_objects > 0 and alloc_size > 0
    return objects == alloc_objects and objects > 0 and size == alloc_size > 0


@dataclass(slots=True)
class Census:
    """What is known of a profile's records as a whole."""

    records: int = 0
    has_stacks: bool = False
    zeros: int = 0
    first_zero: int | None = None

    def count_zero(self, place: int) -> None:
        self.zeros += 1
        self.first_zero = self.first_zero or place

    def report(
        self,
        findings: Findings,
        zero_stacks: Iterable[Iterable[str]],
        *,
        header_line: int | None = None,
    ) -> None:
        """Places are lines where there is a header line, and samples otherwise.

        `zero_stacks` has the function names of each zero record, and is read only if there are any.
        """
        if self.zeros:
            line, sample = (self.first_zero, None) if header_line else (None, self.first_zero)
            message = f"{plural(self.zeros, 'pending record')} with every count zero"
            if sites := pending_sites(zero_stacks):
                message += f", in {sites}"
            findings.add("pending", message, line=line, sample=sample)
            if self.zeros == self.records:
                findings.add("all-zero", "all records are zero", line=line, sample=sample)
        if self.records and not self.has_stacks:
            findings.add("no-stacks", "every record has an empty stack", line=header_line)
