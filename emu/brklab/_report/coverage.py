"""The lines that searches ran: in words, and as LCOV."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import PurePath

from brklab._trace.events import Lines

_STRETCHES_NAMED = 60


def _missed_stretches(lines: Lines) -> Iterator[str]:
    missed = set(lines.missed)
    for is_missed, group in groupby(sorted((*lines.ran, *missed)), missed.__contains__):
        first, *rest = group
        if is_missed:
            yield f"{first}-{rest[-1]}" if rest else str(first)


def coverage_notes(files: Sequence[Lines]) -> Iterator[str]:
    ran, missed = sum(len(each.ran) for each in files), sum(len(each.missed) for each in files)
    if not files:
        yield "which lines ran is unknown: the allocator has no line table; build it with -g"
        return
    yield f"{ran:,} of the allocator's {ran + missed:,} lines ran"
    left = _STRETCHES_NAMED
    for each in files:
        stretches = list(_missed_stretches(each))
        if named := stretches[: max(left, 0)]:
            yield f"not run: {PurePath(each.file).name}:{', '.join(named)}"
        left -= len(stretches)
    if left < 0:
        yield f"not run: {-left:,} more stretches, which --coverage FILE lists"


def merged(files: Iterable[Lines]) -> dict[str, Counter[int]]:
    """For each file, on how many targets each of its lines ran."""
    counts: dict[str, Counter[int]] = {}
    for each in files:
        hits = counts.setdefault(each.file, Counter())
        hits.update(dict.fromkeys(each.missed, 0))
        hits.update(each.ran)
    return counts


def as_lcov(files: Iterable[Lines]) -> bytes:
    lines = []
    for file, hits in merged(files).items():
        # A name comes from the guest's debug information, and must not start a record of its own.
        lines += ["TN:", f"SF:{' '.join(file.splitlines())}"]
        lines += [f"DA:{line},{count}" for line, count in sorted(hits.items())]
        lines += [f"LF:{len(hits)}", f"LH:{len(+hits)}", "end_of_record"]
    return os.fsencode("".join(f"{line}\n" for line in lines))
