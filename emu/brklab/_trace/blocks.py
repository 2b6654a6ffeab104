"""Which blocks are live, and what each call does to them."""

from collections.abc import Iterator
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from brklab._trace.events import Call
from brklab._trace.ops import ALLOCATING, OPERATIONS
from brklab._trace.placed import Placed
from brklab._trace.steps import block_name
from brklab._words import page_up

_TAKING = frozenset(op for op, operation in OPERATIONS.items() if operation.takes_block)
_IN_PAGES = frozenset(op for op, operation in OPERATIONS.items() if operation.in_pages)


class Block(Struct, eq=False, gc=False):
    """Memory that a call gave out.

    One that is not `placed` owns no bytes: it is empty, or a fault put it where it is.
    """

    name: str
    start: int
    size: int
    made: Call
    placed: bool = False

    @property
    def end(self) -> int:
        return self.start + self.size

    @property
    def room(self) -> int:
        """What its owner may use: the size asked for, or more if a heap says so."""
        told = 0 if self.made.op in _IN_PAGES else self.made.usable
        return max(self.size, told or 0)


class Change(Struct, gc=False):
    """What one call did to the live blocks.

    `given` is the block passed in, or the part of one; a `stray` pointer matches none. Where only
    some pages were freed, their blocks have `ended` and the rest of each is `left` as a new one.
    """

    given: Block | None = None
    ended: tuple[Block, ...] = ()
    left: tuple[Block, ...] = ()
    new: Block | None = None
    stray: bool = False


def keeps_its_block(call: Call) -> bool:
    """A realloc that fails leaves the old block live. One to size 0 cannot fail."""
    return call.op in ALLOCATING and bool(call.wanted) and not call.result


def may_have_freed(call: Call) -> bool:
    """C leaves open whether realloc(p, 0) frees p when it returns NULL."""
    return call.op == "realloc" and not call.wanted and not call.result


