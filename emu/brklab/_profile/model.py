"""A profile in memory, whatever format it came from or goes to.

Values are already unsampled. Stacks run from the innermost frame outwards.
"""

from dataclasses import dataclass, field
from typing import NamedTuple


class ValueType(NamedTuple):
    name: str
    unit: str


HEAP_TYPES = (
    ValueType("alloc_objects", "count"),
    ValueType("alloc_space", "bytes"),
    ValueType("inuse_objects", "count"),
    ValueType("inuse_space", "bytes"),
)
HEAP_PERIOD = ValueType("space", "bytes")
INSTRUCTIONS = ValueType("instructions", "count")
MOMENT_MARK = "brklab: the heap after call "
"""Starts the comment in which a heap profile of brklab's own says when it was taken."""
PARTS_MARK = "brklab: part of a block may be freed"


class SourceLine(NamedTuple):
    function: str
    file: str = ""
    line: int = 0


class Frame(NamedTuple):
    """One machine frame.

    `address` lies inside the instruction, so for a caller it is the return address minus 1.
    `lines` starts with the innermost inlined function and ends with the one that holds the code.
    """

    address: int
    lines: tuple[SourceLine, ...] = ()


class Label(NamedTuple):
    """pprof drops an empty string, and a number 0 that has no unit."""

    key: str
    value: str | int
    unit: str = ""


class Mapping(NamedTuple):
    """The code of `file`, loaded at addresses `start` up to `limit`."""

    start: int
    limit: int
    file: str
    offset: int = 0
    build_id: str = ""


@dataclass(frozen=True, slots=True)
class Sample:
    """`values` follow the profile's sample types; `line` is its place in a text file."""

    stack: tuple[Frame, ...]
    values: tuple[int, ...]
    labels: tuple[Label, ...] = ()
    line: int | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Profile:
    sample_types: tuple[ValueType, ...]
    samples: tuple[Sample, ...]
    period_type: ValueType = HEAP_PERIOD
    period: int = 1
    mappings: tuple[Mapping, ...] = ()
    comments: tuple[str, ...] = ()
    default_sample_type: str = ""
    duration_nanos: int = 0

    def totals(self) -> dict[str, int]:
        return {
            kind.name: sum(sample.values[column] for sample in self.samples)
            for column, kind in enumerate(self.sample_types)
        }
