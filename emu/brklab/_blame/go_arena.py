"""The line to blame in Go's arena, whose list and variables say more than a C allocator's do."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from brklab._blame.excerpt import source_lines
from brklab._blame.instructions import GO_CLEAR, WRAPS, Access, Blame, Tracer
from brklab._checks.findings import Finding, Word
from brklab._checks.heap import HeapState
from brklab._checks.rules.free_list import UNMERGED
from brklab._exact.observer import Attempt, Observer
from brklab._loader.guest import Guest
from brklab._machine.convention import GoConvention
from brklab._process.go_arena import LOCK, arena_state
from brklab._process.process import Process
from brklab._process.stacks import within_arena
from brklab._trace.case import Case
from brklab._trace.events import Stack
from brklab._words import PAGE, page_down, page_up

_HEADER = 8
_LOCKS = ("runtime.lock", "runtime.lockWithRank", LOCK)


class _InnerFree(NamedTuple):
    """A call of memFree. It is `twice` if some of its range was on the list already."""

    start: int
    end: int
    stack: Stack
    twice: bool


class _InnerFrees(Observer):
    """The calls of memFree within call `step`."""

    def __init__(self, step: int) -> None:
        self._step = step
        self.made: list[_InnerFree] = []

    def begin(self, process: Process, heap: HeapState) -> None:
        self._process, self._heap = process, heap

    def before_call(self, attempt: Attempt) -> None:
        process = self._process
        if attempt.call.step == self._step and (free := process.image.function("runtime.memFree")):
            process.machine.on_code(free.address, self._enter)
            process.machine.flush_code()

    def _enter(self) -> None:
        process, arena = self._process, self._process.allocator.go
        assert arena
        start, size = (GoConvention().argument(process.machine, index) for index in (0, 1))
        end, listed = start + page_up(size), arena_state(process, arena, 0).free or ()
        twice = any(block.start < end and start < block.end for block in listed)
        self.made.append(
            _InnerFree(start, end, within_arena(process.stacks.callers(), arena), twice)
        )

    def wrong(self) -> Blame | None:
        """Once the call has ended: a free of what was not the arena's to free."""
        heap = self._heap
        for start, end, stack, twice in self.made:
            whole = heap.first_cursor <= start < end <= heap.cursor and not start % PAGE
            if twice or not whole or heap.blocks.first_in(start, end) is not None:
                return Blame(stack, f"this frees {start:#x}-{end:#x}, which is not all spare")
        return None


class _Inquiry(NamedTuple):
    finding: Finding
    guest: Guest
    case: Case

    @property
    def step(self) -> int:
        return self.finding._evidence.blamed_step

    def address_of(self, word: Word) -> int:
        allocator = self.guest.allocator
        if isinstance(word, int):
            return word
        return allocator.cursor if word == "cursor" else getattr(allocator.go, word)

    def trace(self, words: Iterable[Word] = (), *others: Observer, step: int = 0) -> Tracer:
        tracer = Tracer(step or self.step, list(filter(None, map(self.address_of, words))))
        tracer.follow(self.guest, self.case, *others)
        return tracer


def _stores(tracer: Tracer) -> list[Access]:
    """Those of the traced call, without the ones that clear a whole block."""
    made = (access for access in tracer.accesses if access.step == tracer.step)
    return [access for access in made if access.value is not None and not access.clears]


def _wrapped_sum(inquiry: _Inquiry) -> Blame | None:
    """A sum may wrap harmlessly on the way. The function of the last one did the harm."""
    tracer = inquiry.trace()
    wraps = [done.stack for done in tracer.executed if done.wraps(tracer.call)]
    return next((Blame(s, WRAPS) for s in wraps if s[0].function == wraps[-1][0].function), None)


def _test_before_else(stack: Stack, guest: Guest) -> Stack:
    """The `if` in whose `else` a line lies, or nothing. gofmt indents once for each block."""
    site = stack[0]
    lines = source_lines(site, guest.image)[: site.line]
    depths = [len(line) - len(line.lstrip("\t")) if line.strip() else PAGE for line in lines]
    outer = [n for n, depth in enumerate(depths, 1) if depth < depths[-1]]
    if len(outer) > 1 and lines[outer[-1] - 1].strip() == "} else {":
        return replace(site, line=outer[-2], column=0), *stack[1:]
    return ()


def _broken_list(inquiry: _Inquiry) -> Blame | None:
    finding, frees = inquiry.finding, _InnerFrees(inquiry.step)
    stores = _stores(inquiry.trace(finding._evidence.words, frees))
    if (wrong := frees.wrong()) or not stores:
        return wrong
    store = stores[-1].stack
    if finding.message.endswith(UNMERGED) and (test := _test_before_else(store, inquiry.guest)):
        return Blame(test, "this test missed the merge", (("the two were linked", store),))
    return Blame(store, "this store")


