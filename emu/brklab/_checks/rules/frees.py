"""`bad-free`: a traced program frees what is not a live block."""

from collections.abc import Iterator

from brklab._checks.findings import Places, places_of
from brklab._checks.heap import HeapState, Violation
from brklab._checks.past import Freed
from brklab._image.libraries import own_frames
from brklab._text import count
from brklab._trace.blocks import Block, Change
from brklab._trace.events import Call, Stack
from brklab._words import page_up

_EARLIER_SHOWN, _FRAMES = 3, 3


def made(block: Block) -> tuple[str, Stack]:
    return f"allocated in step {block.made.step}", own_frames(block.made.stack)


def bad_free(heap: HeapState, call: Call, change: Change) -> Violation | None:
    if change.stray:
        return _stranger(heap, call)
    block = change.given
    if heap.header.driven or not (block and change.ended):
        return None
    heap.past.add(block, call)
    if heap.header.contract == "arena" and page_up(call.size) != page_up(block.size):
        message = f"{block.name} has {block.size:,} bytes, but is freed as {call.size:,}"
        return _bad_free(heap, call, message, block)
    return None


def _stranger(heap: HeapState, call: Call) -> Violation:
    pointer = call.pointer
    if holders := heap.past.at(pointer):
        return _second_free(heap, call, holders)
    for block in heap.blocks.touching(pointer, pointer + 1):
        message = f"{pointer:#x} is {count(pointer - block.start, 'byte')} inside {block.name}"
        return _bad_free(heap, call, message, block)
    long_ago = ", or was freed long ago" * heap.past.has_forgotten
    return _bad_free(heap, call, f"{pointer:#x} is freed, but was never allocated{long_ago}", None)


def _second_free(heap: HeapState, call: Call, holders: list[Freed]) -> Violation:
    """Where several blocks have had the address, nothing tells which of them the program means."""
    (block, first), *earlier = holders
    shown = _one_for_each_stack(holders)[: 1 + _EARLIER_SHOWN]
    message = f"{block.name} ({block.start:#x}) is freed twice"
    related = (f"first freed in step {first.step}", own_frames(first.stack)), made(block)
    details: tuple[str, ...] = ()
    if earlier:
        message = f"the block at {block.start:#x} is freed twice"
        details = (
            f"At least {len(holders):,} blocks have had this address, and the pointer may be from "
            "any of them.",
            *["--memcheck delays reuse, and so tells which."] * (not heap.traits.memcheck),
        )
    return Violation(
        "bad-free",
        message,
        call.stack or (call.entry,),
        "second free",
        details,
        address=call.pointer,
        related=tuple(_lives(shown)) if earlier else related,
        fatal=not heap.traits.memcheck,
        blocks=tuple(each.block for each in shown),
    )


def _one_for_each_stack(holders: list[Freed]) -> list[Freed]:
    """The last holder, and then those from rare stacks, which a busy loop would crowd out."""
    groups: dict[Places, list[Freed]] = {}
    for holder in holders:
        groups.setdefault(places_of(made(holder.block)[1], _FRAMES), []).append(holder)
    last, *others = groups.values()
    return [group[0] for group in (last, *sorted(others, key=len))]


def _lives(holders: list[Freed]) -> Iterator[tuple[str, Stack]]:
    for index, (block, free) in enumerate(holders):
        which = "an earlier" if index else "the last"
        size = count(block.size, "byte")
        caption, stack = made(block)
        yield f"{which} holder, {block.name} ({size}), was {caption}", stack
        yield f"{block.name} was first freed in step {free.step}", own_frames(free.stack)


def _bad_free(heap: HeapState, call: Call, message: str, block: Block | None) -> Violation:
    return Violation(
        "bad-free",
        message,
        call.stack or (call.entry,),
        address=call.pointer,
        related=(made(block),) if block else (),
        # Under --memcheck, a stray pointer never reaches the allocator.
        fatal=not heap.traits.memcheck,
        blocks=(block,) if block else (),
    )
