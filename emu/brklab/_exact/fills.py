"""The bytes that brklab writes into blocks, as a program would, and reads back."""

import hashlib
from collections.abc import Iterable, Iterator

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


def _committed(block: Block, spans: tuple[tuple[int, int], ...]) -> int:
    """A span that starts a page pays for all of it."""
    return sum(size if (block.start + offset) % PAGE else page_up(size) for offset, size in spans)


class Fills(Observer):
    """The contents of live blocks: filled when they begin, and read back after each call."""

    def begin(self, process: Process, heap: HeapState) -> None:
        self._memory, self._heap = process.memory, heap
        self._filled: dict[Block, tuple[tuple[int, int], ...]] = {}
        self._bytes = 0

    def _room(self, block: Block) -> int:
        """Its usable size, if there is such memory."""
        if block.room == block.size or self._heap.is_arena:
            return block.size
        return block.room if self._memory.allows(block.start, block.room, READ) else block.size

    def _spans(self, block: Block) -> tuple[tuple[int, int], ...]:
        """Offsets and lengths: all of a small block, or the ends and a few pages of a large one."""
        size = self._room(block)
        if self._bytes > _BUDGET:
            return () if block.made.step % _PAST_BUDGET_EVERY else ((0, min(size, PAGE)),)
        if size <= WHOLE_LIMIT:
            return ((0, size),)
        pages = size // PAGE - 2
        inner = {(1 + pages * index // _SAMPLES) * PAGE for index in range(_SAMPLES)}
        return (0, PAGE), *((offset, _SAMPLE) for offset in sorted(inner)), (size - PAGE, PAGE)

    def _pieces(self, block: Block, limit: int) -> Iterator[tuple[int, bytes]]:
        for offset, length in self._filled.get(block, ()):
            if offset < limit:
                first = (block.made.step * 37 + offset) % _PERIOD
                yield offset, _PATTERN[first : first + min(length, limit - offset)]

    def block_began(self, block: Block) -> None:
        if block not in self._filled:
            self._filled[block] = self._spans(block)
            self._bytes += _committed(block, self._filled[block])
        for offset, piece in self._pieces(block, block.room):
            self._memory.write(block.start + offset, piece)

    def block_ended(self, block: Block) -> None:
        self._bytes -= _committed(block, self._filled.pop(block, ()))

    def _first_change(self, block: Block, start: int, limit: int) -> int | None:
        """Where the block's first `limit` bytes, now expected at `start`, differ from its fill."""
        for offset, piece in self._pieces(block, limit):
            found = self._memory.read(start + offset, len(piece))
            if found != piece:
                pairs = enumerate(zip(found, piece, strict=True))
                return start + offset + next(index for index, (a, b) in pairs if a != b)
        return None

    def before_verdict(self, attempt: Attempt) -> None:
        if attempt.call.result is not None:
            attempt.damage += [*self._read_back(attempt), *self._new_contents(attempt)]

    def _read_back(self, attempt: Attempt) -> Iterator[Damage]:
        call, live = attempt.call, self._heap.blocks
        blocks: Iterable[Block] = live.placed
        blamed = {damage.block for damage in attempt.damage}
        if len(live.placed) > _READ_ALL_LIMIT:
            near = (live.around(address, 2) for address in (call.pointer, call.result) if address)
            blocks = list(dict.fromkeys(block for group in near for block in group))
        for block in blocks:
            if block is attempt.old and not keeps_its_block(call):
                continue
            if (address := self._first_change(block, block.start, block.room)) is not None:
                # The damage is told once. Pages that the kernel has taken back must stay zero.
                present = self._memory.allows(block.start, block.size, READ)
                (self.block_began if present else self.block_ended)(block)
                if block.start not in blamed:
                    yield Damage(call.step, "changed", address, block.start)

    def _promised_zero(self, call: Call) -> bool:
        return OPERATIONS[call.op].zeroes or self._heap.is_arena

    def _new_contents(self, attempt: Attempt) -> Iterator[Damage]:
        call, old, memory = attempt.call, attempt.old, self._memory
        start, size = call.result, call.wanted
        if call.op not in ALLOCATING or not start or not size:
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
        if block in self._filled or block in self._copies:
            super().block_began(block)
        elif self._promised_zero(made) or inherited:
            self._copy(block, [*self._spans(block), *((page, PAGE) for page in inherited)])
        else:
            super().block_began(block)

    def block_ended(self, block: Block) -> None:
        super().block_ended(block)
        self._last_forgotten = self._copies.pop(block, {})

    def write(self, block: Block, offset: int, data: bytes) -> None:
        end = offset + len(data)
        copy = self._copy(block, [*self._filled.get(block, ()), (offset, len(data))])
        for page in range(page_down(offset), end, PAGE):
            low, high = max(page, offset), min(page + PAGE, end)
            copy[page][low - page : high - page] = data[low - offset : high - offset]
        self._memory.write(block.start + offset, data)

    def soil(self, block: Block) -> None:
        """Fill a block that is about to be freed, so that it shows if it is reused uncleared."""
        if self._copies.pop(block, None) is not None:
            super().block_began(block)
