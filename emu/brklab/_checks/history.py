"""The recent steps and the nearby blocks that a finding shows."""

from collections import deque
from collections.abc import Sequence

from brklab._checks.findings import Row, Span
from brklab._checks.heap import CallRecord, HeapState, Violation
from brklab._trace.blocks import Block
from brklab._trace.events import Brk, Refusal, Steal
from brklab._trace.ops import OPERATIONS
from brklab._trace.steps import Step, format_step, step_of

_ROWS = 12
_NEIGHBOURS = 2

Entry = CallRecord | Brk | Refusal | Steal | tuple[Block, Block]
"""Two blocks are the parts of one that was split."""


def new_history() -> deque[Entry]:
    return deque(maxlen=_ROWS)


def _breaks(brks: Sequence[Brk]) -> list[str]:
    moved = brks and brks[0].old != brks[-1].new
    texts = [f"break {brks[0].old:#x} -> {brks[-1].new:#x}"] if moved else []
    return texts + [f"brk({brk.request:#x}) refused" for brk in brks if brk.error][-1:]


def row(entry: Entry) -> Row:
    if isinstance(entry, Refusal):
        return Row(0, "refuse_brk()", "", "")
    if isinstance(entry, Steal):
        return Row(0, f"steal({entry.size})", hex(entry.start), "")
    if isinstance(entry, tuple):
        lower, upper = entry
        step = Step("split", lower.size, upper.name, lower.name)
        return Row(0, format_step(step), hex(upper.start), "")
    if isinstance(entry, Brk):
        return Row(0, f"brk({entry.request:#x})", "", ", ".join(_breaks([entry])))
    call, moves = entry.call, _breaks(entry.brks)
    if entry.cursors:
        old, new = entry.cursors[0].old, entry.cursors[-1].new
        cursor = f"{old:#x} -> {new:#x}"
        together = moves[:1] == [f"break {cursor}"]
        moves[:together] = [f"{'cursor and break' if together else 'cursor'} {cursor}"]
    name = (entry.new.name if entry.new else call.name) if entry.allocates else ""
    block = entry.old.name if entry.old else hex(call.pointer) if call.pointer else "NULL"
    shown = call.result is not None and OPERATIONS[call.op].gives
    result = (hex(call.result) if call.result else "NULL") if shown else ""
    text = entry.lead_in + format_step(step_of(call, name, block))
    return Row(call.step, text, result, ", ".join(moves))


def picture(
    heap: HeapState, record: CallRecord, violation: Violation
) -> tuple[tuple[Span, ...], tuple[tuple[int, str], ...]]:
    """The blocks near the fault, and where the cursor and the break stand."""
    new, harmed = record.new, violation.harmed
    concerned = [block for block in (harmed, new, record.old) if block]
    centres = [block.start for block in concerned] or [heap.cursor or heap.top]
    live = {block for centre in centres for block in heap.blocks.around(centre, _NEIGHBOURS)}
    live -= {new}
    shown: list[Block] = [*live, *([new] if new else [])]
    low = min([*centres, *(block.start for block in shown)])
    freed: list[Block] = []
    for block in reversed(heap.freed):
        covered = any(block.start < b.end and b.start < block.end for b in shown + freed)
        if block.placed and block.start >= low and not covered:
            freed.append(block)
    spans = [Span(b.name, b.start, b.size, "harmed" if b is harmed else "live") for b in live]
    spans += [Span(b.name, b.start, b.size, "freed") for b in freed]
    if new and not heap.cannot_fit(record.call):
        spans.append(Span(new.name, new.start, new.size, "new"))
    marks = [(heap.cursor, "cursor")] if heap.cursor else []
    if not (heap.mappings or heap.traits.areas) or heap.top != heap.header.top:
        marks.append((heap.top, "break"))
    marks += [(brk.request, "refused") for brk in record.brks if brk.error][-1:]
    return tuple(sorted(spans, key=lambda span: (span.start, span.name))), tuple(marks)
