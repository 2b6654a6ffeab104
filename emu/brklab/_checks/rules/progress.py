"""`no-progress`: a heap that is safe only because it is useless.

A limit that a heap has by design is no fault, so each accusation is checked against its habits.
"""

from collections.abc import Iterator

from brklab._checks.heap import CallRecord, HeapState, Violation
from brklab._checks.traits import PLAIN_ALIGNMENTS, HeldBack
from brklab._text import count
from brklab._trace.blocks import may_have_freed
from brklab._trace.events import Call
from brklab._words import PAGE

CYCLES = 24
"""Caches make a sound heap grow for a few cycles. This many more than it holds back is a leak."""


def _could_reuse(heap: HeapState, call: Call) -> bool:
    """Whether freed memory could serve the request.

    Unless the heap promises to merge, only the block that was freed last is sure to be whole. The
    rest may be in small pieces, or belong to other size classes.
    """
    freed, traits = heap.freed[-1], heap.traits
    if (habits := traits.habits) is None:
        return False
    alike = freed.made.op in ("alloc", "calloc") and freed.made.form == call.form
    if traits.merges:
        fits = call.wanted <= heap.largest_served and not habits.never_serves(call.wanted)
    elif call.wanted < freed.size <= traits.small:
        fits = alike and habits.splits
    else:
        fits = alike and call.wanted == freed.size
    return fits and not habits.held_back.blocks


class Progress:
    def __init__(self) -> None:
        self._maybe_live = False
        self._cycle = self._last_cycle = 0
        self._cycle_bytes = self._growing = 0
        self._top_at_rest = 0

    def __call__(self, heap: HeapState, record: CallRecord) -> Iterator[Violation]:
        call = record.call
        if not call.result and may_have_freed(call):
            self._maybe_live = True
        if record.new or heap.blocks.newest_at:
            self.extend_cycle(call, record.new.size if record.new else 0)
        elif record.old:
            yield from self._cycle_ended(heap, record)
        elif call.result == 0 and self._must_succeed(heap, record):
            yield Violation(
                "no-progress",
                f"{call.entry.function} refused {count(call.wanted, 'byte')} on an empty heap",
                record.entry,
                details=(f"No brk was refused, and {heap.header.capacity:,} bytes could fit.",),
            )

    def extend_cycle(self, call: Call, taken: int) -> None:
        """For a call that leaves some block live."""
        self._cycle = hash((self._cycle, call.op == "free", call.size * call.count))
        self._cycle_bytes += taken

    def _must_succeed(self, heap: HeapState, record: CallRecord) -> bool:
        call, habits = record.call, heap.traits.habits
        if not record.allocates or not 0 < call.wanted <= heap.traits.small:
            return False
        if self._maybe_live or any(brk.error for brk in record.brks) or call.op == "reserve_at":
            return False
        if call.op == "memalign":
            is_plain = call.alignment in PLAIN_ALIGNMENTS and not heap.freed
            return is_plain and habits is not None and habits.never_aligns(call.form)
        if heap.is_arena:
            # An arena may leak inner blocks.
            unused = not heap.largest_served or 0 < heap.cursor <= heap.header.top
            return unused and heap.header.capacity >= PAGE
        if heap.freed:
            return _could_reuse(heap, call)
        return habits is not None and not habits.never_serves(call.wanted)

    def _cycle_ended(self, heap: HeapState, record: CallRecord) -> Iterator[Violation]:
        growth, taken = heap.top - self._top_at_rest, self._cycle_bytes
        repeated = self._cycle == self._last_cycle and growth > 0
        self._growing = rounds = self._growing + 1 if repeated else 0
        self._last_cycle, self._top_at_rest = self._cycle, heap.top
        self._cycle = self._cycle_bytes = 0
        if rounds < CYCLES or heap.is_arena:
            return
        held = heap.traits.habits.held_back if heap.traits.habits else HeldBack()
        if rounds == CYCLES + max(held.blocks, held.size // max(taken, 1)):
            yield Violation(
                "no-progress",
                f"a cycle that frees all that it takes raised the break {rounds} times in a row",
                record.entry,
                details=(f"The last round took {growth:,} more bytes.",),
            )
