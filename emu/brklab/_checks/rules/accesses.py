"""`use-after-free` and `overrun`: a program's access to heap memory that is in no live block."""

from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

from brklab._checks.heap import HeapState, Violation
from brklab._checks.past import Freed
from brklab._checks.rules.frees import made
from brklab._image.libraries import own_frames
from brklab._text import count
from brklab._trace.blocks import Block
from brklab._trace.events import Call, Stack

_HEADER = 16
"""So many bytes below a block are taken to be the allocator's."""
_REACH = 4096


class Access(NamedTuple):
    """`bad` is its first byte outside a live block. `by` names the library's function, if any."""

    address: int
    size: int
    is_write: bool
    bad: int
    stack: Stack
    by: str = ""

    def __str__(self) -> str:
        kind = "write" if self.is_write else "read"
        return f"a {kind} of {count(self.size, 'byte')}{f' by {self.by}' * bool(self.by)}"


def _distance(block: Block, address: int) -> int:
    """Of two blocks equally near, the lower one is likelier to be overrun."""
    return max(2 * (block.start - address), address - block.end + 1, 0)


def bad_access(heap: HeapState, access: Access, padding: Mapping[int, int]) -> Violation | None:
    """None if no block, live or freed, lies near. `padding` is by each live block's start."""
    address = access.bad
    for block in heap.blocks.touching(access.address, address):
        return _overrun(access, block)
    empty = (block for block in heap.blocks if not block.size)
    near = chain(heap.blocks.around(address, 1), empty)
    live = min(near, key=lambda block: _distance(block, address), default=None)
    past = heap.past.near(address, _REACH)
    freed = next((each for each in past if not _distance(each.block, address)), None)
    if freed and not (live and _has_replaced(live, freed, padding.get(live.start, 0), address)):
        return _use_after_free(access, freed)
    beside = None if freed else _nearest_unused(heap, past, address)
    if beside and (not live or 2 * _distance(beside.block, address) < _distance(live, address)):
        return _overrun(access, *beside)
    return _overrun(access, live) if live else None


def _nearest_unused(heap: HeapState, past: list[Freed], address: int) -> Freed | None:
    """Of the freed blocks whose memory no live one has."""
    touching = heap.blocks.touching
    unused = (each for each in past if not any(touching(each.block.start, each.block.end)))
    return min(unused, key=lambda each: _distance(each.block, address), default=None)


def _has_replaced(live: Block, freed: Freed, padding: int, address: int) -> bool:
    """Whether the freed block's memory now belongs to the live one, or borders on it."""
    low, high = live.start - _HEADER, live.end + padding + _HEADER
    overlaps = live.start < freed.block.end and freed.block.start < live.end + max(padding, 1)
    return live.made.step >= freed.call.step and overlaps and low <= address < high


def _freed(call: Call) -> tuple[str, Stack]:
    return f"freed in step {call.step}", own_frames(call.stack)


def _place(access: Access, block: Block) -> str:
    offset = access.bad - block.start
    return f"The first bad byte is {access.bad:#x}, at offset {offset:,} from {block.name}."


def _use_after_free(access: Access, freed: Freed) -> Violation:
    block, call = freed
    return Violation(
        "use-after-free",
        f"{access} in {block.name} ({count(block.size, 'byte')}), which has been freed",
        access.stack,
        "this write" if access.is_write else "this read",
        (_place(access, block),),
        address=access.bad,
        related=(_freed(call), made(block)),
        blocks=(block,),
    )


def _overrun(access: Access, block: Block, free: Call | None = None) -> Violation:
    if access.bad < block.start:
        where = f"starts {count(block.start - access.bad, 'byte')} before"
    else:
        where = f"ends {count(access.address + access.size - block.end, 'byte')} after"
    freed = (_freed(free),) if free else ()
    return Violation(
        "overrun",
        f"{access} {where} {block.name} ({count(block.size, 'byte')})",
        access.stack,
        "this write" if access.is_write else "this read",
        (_place(access, block),),
        address=access.bad,
        related=(*freed, made(block)),
        blocks=(block,),
    )
