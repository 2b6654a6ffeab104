"""Which checks can fire on a guest, so that a pass lists no other."""

from collections.abc import Iterable

from msgspec.structs import replace

from brklab._allocator.source import LinkerRegion, OwnSbrk, Plan9Break, StaticArrays
from brklab._checks.catalog import CHECKS, Feature
from brklab._checks.findings import Run
from brklab._loader.guest import Guest
from brklab._trace.forms import throws
from brklab._trace.ops import OPERATIONS

_UNBOUNDED = StaticArrays, LinkerRegion, OwnSbrk
"""What lies beside this memory may be the guest's to write."""


def _features(guest: Guest, *, driven: bool) -> set[Feature]:
    allocator, source, cpu = guest.allocator, guest.source, guest.image.target.cpu
    is_heap = allocator.contract == "heap"
    has: dict[Feature, object] = {
        "break": source.uses_break,
        "cursor": allocator.cursor,
        "plan9-break": isinstance(source, Plan9Break),
        "watched-sbrk": source.watched_sbrk,
        "zeroed-blocks": not is_heap or any(OPERATIONS[op].zeroes for op in allocator.functions),
        # An arena's blocks are held to pages, and only driven calls have their accesses watched.
        "checked-alignment": is_heap
        or "reserve_aligned" in allocator.functions
        or (driven and (cpu.strict_alignment or cpu.word_aligned)),
        "throwing-new": any(map(throws, allocator.forms)),
        "free-list": allocator.go and allocator.go.free_list,
        "lock": allocator.go and allocator.go.lock,
        "reuse": is_heap and "free" in allocator.functions,
        "figures": allocator.figures,
        "bounded-memory": source.guards or not isinstance(source, _UNBOUNDED),
        "reserved-stack": isinstance(source, OwnSbrk) and source.stack_limit,
    }
    return {feature for feature, present in has.items() if present}


def with_possible_checks(
    run: Run, guest: Guest, *, driven: bool, seen: Iterable[Feature] = ()
) -> Run:
    """`seen` are the features that show only when the guest runs."""
    features = _features(guest, driven=driven).union(seen)
    fired = {each.check for each in run.findings}
    possible = fired | {
        name for name, check in CHECKS.items() if not check.about or features & set(check.about)
    }
    return replace(run, checks=tuple(name for name in run.checks if name in possible))
