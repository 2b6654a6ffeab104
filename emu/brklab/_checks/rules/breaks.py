"""Rules on how a call moves the cursor and the break."""

from collections.abc import Iterator, Sequence

from brklab._checks.heap import CallRecord, HeapState, Rules, Violation
from brklab._kernel.segment import IN_USE
from brklab._text import count
from brklab._trace.blocks import Block
from brklab._trace.events import Brk, Cursor
from brklab._words import PAGE, page_up


def _moved(move: Brk | Cursor) -> str:
    name = "break" if isinstance(move, Brk) else "cursor"
    return f"{name} moved {move.old:#x} -> {move.new:#x} ({move.new - move.old:+,} bytes)"


def page_rounding(heap: HeapState, record: CallRecord) -> Iterator[Violation]:
    if heap.cannot_fit(record.call):
        return
    if record.cursors and heap.cursor % PAGE:
        move = record.cursors[-1]
        message = f"the cursor was left at {heap.cursor:#x}, which is not a page multiple"
        yield Violation("page-rounding", message, record.blame, _moved(move))
        return
    for brk in record.brks:
        if brk.request % PAGE:
            message = f"the break was asked to move to {brk.request:#x}, not a page multiple"
            yield Violation("page-rounding", message, brk.stack or record.entry)


def live_above_break(heap: HeapState, record: CallRecord) -> Violation | None:
    """The cursor may dip within a call. The break may not: its pages are gone at once."""
    moves: Sequence[Brk | Cursor] = record.brks
    if record.cursors and 0 < heap.cursor < record.cursor_before:
        moves = [record.cursors[-1], *moves]
    for move in moves:
        if move.new >= move.old and isinstance(move, Brk):
            continue
        block = heap.highest_block(below=max(move.old, record.top_before))
        if block is None or block.end <= move.new:
            continue
        name = "break" if isinstance(move, Brk) else "cursor"
        if heap.lost_blocks and name == "break":
            return None
        heap.lost_blocks = stack = move.stack or record.entry
        return Violation(
            "live-above-break",
            f"{record.call.entry.function} lowered the {name} into a block still in use",
            stack,
            _moved(move),
            (
                f"{block.name} ({count(block.size, 'byte')}, from step {block.made.step}) now ends "
                f"{count(block.end - move.new, 'byte')} above the {name}.",
            ),
            harmed=block,
            fatal=not heap.is_arena,
        )
    return None


def refused_shrink(heap: HeapState, record: CallRecord) -> Iterator[Violation]:
    call = record.call
    if not record.allocates or call.result != 0 or heap.cannot_fit(call) or not call.wanted:
        return
    for brk in record.brks:
        if brk.error == IN_USE:
            fall = heap.last_fall
            details = (
                f"Memory was not exhausted: the request was {brk.old - page_up(brk.request):,} "
                "bytes below the kernel's break,",
                "and Plan 9 does not shrink a segment that several procs share.",
            )
            yield Violation(
                "refused-shrink",
                f"{call.entry.function} failed because its brk request was a shrink",
                brk.stack or record.entry,
                f"asked for {brk.request:#x} with the break at {brk.old:#x}: {brk.error}",
                details,
                related=((f"the cursor fell in step {fall.step}", fall.stack),) if fall else (),
            )
            return


class LastBlock:
    """`last-block-free`. Without a cursor to read, the next block's address gives it away."""

    def __init__(self) -> None:
        self._inferred = 0
        self._awaited: tuple[Block, CallRecord] | None = None

    def __call__(self, heap: HeapState, record: CallRecord) -> Iterator[Violation]:
        block = record.old if record.call.op == "free" else None
        if block and block.placed and block.start >= heap.header.start:
            if record.cursor_before or not heap.is_arena:
                yield from self._by_cursor(heap, record, block)
            elif page_up(block.end) == self._inferred:
                self._inferred, self._awaited = block.start, self._awaited or (block, record)
        elif (new := record.new) and new.placed:
            self._inferred = max(self._inferred, page_up(new.end))
            awaited, self._awaited = self._awaited, None
            if awaited and new.start >= awaited[0].end:
                detail = f"{new.name}, the next block, starts above it at {new.start:#x}."
                yield self._violation(*awaited, detail)

    def _by_cursor(self, heap: HeapState, record: CallRecord, block: Block) -> Iterator[Violation]:
        before, after = record.cursor_before, heap.cursor
        if not before:
            before, after = record.top_before, heap.top
        if page_up(block.end) != page_up(before) or after <= block.start:
            return
        # Go compares the unrounded size, and puts an odd-sized last block on its free list.
        if heap.header.contract == "go" and record.call.size % PAGE:
            return
        if not any(heap.blocks.touching(block.end, before)):
            detail = f"{block.name} starts at {block.start:#x}, and the cursor stays at {after:#x}."
            yield self._violation(block, record, detail)

    @staticmethod
    def _violation(block: Block, record: CallRecord, detail: str) -> Violation:
        message = f"{record.call.entry.function} did not give back {block.name}, the last block"
        return Violation(
            "last-block-free",
            message,
            record.blame,
            details=(detail,),
            earlier_step=record.call.step,
        )


def rules() -> Rules:
    return {
        "page-rounding": page_rounding,
        "refused-shrink": refused_shrink,
        "last-block-free": LastBlock(),
    }
