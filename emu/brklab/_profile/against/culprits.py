"""From the difference between a record and the truth to the calls that explain it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from brklab._profile.against.claims import Claims, Fit, Group
from brklab._profile.against.runs import described, source_of
from brklab._profile.counts import Counts
from brklab._profile.findings import ProfileFinding, finding_of
from brklab._profile.ledger import Entry, stack_of
from brklab._text import count
from brklab._trace.events import Call, Site

_CALLERS_SHOWN = 3


def _where(call: Call) -> str:
    return " < ".join(map(described, _shown_callers(call)))


def _shown_callers(call: Call) -> tuple[Site, ...]:
    stack = stack_of(call)[:_CALLERS_SHOWN]
    names = [site.function for site in stack]
    return stack[: names.index("main") + 1] if "main" in names else stack


def missed_call(check: str, opening: str, change: Entry, ending: str = "") -> ProfileFinding:
    call = change.call
    size = count(abs(change.counts.size), "byte")
    what = f"{size} at {call.result:#x}" if change.allocates else f"{size} at {call.pointer:#x}"
    message = f"{opening} call {call.step}, {call.entry.function or call.op} of {what}"
    return replace(
        finding_of(check, f"{message}, in {_where(call)}{ending}"),
        call=call.step,
        source=source_of(stack_of(call)[0]),
    )


def culprits(
    claims: Claims,
    group: Group,
    truth: Counts,
    changes: Sequence[Entry],
    frees: Mapping[int, Sequence[Entry]],
) -> Iterator[ProfileFinding]:
    """`changes` are those of the group, and `frees` those of all groups, by address."""
    where = f"for {_where(changes[0].made)}" if changes else "for a stack with no calls"
    gap = claims.seen(truth).minus(group.claimed)
    if claims.fit(group, truth) is Fit.SURPLUS:
        blocks = count(-gap.alloc_objects, "block")
        yield finding_of("extra-calls", f"{where}, it has {blocks} more than the trace, all freed")
        return
    explained = [] if claims.sampled else list(_missed(claims, gap, changes, frees))
    yield from explained
    if not explained:
        rate = f", too far off for one sample every {claims.rate:,} bytes" * claims.sampled
        message = f"{where}, it has {group.claimed}, and the trace {claims.seen(truth)}{rate}"
        source = source_of(stack_of(changes[0].made)[0]) if changes else None
        yield replace(finding_of("wrong-counts", message), source=source)


def _missed(
    claims: Claims, gap: Counts, changes: Sequence[Entry], frees: Mapping[int, Sequence[Entry]]
) -> Iterator[ProfileFinding]:
    """`gap` is the truth less the claim."""
    if not claims.known.alloc_objects and not claims.known.alloc_size:
        gap = Counts(*gap[:2], max(gap.objects, 0), max(gap.size, 0))
    if gap.alloc_objects < 0 or gap.alloc_size < 0:
        return
    made = [change for change in changes if change.allocates]
    ended = [change for change in changes if not change.allocates]
    counted = claims.known.objects or claims.known.alloc_objects
    if gap.alloc_objects or (gap.alloc_size and not counted):
        if gap.objects == gap.alloc_objects:
            gone = {change.made.step for change in ended}
            made = [change for change in made if change.made.step not in gone]
        yield from _pick("missed-alloc", "allocation", made, gap.alloc_objects, gap.alloc_size)
        # The free of a block that was never recorded is no second fault.
        if gap.objects >= 0:
            return
    objects, size = gap.alloc_objects - gap.objects, gap.alloc_size - gap.size
    if objects > 0 or (size > 0 and not counted):
        yield from _pick("missed-free", "free", ended, objects, size)
    elif not objects:
        yield from _stale_entry(ended, size, frees)


def _pick(
    check: str, noun: str, suspects: list[Entry], objects: int, size: int
) -> Iterator[ProfileFinding]:
    """`objects` of the suspects, with `size` bytes, are missing. Either is 0 if it is unknown."""
    if objects <= 1:
        suspects = [each for each in suspects if abs(each.counts.size) == size] or suspects
    if not suspects or objects > len(suspects):
        return
    if len(suspects) == 1:
        opening = "the profiler missed"
    elif len(suspects) == objects:
        opening = f"the profiler missed {count(objects, noun)}; the first is"
    else:
        some = f"{objects:,}" if objects else "some"
        opening = f"the profiler missed {some} of {count(len(suspects), noun)} that it does not "
        opening += "tell apart; the first is"
    yield missed_call(check, opening, suspects[0])


def _stale_entry(
    ended: list[Entry], shortfall: int, frees: Mapping[int, Sequence[Entry]]
) -> Iterator[ProfileFinding]:
    """A missed free leaves its address in the table, where a later block's free finds it."""
    by_size: dict[int, dict[int, Entry]] = {}
    for missed in ended:
        address = missed.call.pointer
        if address not in by_size:
            by_size[address] = {change.counts.size: change for change in frees[address]}
        later = by_size[address].get(missed.counts.size + shortfall)
        if later and later.call.step > missed.call.step:
            size = count(-later.counts.size, "byte")
            ending = f"; in its place it counted call {later.call.step}, which freed {size} there"
            yield missed_call("missed-free", "the profiler missed", missed, ending)
            return
