"""Rules on the variables of Go's arena, once a call's block has joined the live ones."""

from collections.abc import Iterator, Sequence

from brklab._checks.findings import Word
from brklab._checks.heap import CallRecord, HeapState, Violation
from brklab._checks.rules.free_list import free_list_fault, link_after, size_of
from brklab._text import count
from brklab._trace.events import ArenaState, FreeBlock
from brklab._words import PAGE, Ranges, page_up

_BLOCKS_SHOWN = 5


class ArenaRules:
    """For one run. Memory that is lost stays lost, and is told of once."""

    def __init__(self) -> None:
        self._lost = Ranges()
        self._lost_bytes = 0

    def __call__(self, heap: HeapState, record: CallRecord) -> Iterator[Violation]:
        if (state := record.state) is None or record.call.result is None:
            return
        if state.locked:
            message = f"{record.call.entry.function} returned with memlock held"
            detail = "The next call on the arena will wait for ever."
            yield Violation("lock-balance", message, record.entry, details=(detail,), fatal=True)
        if state.high_water > heap.top:
            message = (
                f"blocMax is {state.high_water:#x}, but the kernel granted only up to {heap.top:#x}"
            )
            yield Violation(
                "out-of-bounds", message, record.blame, fatal=True, words=("high_water",)
            )
        if (new := record.new) and new.placed and new.end > heap.cursor and not heap.lost_blocks:
            heap.lost_blocks = record.blame
            message = f"{new.name} ends at {new.end:#x}, above the cursor ({heap.cursor:#x})"
            yield Violation("live-above-break", message, record.blame)
        # Once the cursor or a block is misplaced, a list that is wrong is only a consequence.
        misplaced = heap.lost_blocks or heap.overlapped or (new and new.size and not new.placed)
        if state.free is not None and not misplaced and not heap.cursor % PAGE:
            yield from self._judge_list(heap, record, state)

    def _judge_list(
        self, heap: HeapState, record: CallRecord, state: ArenaState
    ) -> Iterator[Violation]:
        free, stack = heap.free_list, state.stack or record.entry
        if fault := free_list_fault(free, heap.first_cursor, heap.cursor, heap.blocks):
            message, address, words = fault
            yield Violation("free-list", message, stack, address=address, fatal=True, words=words)
            return
        # No two blocks overlap, so the sums agree unless more is lost.
        held = heap.blocks.bytes_in_pages + sum(block.end - block.start for block in free)
        lost_bytes, known = heap.cursor - heap.first_cursor - held, self._lost_bytes
        if lost_bytes == known:
            return
        lost = _uncovered(heap)
        more, self._lost, self._lost_bytes = list(lost - self._lost), lost, lost_bytes
        for start, end in more[:1]:
            others = f", and {count(len(more) - 1, 'more range')}" if more[1:] else ""
            yield Violation(
                "lost-memory",
                f"{start:#x}-{end:#x} is neither live nor on the free list",
                stack,
                details=(f"No call can use those {count(end - start, 'byte')}{others} again.",),
                address=start,
                extent=end - start,
                words=_words_around(start, end, heap),
            )


def _uncovered(heap: HeapState) -> Ranges:
    rest = Ranges()
    rest.add(heap.first_cursor, heap.cursor)
    for start, end in ((b.start, page_up(b.end)) for b in heap.blocks.placed):
        rest.remove(start, end)
    for block in heap.free_list:
        rest.remove(block.start, block.end)
    return rest


def _words_around(start: int, end: int, heap: HeapState) -> tuple[Word, ...]:
    """Those that should have led to a lost range, or taken it in."""
    previous = next((block for block in reversed(heap.free_list) if block.start < start), None)
    words = [link_after(previous)]
    if previous and previous.end == start:
        words.append(size_of(previous))
    return (*words, "cursor") if end == heap.cursor else tuple(words)


def list_details(record: CallRecord) -> Iterator[str]:
    """The free list before and after a call. Of a long one, the part where the two differ."""
    if record.state and (after := record.state.free) is not None:
        before = record.free_before
        pairs = enumerate(zip(before, after, strict=False))
        same = next((index for index, (a, b) in pairs if a != b), min(len(before), len(after)))
        first = max(min(same - 1, max(len(before), len(after)) - _BLOCKS_SHOWN), 0)
        yield f"free list before: {_listed(before, first)}"
        yield f"free list after:  {_listed(after, first)}"


def _listed(blocks: Sequence[FreeBlock], first: int) -> str:
    later = len(blocks) - first - _BLOCKS_SHOWN
    parts = [f"({first:,} lower)"] if first else []
    parts += map(str, blocks[first : first + _BLOCKS_SHOWN])
    return ", ".join([*parts, f"({later:,} higher)"] if later > 0 else parts) or "empty"
