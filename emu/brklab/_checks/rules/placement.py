"""Rules on the block that a call returns, and on what the engine saw in memory."""

from collections.abc import Iterator

from msgspec.structs import replace

from brklab._checks.heap import CallRecord, HeapState, Rules, Violation
from brklab._text import count
from brklab._trace.blocks import Block
from brklab._trace.events import Damage, Fault, Stack
from brklab._trace.forms import throws
from brklab._words import PAGE, Area, page_up

SHARED_TAIL = 4
"""Boundary-tag heaps keep a field in the last word of the block below, and may load it early."""


def _death_unrefused(record: CallRecord) -> Fault | None:
    """A call that dies of its lock, or after the kernel's refusal, may have its sums right."""
    refused = any(brk.error for brk in record.brks)
    return next((f for f in record.faults if not refused and f.check != "lock-balance"), None)


def size_wrap(heap: HeapState, record: CallRecord) -> Violation | None:
    """For a request that cannot fit: whether the allocator took it for a smaller one."""
    call, stack, moved = record.call, record.blame, False
    # An allocator that reached for the whole size did its sums right, and ignored the answer.
    reach = max([heap.cursor, *(brk.request for brk in record.brks)])
    if call.result and reach < call.result + call.wanted:
        what = f"succeeded, returning {call.result:#x}"
        moved = heap.cursor != record.cursor_before
    elif heap.top < record.top_before:
        what, moved = "lowered the break", True
    elif heap.cursor < record.cursor_before:
        what, moved = "lowered the cursor", True
    elif any(fault.address and 0 <= fault.address - heap.top < 2 * PAGE for fault in record.faults):
        what, moved = "was taken to have succeeded, and ran off the end of the heap", True
    elif record.faults and 0 < heap.top - record.top_before < call.wanted:
        what, moved = f"took only {heap.top - record.top_before:,}, and then died", True
    elif record.state and (death := _death_unrefused(record)):
        what, moved, stack = f"died, by {death.message}", True, death.stack or stack
    elif record.state and (record.damage or heap.free_list != record.free_before):
        what, moved = "failed, but changed the free list or a live block", True
    else:
        return None
    return Violation(
        "size-wrap",
        f"a request for {call.wanted:#x} bytes {what}",
        stack,
        details=(f"At most {heap.header.capacity:,} bytes could fit.",),
        # Only a plain arena keeps no books that a block of a wrapped size would spoil.
        fatal=moved or heap.header.contract != "arena",
    )


def alignment_due(promised: int, asked: int, size: int) -> int:
    """C23 lets a block too small for a type be less aligned than that type."""
    return asked if asked.bit_count() == 1 else min(promised, 1 << max(size.bit_length() - 1, 0))


def null_new(_heap: HeapState, record: CallRecord) -> Iterator[Violation]:
    call = record.call
    if not call.result and throws(call.form):
        message = f"{call.entry.function} returned NULL for {count(call.size, 'byte')}"
        detail = "Its callers do not test the result, and run a constructor at address 0."
        yield Violation("null-new", message, record.entry, details=(detail,))


def _nearest_area(heap: HeapState, address: int) -> Area:
    def distance(area: Area) -> int:
        return max(area.start - address, address - area.end + 1, 0)

    return min(heap.areas_near(address), key=distance)


def _where(block: Block) -> str:
    return f"{block.name} ({block.start:#x}-{block.end:#x})"


def placement(heap: HeapState, record: CallRecord) -> Iterator[Violation]:
    block, call = record.new, record.call
    if block is None or not block.size:
        return
    start, end = block.start, block.start + block.size
    if not heap.area_holding(start, end):
        low, high, name = _nearest_area(heap, block.start)
        refused = [brk for brk in record.brks if brk.error]
        yield Violation(
            "out-of-bounds",
            f"{_where(block)} is not inside the memory that the allocator was granted",
            (refused[-1].stack if refused else ()) or record.blame,
            label=f"refused: {refused[-1].error}" if refused else "",
            details=(
                f"The nearest that it has is {name + ', ' if name else ''}{low:#x}-{high:#x}.",
            ),
            fatal=not heap.is_arena,
        )
    elif other := next(heap.blocks.touching(start, end), None):
        heap.overlapped = True
        shared = count(min(end, other.end) - max(start, other.start), "byte")
        yield Violation(
            "overlap",
            f"{_where(block)} shares {shared} with {other.name}, which is still in use",
            heap.lost_blocks or record.blame,
            label="this put live memory above the cursor" if heap.lost_blocks else "",
            harmed=other,
            fatal=not heap.is_arena,
        )
    else:
        block.placed = True
    if heap.is_arena and block.start % PAGE:
        yield Violation("page-rounding", f"{_where(block)} does not start on a page", record.blame)
        return
    if heap.is_arena and call.op != "reserve_aligned":
        return
    promised = heap.header.alignment
    if call.alignment or start % promised:
        promised = alignment_due(promised, call.alignment, block.size)
    if start % promised:
        yield Violation(
            "alignment", f"{_where(block)} is not {promised}-byte aligned", record.blame
        )
    if call.usable is None:
        return
    if call.usable < block.size:
        message = f"{_where(block)} has a usable size of only {call.usable:,} bytes"
        yield Violation("out-of-bounds", message, record.blame, fatal=True)
    elif block.placed and block.room > block.size:
        yield from _usable_bytes(heap, record, block)