class LiveBlocks:
    """The live blocks of one run, by address. With `frees_pages`, as in Go, a free may take any
    whole pages of them, and `bytes_in_pages` is kept.

    Empty blocks, and those that a fault placed, may share an address with older ones.
    """

    def __init__(self, *, frees_pages: bool = False) -> None:
        self.frees_pages = frees_pages
        self.allocations = 0
        self.placed = Placed[Block]()
        self.newest_at: dict[int, Block] = {}
        self._hidden: dict[int, list[Block]] = {}
        self.bytes = self.bytes_in_pages = 0
        self._interrupted: tuple[int, Block | None] = 0, None

    def __bool__(self) -> bool:
        return bool(self.newest_at)

    def __iter__(self) -> Iterator[Block]:
        return chain(self.newest_at.values(), *self._hidden.values())

    def apply(self, call: Call) -> Change:
        """Follow a whole call. A judge takes the three parts in turn, to look in between."""
        change = self.release(call)
        if new := self.block_from(call):
            # Only frees of pages need the blocks in address order, and that order costs time.
            new.placed = self.frees_pages and new.size > 0 and new.start > 0
            self.add(new)
            change.new = new
        return change

    def interrupt(self, call: Call) -> Change:
        """The block that a stopped call was given ends now, since it may be free already."""
        change = self.release(replace(call, result=call.pointer))
        self._interrupted = call.step, change.given
        return change

    def release(self, call: Call) -> Change:
        """Take out the block that a call was given, unless it survives the call."""
        if call.step and call.step == self._interrupted[0]:
            return Change(self._interrupted[1])
        if not (call.pointer and call.op in _TAKING):
            return Change()
        if self.frees_pages and self.holds(call.pointer, call.size):
            return self._release_pages(call.pointer, call.size)
        block = self.at(call.pointer, call.name)
        if block is None or (self.frees_pages and block.placed):
            return Change(stray=True)
        if keeps_its_block(call):
            return Change(block)
        self.remove(block)
        return Change(block, (block,))

    def name_for(self, call: Call) -> str:
        """The name of the block that the next allocating call gives."""
        return call.name or block_name(self.allocations)

    def block_from(self, call: Call) -> Block | None:
        """The block that a call gave, yet to be added. A call that fails uses up a name too."""
        if call.op not in ALLOCATING:
            return None
        name = self.name_for(call)
        self.allocations += 1
        step, old = self._interrupted
        if old and step == call.step and call.result == 0 and call.wanted:
            return Block(old.name, old.start, old.size, call)  # a failed realloc gives it back
        # An aligned reservation says how much it gave, and its caller must free all of that.
        given = call.usable if call.op in _IN_PAGES else 0
        size = max(call.wanted, given or 0)
        return Block(name, call.result, size, call) if call.result else None

    def split(self, block: Block, offset: int, name: str) -> tuple[Block, Block]:
        """Divide a placed block at a page. The upper part takes in the padding, and is `name`."""
        lower = replace(block, size=offset)
        upper = Block(name, lower.end, page_up(block.size) - offset, block.made, placed=True)
        self.remove(block)
        self.add(lower)
        self.add(upper)
        return lower, upper

    def add(self, block: Block) -> None:
        """A block that would overlap another is no longer `placed`."""
        if block.start in self.newest_at:
            self._hidden.setdefault(block.start, []).append(self.newest_at[block.start])
        self.newest_at[block.start] = block
        if block.placed and self.placed.add(block):
            self.bytes += block.size
            if self.frees_pages:
                self.bytes_in_pages += page_up(block.size)
        else:
            block.placed = False

    def remove(self, block: Block) -> None:
        newest = self.newest_at.pop(block.start)
        if self._hidden and (sharers := self._hidden.pop(block.start, None)):
            if newest is not block:
                sharers.remove(block)
                sharers.append(newest)
            self.newest_at[block.start] = sharers.pop()
            if sharers:
                self._hidden[block.start] = sharers
        if block.placed:
            self.placed.remove(block)
            self.bytes -= block.size
            if self.frees_pages:
                self.bytes_in_pages -= page_up(block.size)

    def _release_pages(self, start: int, size: int) -> Change:
        end = start + page_up(size)
        ended = tuple(self.touching(start, end))
        left = tuple(
            replace(block, start=low, size=high - low)
            for block in ended
            for low, high in ((block.start, start), (end, block.end))
            if low < high
        )
        for block in ended:
            self.remove(block)
        for block in left:
            self.add(block)
        return Change(replace(ended[0], start=start, size=size) if ended else None, ended, left)

    def holds(self, start: int, size: int) -> bool:
        """Whether every page of a range belongs to a placed block."""
        end = start + page_up(size)
        held = (min(page_up(b.end), end) - max(b.start, start) for b in self.touching(start, end))
        return sum(held) >= end - start

    def at(self, start: int, name: str = "") -> Block | None:
        """The block that starts here; `name` tells apart several that a fault put there."""
        newest = self.newest_at.get(start)
        if newest is None or newest.name == name or not name:
            return newest
        return next((b for b in reversed(self._hidden.get(start, ())) if b.name == name), newest)

    def touching(self, start: int, end: int) -> Iterator[Block]:
        """Placed blocks with a byte in the range, lowest first."""
        last = self.placed.starting_below(end, 1)
        return self._touching(start, end) if last and last[0].end > start else iter(())

    def _touching(self, start: int, end: int) -> Iterator[Block]:
        for block in self.placed.starting_below(start, 1):
            if block.end > start and block.start < end:
                yield block
        for block in self.placed.starting_from(start):
            if block.start >= end:
                return
            yield block

    def first_in(self, start: int, end: int) -> int | None:
        """The lowest address in the range that a placed block owns."""
        return next((max(block.start, start) for block in self.touching(start, end)), None)

    def around(self, address: int, count: int) -> list[Block]:
        """Up to `count` placed blocks on each side of an address."""
        return self.placed.around(address, count)
