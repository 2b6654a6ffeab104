"""`too-slow`: a call takes more instructions than the user allows."""

from collections.abc import Iterator

from brklab._checks.heap import CallRecord, HeapState, Rules, Violation


def too_slow(heap: HeapState, record: CallRecord) -> Iterator[Violation]:
    call, bound = record.call, heap.traits.bound
    if bound is None or call.instructions is None:
        return
    allowance = bound.allowance(call, is_arena=heap.is_arena)
    if call.instructions > bound.most + allowance:
        message = (
            f"{call.entry.function} took {call.instructions:,} instructions, "
            f"and the most allowed is {bound.most:,}"
        )
        message += f" plus {allowance:,} to clear or copy the block" * (allowance > 0)
        yield Violation("too-slow", message, record.entry)


def rules() -> Rules:
    return {"too-slow": too_slow}
