"""`errno`: POSIX asks for ENOMEM whenever malloc, its relatives or sbrk fail for want of memory."""

from collections.abc import Iterator

from brklab._checks.heap import CallRecord, HeapState, Rules, Violation
from brklab._trace.forms import is_new

ENOMEM, _EINVAL = 12, 22


def errno_unset(_heap: HeapState, record: CallRecord) -> Iterator[Violation]:
    call = record.call
    # posix_memalign returns its error, and C++ has no errno.
    if call.errno in (None, ENOMEM) or call.form == "posix_memalign" or is_new(call.form):
        return
    # A heap may call an alignment that it does not support invalid.
    unsupported = call.alignment and (call.errno == _EINVAL or call.alignment.bit_count() > 1)
    if call.failed and not unsupported:
        left = f"set errno to {call.errno}" if call.errno else "did not set errno"
        yield Violation("errno", f"{call.entry.function} failed, and {left}", record.entry)


def rules() -> Rules:
    return {"errno": errno_unset}
