"""Writing a heap profile as legacy text.

The kind is `heapprofile`, the one whose counts are exact and whose records may mix block sizes.
Names go in comments, as Go writes them; pprof takes its own from the binary. Labels are lost.
"""

import re
from collections.abc import Iterator
from functools import reduce

from brklab._profile.counts import Counts
from brklab._profile.model import HEAP_TYPES, Profile

# pprof refuses a line over 64 KiB, and an address takes up to 19 bytes.
_DEEPEST_STACK = 3000
_LONGEST_NAME = 4096
_UNSAFE = re.compile(r"[\x00-\x1f]|(?<=MAPPED_LIBRARIES):|(?<=Memory map):|(?<=heap profile):")


def encode_text(profile: Profile) -> bytes:
    if profile.sample_types != HEAP_TYPES:
        raise ValueError("legacy text holds only heap profiles")
    return "".join(f"{line}\n" for line in _lines(profile)).encode(errors="replace")


def _inert(text: str) -> str:
    """`text` without anything that would end its line or pass for a part of the format."""
    return _UNSAFE.sub(" ", text[:_LONGEST_NAME])


def _lines(profile: Profile) -> Iterator[str]:
    records = [Counts(*sample.values[2:], *sample.values[:2]) for sample in profile.samples]
    yield f"heap profile: {reduce(Counts.plus, records, Counts())} @ heapprofile"
    for comment in profile.comments:
        yield f"# {_inert(comment)}"
    for sample, counts in zip(profile.samples, records, strict=True):
        stack = sample.stack[:_DEEPEST_STACK]
        # pprof takes each for a return address, and subtracts 1.
        yield f"{counts} @" + "".join(f" {(frame.address + 1) % 2**64:#x}" for frame in stack)
        for address, lines in stack:
            for function, file, line in lines:
                yield f"#\t{address:#x}\t{_inert(function)}\t{_inert(file)}:{line}"
    if profile.mappings:
        yield "\nMAPPED_LIBRARIES:"
    for start, limit, file, offset, _ in profile.mappings:
        yield f"{start:08x}-{limit:08x} r-xp {offset:08x} 00:00 0 {_inert(file)}"
