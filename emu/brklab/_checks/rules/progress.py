"""`no-progress`: a heap that is safe only because it is useless."""

from collections.abc import Iterator

from brklab._checks.heap import CallRecord, HeapState, Rule, Violation
from brklab._text import count
from brklab._words import PAGE

SMALL = 64
CYCLES = 24
"""Caches and quarantines make a sound heap grow for a few cycles. This many in a row is a leak."""


class Progress:
    def __init__(self) -> None:
        self._maybe_live = False
        self._cycle = self._last_cycle = 0
        self._growing = 0
        self._top_at_rest = 0

    def __call__(self, heap: HeapState, record: CallRecord) -> Iterator[Violation]:
        call = record.call
        # C leaves open whether realloc(p, 0) frees p when it returns NULL.
        self._maybe_live |= call.op == "realloc" and not call.size and not call.result
        if heap.blocks or record.new:
            self._cycle = hash((self._cycle, call.op == "free", call.wanted))
        elif record.old:
            yield from self._cycle_ended(heap, record)
        elif call.result == 0 and self._must_succeed(heap, record):
            yield Violation(
                "no-progress",
                f"{call.entry.function} refused {count(call.wanted, 'byte')} on an empty heap",
                record.entry,
                details=(f"No brk was refused, and {heap.header.capacity:,} bytes could fit.",),
            )

    def _must_succeed(self, heap: HeapState, record: CallRecord) -> bool:
        call = record.call
        choosy = call.op in ("memalign", "reserve_at")
        if not record.allocates or choosy or not 0 < call.wanted <= SMALL:
            return False
        if self._maybe_live or heap.header.capacity < PAGE or any(b.error for b in record.brks):
            return False
        if not heap.largest_served:
            return True
        # An arena may leak inner blocks, and a heap that never merges may be in small pieces.
        if heap.is_arena:
            return 0 < heap.cursor <= heap.header.top
        return call.wanted <= heap.largest_served

    def _cycle_ended(self, heap: HeapState, record: CallRecord) -> Iterator[Violation]:
        growth = heap.top - self._top_at_rest
        repeated = self._cycle == self._last_cycle and growth > 0
        self._growing = self._growing + 1 if repeated else 0
        self._last_cycle, self._cycle, self._top_at_rest = self._cycle, 0, heap.top
        if self._growing == CYCLES and not heap.is_arena:
            yield Violation(
                "no-progress",
                f"a cycle that frees all that it takes raised the break {CYCLES} times in a row",
                record.entry,
                details=(f"The last round took {growth:,} more bytes.",),
            )


def rules() -> list[Rule]:
    """For one run: what is applied to each call that returns, in order."""
    return [Progress()]
