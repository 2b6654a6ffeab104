"""The bytes that brklab writes into blocks, as a program would, and reads back."""

import hashlib
import mmap
from collections.abc import Iterable, Iterator

from msgspec import Struct

from brklab._checks.heap import HeapState
from brklab._exact.observer import Attempt, Observer
from brklab._machine.memory import READ
from brklab._process.process import Process
from brklab._trace.blocks import Block, keeps_its_block
from brklab._trace.case import FILL_BYTES
from brklab._trace.events import Call, Damage
from brklab._trace.ops import ALLOCATING, OPERATIONS
from brklab._words import PAGE, page_down, page_up

WHOLE_LIMIT = 64 << 10
_SAMPLES, _SAMPLE = 16, 64
# Filling makes the host commit pages. Past this many bytes of them, few blocks are filled.
_BUDGET, _PAST_BUDGET_EVERY = 48 << 20, 64
# With more live blocks than this, a call is followed by reading back only those near it.
_READ_ALL_LIMIT = 128
_PERIOD = 251
# A copy to the wrong offset shows.
_PATTERN = bytes(
    FILL_BYTES[byte % len(FILL_BYTES)]
    for byte in hashlib.shake_128(b"fill").digest(WHOLE_LIMIT + _PERIOD)
)


Spans = tuple[tuple[int, int], ...]
"""Offsets and lengths."""


class _Fill(Struct, gc=False):
    """Each span that starts a page has `committed` all of it.

    A fill in one piece is also `data[low:high]`, and has the pattern from `first`.
    """

    spans: Spans
    committed: int
    first: int
    data: mmap.mmap | None = None
    low: int = 0
    high: int = 0


