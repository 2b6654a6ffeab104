"""What a check of a profile can find, and a bounded collection of what it did find."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

Level = Literal["error", "warning", "note"]
LISTED_PER_CHECK = 20
ESTIMATE_MARK = "brklab estimate: "


class Rule(NamedTuple):
    level: Level
    cause: str
    remedy: str


_REPAIR = "`brklab profile repair`"
_ESTIMATE = "`brklab profile repair --estimate`"
_STALE_ENTRY = (
    "the profiler missed a free, so a stale address entry charged this stack with the free of "
    "another block"
)
_RECORD_EVERY_CALL = (
    f"make the profiler record every malloc and free; {_REPAIR} restores the bytes of a record "
    "whose blocks have one size"
)
_COLLECT = "collect (in Go, runtime.GC) just before writing the profile"

RULES = {
    "negative": Rule("error", _STALE_ENTRY, _RECORD_EVERY_CALL),
    "bytes-without-objects": Rule("error", _STALE_ENTRY, _RECORD_EVERY_CALL),
    "objects-without-bytes": Rule("error", _STALE_ENTRY, _RECORD_EVERY_CALL),
    "inuse-above-alloc": Rule(
        "error",
        "the profiler lost allocations, or its counters were updated or read without a lock",
        "make the profiler count every allocation under its lock, then profile again",
    ),
    "size-ratio": Rule("error", _STALE_ENTRY, _RECORD_EVERY_CALL),
    "header-sum": Rule(
        "warning",
        "records are missing: the file was cut short or filtered, or the writer's buffer was full",
        f"write or copy the profile again; {_ESTIMATE} keeps the records that are left",
    ),
    "wrap-header": Rule(
        "error",
        "the profiler keeps its counts in 32 bits, and the total overflowed",
        f"{_REPAIR} takes the count from the records; use a profiler with 64-bit counts",
    ),
    "wrap-record": Rule(
        "error",
        "the profiler keeps its counts in 32 bits, and this stack's count overflowed",
        f"use a profiler with 64-bit counts; {_ESTIMATE} adds the least that it can have lost",
    ),
    "mmap-records": Rule(
        "note",
        "gperftools lists mmap calls first and leaves them out of the header",
        "none needed; unset HEAP_PROFILE_MMAP to see malloc alone",
    ),
    "pending": Rule(
        "note",
        "the profile is as of the last garbage collection, and these stacks first allocated "
        "after it",
        f"{_COLLECT}; a few such records are normal even then",
    ),
    "all-zero": Rule(
        "warning",
        "the profile is as of the last garbage collection, and everything was allocated after it",
        _COLLECT,
    ),
    "sampling-off": Rule(
        "warning",
        "the program ran with heap sampling turned off",
        "set runtime.MemProfileRate (Go) or TCMALLOC_SAMPLE_PARAMETER above 0, and profile again",
    ),
    "no-stacks": Rule(
        "warning",
        "the profiler could not unwind the stack",
        "build with frame pointers or unwind tables, and profile again",
    ),
    "no-samples": Rule(
        "note",
        "the run was too short for the sampling rate, or the profiler never fired",
        "profile for longer, or sample more often",
    ),
    "banner": Rule(
        "error",
        "a script, a log or the allocator's own warning wrote to the same file first",
        f"{_REPAIR} removes it",
    ),
    "concatenated": Rule(
        "error",
        "several profiles were appended to one file",
        f"{_REPAIR} splits them; write each profile to a file of its own",
    ),
    "trailing-data": Rule(
        "error",
        "other output was appended, or a longer file was overwritten without being truncated",
        f"{_REPAIR} separates it from the profile",
    ),
    "cut": Rule(
        "error",
        "the file is truncated: the writer died or did not close it, or a copy stopped early",
        f"write or copy the profile again; {_ESTIMATE} keeps whole records where it can",
    ),
    "bad-line": Rule(
        "error",
        "other output was mixed into the profile, or the line was damaged",
        f"write the profile to a file of its own; {_REPAIR} removes the line if the header shows "
        "that no record is lost",
    ),
    "spelling": Rule(
        "error",
        "an editor or a filter changed the spacing or the letter case",
        f"{_REPAIR} writes the line as pprof expects it",
    ),
    "encoding": Rule(
        "error",
        "an editor or a shell's redirection converted the text",
        f"{_REPAIR} converts it back",
    ),
    "malformed": Rule(
        "error",
        "the file was damaged after it was written, or its writer has a bug",
        "copy the file again as binary data, or fix the writer",
    ),
    "sample-types": Rule(
        "warning",
        "the writer left the names out of the string table, or gave the wrong indexes into it",
        "make the writer give each sample type a name of its own, such as inuse_space or cpu",
    ),
    "estimated": Rule(
        "note",
        f"the file was written by {_ESTIMATE}",
        "profile again for exact figures",
    ),
    "missed-alloc": Rule(
        "error",
        "the profiler's hook returned early, was not yet installed, or is not on this path",
        "make the profiler record every allocation, even while it is busy",
    ),
    "missed-free": Rule(
        "error",
        "the profiler's hook returned early or is not on this path, so the block seems to leak "
        "and its address entry goes stale",
        "make the profiler record every free, even while it is busy",
    ),
    "stale-snapshot": Rule(
        "error",
        "the profiler publishes its counters only now and then, as at a garbage collection",
        _COLLECT,
    ),
    "wrong-counts": Rule(
        "error",
        "the profiler counts calls twice, charges them to another stack or scales samples "
        "wrongly; or the trace is of another run",
        "profile and trace in one run; then look at how the profiler counts this stack's calls",
    ),
    "extra-calls": Rule(
        "warning",
        "the counters did not start at zero, or the profiler counts blocks that never reach the "
        "allocator",
        "none if that is meant: what is in use agrees with the trace",
    ),
    "rounded-sizes": Rule(
        "note",
        "the profiler records each block's usable size or size class",
        "none needed",
    ),
    "unknown-stacks": Rule(
        "warning",
        "the profile is from another build, or its stacks are neither addresses nor function names",
        "profile and trace in one run, and record return addresses",
    ),
    "wrong-thread": Rule(
        "error",
        "the tick belongs to the whole process, and goes to a thread other than the one that ran",
        "send each tick to the thread that is running, as a timer for each thread does",
    ),
    "wrong-samples": Rule(
        "error",
        "the profiler counts ticks twice or misstates its period; or the trace is of another run",
        "profile and trace in one run; then look at the profiler's period and its handler",
    ),
    "few-samples": Rule(
        "warning",
        "the profiler ran for only part of the time, dropped ticks, or never got any",
        "none if it was meant to cover only a part",
    ),
    "not-compared": Rule(
        "note",
        "the file does not hold one whole profile with samples",
        "deal with the other findings first",
    ),
}


@dataclass(frozen=True, slots=True)
class ProfileFinding:
    """`line` places it in a text file and `sample` in profile.proto; both count from 1.

    Against a trace, `call` is the number of the call that was missed, `thread` the pid that was
    wronged, and `source` the file and line of either.
    """

    check: str
    level: Level
    message: str
    cause: str
    remedy: str
    line: int | None = None
    sample: int | None = None
    call: int | None = None
    thread: int | None = None
    source: str | None = None


def finding_of(check: str, message: str) -> ProfileFinding:
    level, cause, remedy = RULES[check]
    return ProfileFinding(check, level, message, cause, remedy)


@dataclass(frozen=True, slots=True)
class ProfileCheck:
    """The verdict on one file.

    `totals` maps each sample type to its signed, unsampled sum. `omitted` counts, by check, the
    findings beyond those listed. `against` names the run that it was compared with.
    """

    path: str
    format: str
    records: int
    totals: dict[str, int]
    findings: tuple[ProfileFinding, ...]
    omitted: dict[str, int]
    against: str | None = None

    @property
    def ok(self) -> bool:
        """True when nothing worse than a warning was found."""
        return all(finding.level != "error" for finding in self.findings)


class Findings:
    """Lists the first few findings of each check and level, and only counts the others."""

    def __init__(self) -> None:
        self.listed: list[ProfileFinding] = []
        self.omitted: Counter[str] = Counter()
        self._seen: Counter[tuple[str, Level]] = Counter()

    def add(
        self,
        check: str,
        message: str,
        *,
        line: int | None = None,
        sample: int | None = None,
        rule: Rule | None = None,
    ) -> None:
        """`rule` stands in for the check's usual level, cause and remedy."""
        level, cause, remedy = rule or RULES[check]
        self._seen[check, level] += 1
        if self._seen[check, level] > LISTED_PER_CHECK:
            self.omitted[check] += 1
        else:
            self.listed.append(ProfileFinding(check, level, message, cause, remedy, line, sample))

    def reinterpret(self, start: int, rule: Rule, *, above_line: int | None = None) -> None:
        """Explain the findings from index `start` on by a fact that was learnt after them."""
        self.listed[start:] = [
            replace(found, level=rule.level, cause=rule.cause, remedy=rule.remedy)
            if above_line is None or (found.line or 0) < above_line
            else found
            for found in self.listed[start:]
        ]

    def verdict(self, path: str, kind: str, records: int, totals: dict[str, int]) -> ProfileCheck:
        ordered = sorted(self.listed, key=lambda found: found.line or found.sample or 0)
        return ProfileCheck(path, kind, records, totals, tuple(ordered), dict(self.omitted))


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def quoted(text: bytes, limit: int = 60) -> str:
    """The start of a piece of the user's file, with control characters escaped."""
    return repr(text[:limit].decode(errors="replace").strip()) + "..." * (len(text) > limit)
