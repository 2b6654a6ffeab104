"""`bad-free`: a traced program frees what is not a live block."""

from msgspec.structs import replace

from brklab._checks.heap import HeapState, Violation
from brklab._trace.blocks import Block, Change
from brklab._trace.events import Call
from brklab._words import page_up


class Frees:
    """The rule, with the last free at each address, by which it knows a second one."""

    def __init__(self) -> None:
        self._ended: dict[int, tuple[Block, Call]] = {}

    def judge(self, heap: HeapState, call: Call, change: Change) -> Violation | None:
        if change.stray:
            return self._stranger(heap, call)
        block = change.given
        if heap.header.driven or not (block and change.ended):
            return None
        self._ended[block.start] = block, call
        if heap.header.contract == "arena" and page_up(call.size) != page_up(block.size):
            message = f"{block.name} has {block.size:,} bytes, but is freed as {call.size:,}"
            return _bad_free(call, message, block)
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
