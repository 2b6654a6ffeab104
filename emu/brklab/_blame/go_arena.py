"""The line to blame in Go's arena, whose list and variables say more than a C allocator's do."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from brklab._allocator.go import LOCK, UNLOCK
from brklab._blame.excerpt import source_lines
from brklab._blame.instructions import GO_CLEAR, LAST_TEST, WRAPS, Access, Blame, Executed, Tracer
from brklab._checks.findings import Finding, Word
from brklab._checks.heap import HeapState
from brklab._checks.rules.free_list import UNMERGED
from brklab._exact.observer import Attempt, Observer
from brklab._loader.guest import Guest
from brklab._machine.convention import GoConvention
from brklab._process.go_arena import arena_state
from brklab._process.process import Process
from brklab._process.stacks import within_arena
from brklab._trace.case import Case
from brklab._trace.events import Stack
from brklab._words import PAGE, page_down, page_up

_HEADER = 8
_LIST_LIMIT = 200
_UNREACHABLE = "after this store, nothing leads to those bytes"
_LOCKS = ("runtime.lock", "runtime.lockWithRank", LOCK)
_UNLOCKS = ("runtime.unlock", "runtime.unlockWithRank", UNLOCK)


class _InnerFree(NamedTuple):
    """A call of memFree. It is `twice` if some of its range was on the list already."""

    start: int
    end: int
    stack: Stack
    twice: bool


class _InnerFrees(Observer):
    """The calls of memFree within call `step`, and the arena as that call found it."""

    def __init__(self, step: int) -> None:
        self._step = step
        self.made: list[_InnerFree] = []

    def begin(self, process: Process, heap: HeapState) -> None:
        self._process, self._heap = process, heap

    @property
    def cursor(self) -> int:
        return self._heap.cursor

    def before_call(self, attempt: Attempt) -> None:
        if attempt.call.step != self._step:
            return
        process = self._process
        self.before, self.cursor_before = self._heap.free_list, self.cursor
        if free := process.image.function("runtime.memFree"):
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
    missed = _missed_merge(inquiry, frees) if finding.message.endswith(UNMERGED) else None
    return missed or Blame(stores[-1].stack, "this store")


def _missed_merge(inquiry: _Inquiry, frees: _InnerFrees) -> Blame | None:
    """The link may pass through the freed block's header on its way."""
    evidence = inquiry.finding._evidence
    for store in _stores(inquiry.trace({*evidence.words, *(free.start for free in frees.made)})):
        test = _test_before_else(store.stack, inquiry.guest)
        if test and store.value == evidence.address:
            return Blame(
                test, "this test missed the merge", (("the two were linked", store.stack),)
            )
    return None


def _lost_memory(inquiry: _Inquiry) -> Blame | None:
    evidence, frees = inquiry.finding._evidence, _InnerFrees(inquiry.step)
    start = evidence.address or 0
    lost = range(start, start + evidence.extent)
    tracer = inquiry.trace({*evidence.words, "cursor", "free_list"}, frees)
    if cause := _unlinking(inquiry, lost, frees) or _lost_gap(lost, tracer, frees):
        return cause
    words = set(map(inquiry.address_of, evidence.words))
    stores = _stores(tracer)
    if concerned := [store for store in stores if store.address in words] or stores:
        return Blame(concerned[-1].stack, _UNREACHABLE)
    # A free that stored nothing gave up somewhere.
    tests = [done for done in tracer.executed if done.compares]
    return Blame(tests[-1].stack, LAST_TEST) if tests else None


def _leads_to(block: int, word: int, links: dict[int, int]) -> bool:
    """The walk is bounded, since the links may form a loop."""
    return any((word := links.get(word, 0)) == block for _ in links)


def _unlinking(inquiry: _Inquiry, lost: range, frees: _InnerFrees) -> Blame | None:
    """If a whole free block was lost: the last store that cut it off from the list's head."""
    starts = [block.start for block in frees.before]
    block = next((b.start for b in frees.before if b.start in lost and b.end <= lost.stop), 0)
    if not block or len(starts) > _LIST_LIMIT:
        return None
    head, cut = inquiry.address_of("free_list"), None
    links = dict(zip([head, *starts], [*starts, 0], strict=True))
    for store in _stores(inquiry.trace({*links, *(free.start for free in frees.made)})):
        was_listed = _leads_to(block, head, links)
        links[store.address] = store.value or 0
        if was_listed and not _leads_to(block, head, links):
            cut = Blame(store.stack, _UNREACHABLE)
    return cut


def _lost_gap(lost: range, tracer: Tracer, frees: _InnerFrees) -> Blame | None:
    """An aligned reservation takes more than it gives, and must free the rest."""
    call, locker = tracer.call, _locker(tracer)
    offset = lost.start - (call.result or 0)
    # One that grows the arena ends at the cursor, so it has nothing to spare above its block.
    above = -1 if lost.stop == frees.cursor > frees.cursor_before else call.size + call.alignment
    if call.op != "reserve_aligned" or not locker or not -call.alignment <= offset <= above:
        return None
    if any(free.start <= lost.start < free.end for free in frees.made):
        return None
    for free in frees.made:
        if lost.start == free.end or lost.stop == free.start:
            return Blame(free.stack, "this frees too little of the spare memory")
    own = _in_function_of(locker, tracer)
    freeing = {free.stack[0].line for free in frees.made}
    for done in own:
        if done.compares and len(lost) in done.inputs and done.stack[0].line + 1 not in freeing:
            return Blame(done.stack, "this test left the spare memory unfreed")
    edge = lost.stop if offset < 0 else lost.start
    label = "the spare memory that this marks off is never freed"
    return next((Blame(done.stack, label) for done in own if edge in done.outputs), None)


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
        return Blame(clears[0].stack, f"in step {since}, this cleared too little", step=since)
    stores = _stores(tracer)
    return (
        Blame(stores[0].stack, f"in step {since}, this freed the bytes uncleared", step=since)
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


def _in_function_of(stack: Stack, tracer: Tracer) -> list[Executed]:
    return [done for done in tracer.executed if done.stack[0].function == stack[0].function]


def _unbalanced_lock(inquiry: _Inquiry) -> Blame | None:
    tracer = inquiry.trace()
    if not (locker := _locker(tracer)) or not tracer.is_whole:
        return None
    if tracer.call.result is None:
        uses = [done.stack for done in tracer.executed if done.function in _LOCKS + _UNLOCKS]
        earlier = tuple(("the use of memlock before that", use) for use in uses[-2:-1])
        return Blame(uses[-1], "one too many", earlier)
    last = _in_function_of(locker, tracer)[-1]
    return Blame(last.stack, "this returns without an unlock", (("memlock was taken", locker),))


_BY_CHECK: dict[str, Callable[[_Inquiry], Blame | None]] = {
    "size-wrap": _wrapped_sum,
    "free-list": _broken_list,
    "lost-memory": _lost_memory,
    "not-zeroed": _dirty_bytes,
    "corruption": _changed_bytes,
    "out-of-bounds": _named_store,
    "last-block-free": _last_block_test,
    "lock-balance": _unbalanced_lock,
}
CHECKS_EXPLAINED = frozenset(_BY_CHECK)


def blame(finding: Finding, guest: Guest, case: Case) -> Blame | None:
    find = _BY_CHECK.get(finding.check)
    return find(_Inquiry(finding, guest, case)) if find else None