def _usable_bytes(heap: HeapState, record: CallRecord, block: Block) -> Iterator[Violation]:
    """A program may use all that it is told of, so that must be as well placed as the rest."""
    end, query = block.start + block.room, heap.traits.usable_size
    says = f"{block.name} is said to have {block.room:,} usable bytes, which reach"
    if not heap.area_holding(block.start, end):
        message = f"{says} past the memory that the allocator was granted"
        yield Violation("out-of-bounds", message, record.blame, fatal=True, query=query)
    elif other := next(heap.blocks.touching(block.end, end), None):
        message = f"{says} into {other.name}, which is still in use"
        yield Violation("overlap", message, record.blame, harmed=other, fatal=True, query=query)


def stray_write(heap: HeapState, seen: Damage, stack: Stack) -> Violation:
    low, high, name = _nearest_area(heap, seen.address)
    is_break = not heap.traits.pools and (low, high) == (heap.header.start, heap.top)
    name = name or ("its pool" if heap.traits.pools else "its memory")
    if seen.address < low:
        where = f"{count(low - seen.address, 'byte')} before {name}"
    else:
        where = f"at byte {max(seen.address - high, 0):,} after {'the break' if is_break else name}"
    message = f"{stack[0].function if stack else 'it'} stored to {seen.address:#x}, {where}"
    details = (f"That memory is {low:#x}-{high:#x}.",)
    return Violation("stray-write", message, stack, "this store", details, address=seen.address)


def damage(heap: HeapState, record: CallRecord) -> Iterator[Violation]:
    function, new = record.call.entry.function, record.new
    for seen in record.damage:
        stack = seen.stack or record.entry
        block = heap.blocks.at(seen.block)
        place = f"byte {seen.address - seen.block:,} of {block.name if block else 'the block'}"
        if seen.kind == "misaligned":
            message = f"{function} made a {seen.size}-byte access at {seen.address:#x}"
            note = "The emulator lets this through; a real CPU faults, or rotates the data."
            yield Violation("alignment", message, stack, "misaligned", (note,), None, seen.address)
        elif seen.kind == "stray":
            yield stray_write(heap, seen, stack)
        elif seen.kind == "read":
            message = f"{function} read {place}, which the call does not concern"
            yield Violation("over-read", message, stack, "this load", (), block, seen.address)
        elif seen.kind == "changed":
            # Once live memory counts as free, what happens to it is only a consequence.
            if not heap.lost_blocks and not heap.overlapped:
                message = f"{function} changed {place}, which is still in use"
                label = "this store" if seen.stack else ""
                changed = Violation("corruption", message, stack, label, (), block, seen.address)
                if block and seen.address >= block.end:
                    told = f"{block.name} was said to have {block.room:,} usable bytes."
                    changed = replace(changed, details=(told,), query=heap.traits.usable_size)
                yield changed
        elif new and new.placed:
            offset = seen.address - new.start
            if seen.kind == "lost":
                message = f"{function} lost the block's contents from byte {offset:,}"
                yield Violation("corruption", message, stack, address=seen.address)
            else:
                message = f"{new.name} is not zero at byte {offset:,}"
                reused = [old for old in heap.freed if old.start <= seen.address < page_up(old.end)]
                details = tuple(f"This memory was last used by {old.name}." for old in reused[-1:])
                yield Violation("not-zeroed", message, stack, "", details, address=seen.address)


def rules() -> Rules:
    return {"null-new": null_new}
