"""Matching each free to its block, which for a traced program is the `bad-free` rule."""

from msgspec.structs import replace

from brklab._checks.heap import CallRecord, HeapState, Violation
from brklab._trace.blocks import Block
from brklab._trace.events import Call
from brklab._words import page_up


class Frees:
    def __init__(self) -> None:
        self._ended: dict[int, tuple[Block, Call]] = {}

    def release(self, heap: HeapState, record: CallRecord) -> Violation | None:
        """Find `record.old`, and take it out of the live blocks unless it survives the call."""
        call = record.call
        if call.op not in ("free", "realloc") or not call.pointer:
            return None
        if heap.header.contract == "go":
            return self._release_range(heap, record)
        record.old = block = heap.blocks.at(call.pointer, call.name)
        if block is None:
            return self._stranger(heap, call)
        if call.op == "realloc" and call.size and not call.result:
            return None
        self._end(heap, block, call)
        if heap.is_arena and not heap.header.driven and page_up(call.size) != page_up(block.size):
            message = f"{block.name} has {block.size:,} bytes, but is freed as {call.size:,}"
            return _bad_free(call, message, block)
        return None

    def _end(self, heap: HeapState, block: Block, call: Call) -> None:
        heap.blocks.remove(block)
        heap.freed.append(block)
        if not heap.header.driven:
            self._ended[block.start] = block, call

    def _release_range(self, heap: HeapState, record: CallRecord) -> Violation | None:
        """Go may free any whole pages of its blocks; what is left of each stays live."""
        call = record.call
        start, end = call.pointer, call.pointer + page_up(call.size)
        cut = list(heap.blocks.touching(start, end))
        if sum(min(page_up(b.end), end) - max(b.start, start) for b in cut) < end - start:
            if (unplaced := heap.blocks.at(start)) and not unplaced.placed:
                self._end(heap, unplaced, call)
                return None
            return self._stranger(heap, call)
        for block in cut:
            heap.blocks.cut(block, start, end)
        if cut:
            record.old = replace(cut[0], start=start, size=call.size)
            heap.freed.append(record.old)
            self._ended[start] = record.old, call
        return None

    def _stranger(self, heap: HeapState, call: Call) -> Violation:
        if call.pointer in self._ended:
            block, first = self._ended[call.pointer]
            violation = _bad_free(call, f"{block.name} ({block.start:#x}) is freed twice", block)
            freed = f"first freed in step {first.step}", first.stack
            return replace(violation, label="second free", related=(freed, *violation.related))
        for block in heap.blocks.touching(call.pointer, call.pointer + 1):
            offset = call.pointer - block.start
            return _bad_free(
                call, f"{call.pointer:#x} is {offset} bytes inside {block.name}", block
            )
        return _bad_free(call, f"{call.pointer:#x} is freed, but was never allocated", None)


def _bad_free(call: Call, message: str, block: Block | None) -> Violation:
    related = ((f"allocated in step {block.made.step}", block.made.stack),) if block else ()
    stack = call.stack or (call.entry,)
    return Violation("bad-free", message, stack, address=call.pointer, related=related, fatal=True)