class Fills(Observer):
    """The contents of live blocks: filled when they begin, and read back after each call."""

    def begin(self, process: Process, heap: HeapState) -> None:
        self._memory, self._heap = process.memory, heap
        self._filled: dict[Block, _Fill] = {}
        self._bytes = 0

    def _room(self, block: Block) -> int:
        """Its usable size, if there is such memory."""
        if not block.made.usable or block.room == block.size or self._heap.is_arena:
            return block.size
        return block.room if self._memory.allows(block.start, block.room, READ) else block.size

    def _spans(self, block: Block) -> Spans:
        """All of a small block, or the ends and a few pages of a large one."""
        size = self._room(block)
        if self._bytes > _BUDGET:
            return () if block.made.step % _PAST_BUDGET_EVERY else ((0, min(size, PAGE)),)
        if size <= WHOLE_LIMIT:
            return ((0, size),)
        pages = size // PAGE - 2
        inner = {(1 + pages * index // _SAMPLES) * PAGE for index in range(_SAMPLES)}
        return (0, PAGE), *((offset, _SAMPLE) for offset in sorted(inner)), (size - PAGE, PAGE)

    def _pieces(self, block: Block, limit: int) -> Iterator[tuple[int, bytes]]:
        if fill := self._filled.get(block):
            for offset, length in fill.spans:
                if offset < limit:
                    first = (fill.first + offset) % _PERIOD
                    yield offset, _PATTERN[first : first + min(length, limit - offset)]

    def block_began(self, block: Block) -> None:
        start = block.start
        fill = _Fill(self._spans(block), 0, block.made.step * 37 % _PERIOD)
        for offset, size in fill.spans:
            first = (fill.first + offset) % _PERIOD
            self._memory.write(start + offset, _PATTERN[first : first + size])
            fill.committed += size if (start + offset) % PAGE else page_up(size)
        if len(fill.spans) == 1:
            base, _, fill.data, _ = self._memory.holding(start, size)
            fill.low, fill.high = start - base, start - base + size
        self._filled[block] = fill
        self._bytes += fill.committed

    def _fill_again(self, block: Block) -> None:
        for offset, piece in self._pieces(block, block.room):
            self._memory.write(block.start + offset, piece)

    def block_ended(self, block: Block) -> None:
        if fill := self._filled.pop(block, None):
            self._bytes -= fill.committed

    def _first_change(self, block: Block, start: int, limit: int) -> int | None:
        """Where the block's first `limit` bytes, now expected at `start`, differ from its fill."""
        for offset, piece in self._pieces(block, limit):
            found = self._memory.read(start + offset, len(piece))
            if found != piece:
                pairs = enumerate(zip(found, piece, strict=True))
                return start + offset + next(index for index, (a, b) in pairs if a != b)
        return None

    def before_verdict(self, attempt: Attempt) -> None:
        call, live = attempt.call, self._heap.blocks
        if call.result is None:
            return
        blocks: Iterable[Block] = live.placed
        if len(live.placed) > _READ_ALL_LIMIT:
            blocks = live.around(call.pointer, 2) if call.pointer else []
            if call.result:
                near = live.around(call.result, 2)
                blocks = dict.fromkeys([*blocks, *near]) if blocks else near
        ended = attempt.old if attempt.old and not keeps_its_block(call) else None
        filled, holds = self._filled, _PATTERN.startswith
        for block in blocks:
            fill = filled.get(block)
            if block is not ended and not (
                fill
                and fill.data is not None
                and holds(fill.data[fill.low : fill.high], fill.first)
            ):
                self._read_back(block, attempt)
        if call.op in ALLOCATING and (attempt.old or self._promised_zero(call)):
            attempt.damage += self._new_contents(attempt)

    def _read_back(self, block: Block, attempt: Attempt) -> None:
        if (address := self._first_change(block, block.start, block.room)) is not None:
            # The damage is told once. Pages that the kernel has taken back must stay zero.
            present = self._memory.allows(block.start, block.size, READ)
            (self._fill_again if present else self.block_ended)(block)
            if all(damage.block != block.start for damage in attempt.damage):
                attempt.damage.append(Damage(attempt.call.step, "changed", address, block.start))

    def _promised_zero(self, call: Call) -> bool:
        return OPERATIONS[call.op].zeroes or self._heap.is_arena

    def _new_contents(self, attempt: Attempt) -> Iterator[Damage]:
        call, old, memory = attempt.call, attempt.old, self._memory
        start, size = call.result, call.wanted
        if not start or not size:
            return
        if self._heap.cannot_fit(call) or not memory.allows(start, size, READ):
            return
        if old and (address := self._first_change(old, start, min(size, old.size))) is not None:
            yield Damage(call.step, "lost", address, start)
        if self._promised_zero(call):
            # Pages that the kernel granted in this call were zero, so only their ends are read.
            end = start + size
            used = min(end, max(start, attempt.top_before) + WHOLE_LIMIT)
            for low, high in (start, used), (max(used, end - WHOLE_LIMIT), end):
                if (address := memory.first_nonzero(low, high)) is not None:
                    yield Damage(call.step, "dirty", address, start)
                    return


class WritableFills(Fills):
    """Fills for blocks that a test reads and writes, as a program would.

    A block is filled as usual until its bytes mean something to the test: it was promised zeros,
    was written to, or came by realloc from such a block. From then on, its pages are held to a
    copy.
    """

    def begin(self, process: Process, heap: HeapState) -> None:
        super().begin(process, heap)
        self._copies: dict[Block, dict[int, bytearray]] = {}
        self._last_forgotten: dict[int, bytearray] = {}

    def _copy(self, block: Block, spans: Iterable[tuple[int, int]]) -> dict[int, bytearray]:
        """The block's copy by offset, after adding the pages of `spans` that it lacked."""
        copy = self._copies.setdefault(block, {})
        if fill := self._filled.get(block):
            fill.data = None
        for offset, length in spans:
            for page in range(page_down(offset), min(offset + length, block.size), PAGE):
                if page not in copy:
                    size = min(PAGE, block.size - page)
                    copy[page] = bytearray(self._memory.read(block.start + page, size))
        return copy

    def _pieces(self, block: Block, limit: int) -> Iterator[tuple[int, bytes]]:
        if block not in self._copies:
            yield from super()._pieces(block, limit)
        for offset, page in self._copies.get(block, {}).items():
            if offset < limit:
                yield offset, bytes(page[: limit - offset])

    def block_began(self, block: Block) -> None:
        """A reallocated block ends just before the new one begins."""
        made = block.made
        inherited = self._last_forgotten if made.op == "realloc" and made.pointer else {}
        if self._promised_zero(made) or inherited:
            self._copy(block, [*self._spans(block), *((page, PAGE) for page in inherited)])
        else:
            super().block_began(block)

    def block_ended(self, block: Block) -> None:
        super().block_ended(block)
        self._last_forgotten = self._copies.pop(block, {})

    def write(self, block: Block, offset: int, data: bytes) -> None:
        end = offset + len(data)
        filled = self._filled[block].spans if block in self._filled else ()
        copy = self._copy(block, [*filled, (offset, len(data))])
        for page in range(page_down(offset), end, PAGE):
            low, high = max(page, offset), min(page + PAGE, end)
            copy[page][low - page : high - page] = data[low - offset : high - offset]
        self._memory.write(block.start + offset, data)

    def soil(self, block: Block) -> None:
        """Fill a block that is about to be freed, so that it shows if it is reused uncleared."""
        if self._copies.pop(block, None) is not None:
            (self._fill_again if block in self._filled else super().block_began)(block)
