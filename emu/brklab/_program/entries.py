"""The ways into a C program's allocator, and a call through one of them."""

from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import Literal

from msgspec import Struct

from brklab._allocator.call import Function, Role
from brklab._errors import BrklabError
from brklab._machine.native import CONSTANTS, FIRST_CONSTANT, FIRST_WORD, WORDS, call_format
from brklab._process.process import Process
from brklab._trace.blocks import Block
from brklab._trace.events import Stack
from brklab._trace.forms import FORMS
from brklab._trace.ops import ALLOCATING, OPERATIONS, Op
from brklab._words import PAGE, WORD_MAX

_PAGE_ALIGNED = "valloc", "pvalloc"
_PREFIXES = {"malloc": "", "_malloc_r": "", "dlmalloc": "dl"}
_OPERANDS: tuple[Role, ...] = "size", "pointer", "count", "alignment"

Words = tuple[int, ...]
"""A function's arguments, as the words that hold them."""


class Entry:
    """A function that the program may call, with all that is worked out once for its calls.

    `slots` gives the word that holds each role, of `length` in all. `read` unpacks what a hook saw.
    """

    def __init__(self, process: Process, op: Op, function: Function) -> None:
        self.op, self.function, self.form = op, function, function.form
        self.site = process.image.entry_site(function.address)
        self.is_operator = bool(function.form and FORMS[function.form].symbol)
        self.allocates = op in ALLOCATING
        self.zeroes = OPERATIONS[op].zeroes or process.allocator.contract == "arena"
        *slots, self.length = function.slots(process.machine)
        if self.length > WORDS:
            raise BrklabError(f"{function.name} takes more than {WORDS} words of arguments")
        typed = [
            (role, slot, kind.mask)
            for slot, (role, kind) in zip(slots, function.typed, strict=False)
        ]
        self.slots = {role: slot for role, slot, _ in typed if isinstance(role, str)}
        self.returns_block = "out" not in self.slots and function.mask == WORD_MAX
        self._constants = {slot: role for role, slot, _ in typed if isinstance(role, int)}
        self._narrow = {FIRST_WORD + slot: mask for _, slot, mask in typed if mask != WORD_MAX}
        self.read = call_format(self.length).unpack_from
        defaults = {"count": 1, "alignment": PAGE * (op == "memalign")}
        places = (
            FIRST_WORD + self.slots[role]
            if role in self.slots
            else FIRST_CONSTANT + CONSTANTS.index(defaults.get(role, 0))
            for role in _OPERANDS
        )
        self._pick: Callable[[Words], Words] = itemgetter(*places)
        self.operands = self._pick_narrow if self._narrow else self._pick
        """From what a hook saw: the size, pointer, count and alignment."""

    def _pick_narrow(self, seen: Words) -> Words:
        masks = self._narrow
        return self._pick(tuple(word & masks.get(i, WORD_MAX) for i, word in enumerate(seen)))

    def values(self, words: Words) -> dict[Role, int]:
        return {role: words[slot] for role, slot in self.slots.items()}

    def words(self, values: Mapping[Role, int], others: Words | None = None) -> Words:
        """For a call with these values. The rest are the `others`, or as the adapter has them."""
        words = list(others or (self._constants.get(slot, 0) for slot in range(self.length)))
        for role in values.keys() & self.slots.keys():
            words[self.slots[role]] = values[role]
        return tuple(words)


class OpenCall(Struct, gc=False):
    """A call in progress, as the program made it. It must return to `returns_to` with `sp`.

    Under `--memcheck` it was given the `old` block, the allocator may be asked for `padding` too,
    and the call may be at a later `stage`.
    """

    entry: Entry
    step: int
    stack: Stack
    returns_to: int
    sp: int
    seen: Words
    size: int
    pointer: int
    count: int
    alignment: int
    preemptions: int = 0
    old: Block | None = None
    padding: int = 0
    stage: Literal["first", "move", "retry", "made-to-fail"] = "first"

    @property
    def words(self) -> Words:
        return self.seen[FIRST_WORD:]


def entries_of(process: Process) -> Iterator[Entry]:
    """The allocator's functions, and those of its relatives that may go round its memalign.

    Where one function serves two operations, the one that reads more arguments comes first.
    """
    allocator = process.allocator
    points = sorted(allocator.entry_points, key=lambda point: -len(OPERATIONS[point[0]].operands))
    yield from (Entry(process, op, function) for op, function in points)
    alloc = allocator.functions.get("alloc")
    prefix = _PREFIXES.get(alloc.name) if alloc else None
    for name in _PAGE_ALIGNED if prefix is not None else ():
        if symbol := process.image.function(f"{prefix}{name}"):
            yield Entry(process, "memalign", Function(symbol.name, symbol.address, ("size",)))