def _lost_memory(inquiry: _Inquiry) -> Blame | None:
    evidence, frees = inquiry.finding._evidence, _InnerFrees(inquiry.step)
    start = evidence.address or 0
    tracer = inquiry.trace({*evidence.words, "cursor", "free_list"}, frees)
    call, was_freed = tracer.call, any(free.start <= start < free.end for free in frees.made)
    block = call.result or 0
    beside = (
        call.op == "reserve_aligned"
        and -call.alignment <= start - block <= call.size + call.alignment
    )
    if beside and not was_freed and (gap := _lost_gap(inquiry, tracer, frees)):
        return gap
    words = set(map(inquiry.address_of, evidence.words))
    stores = _stores(tracer)
    if concerned := [store for store in stores if store.address in words] or stores:
        return Blame(concerned[-1].stack, "after this store, nothing leads to those bytes")
    # A free that stored nothing gave up somewhere.
    tests = [done for done in tracer.executed if done.compares]
    return Blame(tests[-1].stack, "the last test that the call made") if tests else None


def _lost_gap(inquiry: _Inquiry, tracer: Tracer, frees: _InnerFrees) -> Blame | None:
    """An aligned reservation takes more than it gives, and must free the rest."""
    evidence = inquiry.finding._evidence
    start, end = evidence.address or 0, (evidence.address or 0) + evidence.extent
    for free in frees.made:
        if start == free.end or end == free.start:
            return Blame(free.stack, "this frees too little of the spare memory")
    locker = _locker(tracer)
    own = [
        done for done in tracer.executed if locker and done.stack[0].function == locker[0].function
    ]
    for done in own:
        if done.compares and end - start in done.inputs:
            return Blame(done.stack, "this test left the spare memory unfreed")
    edges = [done for done in own if {start, end, end - start} & set(done.outputs)]
    return (
        Blame(edges[-1].stack, "the spare memory that this marks off is never freed")
        if edges
        else None
    )


def _dirty_bytes(inquiry: _Inquiry) -> Blame | None:
    """They are what is left of a free block's header, or of a block that was freed uncleared."""
    dirty = inquiry.finding._evidence.address or 0
    page = page_down(dirty)
    tracer = inquiry.trace((page, page + 4))
    frees = [c for c in tracer.calls if c.op == "free" and 0 <= dirty - c.pointer < page_up(c.size)]
    since = frees[-1].step if frees else 0
    uses = [access for access in tracer.accesses if access.step >= since and not access.clears]
    written = [use.value for use in uses if use.value is not None and use.address == dirty & ~3]
    if dirty - page < _HEADER and written and written[-1]:
        label = f"this is the last use of the header at {page:#x}, and nothing clears it"
        return Blame(uses[-1].stack, label)
    if not frees:
        return None
    block = frees[-1].pointer
    tracer = inquiry.trace(("cursor", "free_list", block, block + 4), step=since)
    clears = [done for done in tracer.executed if done.function == GO_CLEAR]
    if clears:
        return Blame(clears[0].stack, f"in step {since}, this cleared too little")
    stores = _stores(tracer)
    return (
        Blame(stores[0].stack, f"in step {since}, this freed the bytes uncleared")
        if stores
        else None
    )


def _changed_bytes(inquiry: _Inquiry) -> Blame | None:
    frees, address = _InnerFrees(inquiry.step), inquiry.finding._evidence.address or 0
    tracer = inquiry.trace((address & ~3,), frees)
    stores = [a for a in tracer.accesses if a.step == tracer.step and a.value is not None]
    return frees.wrong() or (Blame(stores[0].stack, "this store") if stores else None)


def _named_store(inquiry: _Inquiry) -> Blame | None:
    words = inquiry.finding._evidence.words
    stores = _stores(inquiry.trace(words)) if words else []
    return Blame(stores[-1].stack, "this store") if stores else None


def _last_block_test(inquiry: _Inquiry) -> Blame | None:
    """Where the call read the cursor; or, if it never did, where it went on without it."""
    tracer = inquiry.trace(("cursor",))
    for access in tracer.accesses:
        if access.step == tracer.step:
            return Blame(access.stack, "the test for the last block")
    inner = [done.stack[1:] for done in tracer.executed if done.function == "runtime.memFree"]
    return Blame(inner[0], "the last block goes to the free list here") if inner else None


def _locker(tracer: Tracer) -> Stack:
    """Where the call last took the lock."""
    return next((done.stack for done in reversed(tracer.executed) if done.function in _LOCKS), ())


def _kept_lock(inquiry: _Inquiry) -> Blame | None:
    tracer = inquiry.trace()
    if tracer.call.result is None or not (locker := _locker(tracer)) or not tracer.is_whole:
        return None
    last = [done for done in tracer.executed if done.stack[0].function == locker[0].function][-1]
    return Blame(last.stack, "this returns without an unlock", (("memlock was taken", locker),))


_BY_CHECK: dict[str, Callable[[_Inquiry], Blame | None]] = {
    "size-wrap": _wrapped_sum,
    "free-list": _broken_list,
    "lost-memory": _lost_memory,
    "not-zeroed": _dirty_bytes,
    "corruption": _changed_bytes,
    "out-of-bounds": _named_store,
    "last-block-free": _last_block_test,
    "lock-balance": _kept_lock,
}
CHECKS_EXPLAINED = frozenset(_BY_CHECK)


def blame(finding: Finding, guest: Guest, case: Case) -> Blame | None:
    find = _BY_CHECK.get(finding.check)
    return find(_Inquiry(finding, guest, case)) if find else None
