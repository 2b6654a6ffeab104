"""The kernel and the four arenas, against models that share no code with them."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brklab._checks.catalog import CHECKS
from brklab._exact.fills import Fills
from brklab._exact.replay import Replayer
from brklab._loader.guest import load_guests
from brklab._loader.spec import GuestSpec
from brklab._trace.case import Case, Conditions
from brklab._trace.steps import Step

PAGE, WORD, LIMIT = 4096, 2**32, 1 << 20


def rounded(n):
    return (n + PAGE - 1) // PAGE * PAGE


class Kernel:
    def __init__(self, layout, shared, limit):
        self.layout, self.shared, self.refuse = layout, shared, False
        self.top = rounded(layout.start)
        self.highest = self.top + limit

    def brk(self, address):
        if address == 0:
            return True
        new = max(rounded(address) % 2**32, self.layout.base)
        if address < self.layout.data_base or new > self.highest:
            return False
        if new < self.top and self.shared:
            return False
        if new > self.top and self.refuse:
            self.refuse = False
            return False
        self.top = new
        return True


class HalfFix:
    def __init__(self, kernel):
        self.kernel, self.cursor = kernel, kernel.layout.start

    def alloc(self, n):
        block = rounded(self.cursor) % WORD
        if not self.kernel.brk((block + n) % WORD):
            return 0
        self.cursor = (block + n) % WORD
        return block

    def free(self, block, n):
        if (block + self.freed_size(n)) % WORD == self.cursor:
            self.cursor = block

    def freed_size(self, n):
        return rounded(n)


class Doubling(HalfFix):
    def freed_size(self, n):
        return n + rounded(n)


class Rounded(HalfFix):
    def __init__(self, kernel):
        self.kernel, self.cursor = kernel, kernel.top

    def alloc(self, n):
        return super().alloc(rounded(n))


class FreeList:
    """A set of free pages, of which the lowest run that is long enough gives up its top."""

    def __init__(self, kernel):
        self.kernel, self.cursor, self.pages = kernel, kernel.top, set()

    def alloc(self, n):
        n = rounded(n)
        if not 0 < n < WORD - self.cursor:
            return 0
        for start in sorted(self.pages):
            end = start
            while end in self.pages:
                end += PAGE
            if end - start >= n:
                self.pages -= set(range(end - n, end, PAGE))
                return end - n
        if self.cursor + n > self.kernel.top and not self.kernel.brk(self.cursor + n):
            return 0
        self.cursor += n
        return self.cursor - n

    def free(self, block, n):
        self.pages |= set(range(block, block + n, PAGE))
        while self.cursor - PAGE in self.pages:
            self.cursor -= PAGE
            self.pages.remove(self.cursor)


MODELS = {
    "arena-doubling": Doubling,
    "arena-half-fix": HalfFix,
    "arena-rounded": Rounded,
    "arena-freelist": FreeList,
}
SIZES = st.sampled_from([0, 1, 4095, 4096, 4096, 4097, 8192]) | st.integers(0, 40_000)
HUGE = st.sampled_from([2**31, WORD - 65536, WORD - 8192, WORD - 4096, WORD - 4095, WORD - 1])
CONDITIONS = {"shared": st.booleans(), "limit": st.sampled_from([0, 5000, 65536, LIMIT, LIMIT])}


def orders(sizes):
    """Pairs of an operation and its size, or the place of its block among the live ones."""
    step = st.tuples(st.sampled_from(["alloc"] * 4 + ["free"] * 3 + ["refuse_brk"]), sizes)
    return st.lists(step, min_size=4, max_size=24)


@cache
def replayer_for(name, target):
    [guest] = load_guests(GuestSpec(name, (target,)))
    return Replayer(guest, frozenset(CHECKS) - {"errno"}, LIMIT)


def begin(guest, target, shared, limit):
    case = Case(conditions=Conditions("shared" if shared else "private", limit))
    session = replayer_for(guest, target).begin(case, [Fills()], watch=False)
    return session, Kernel(session.guest.layout, shared, limit)


@pytest.mark.sampled(2)
@settings(max_examples=40)
@given(order=orders(SIZES) | orders(SIZES | HUGE), **CONDITIONS)
@pytest.mark.parametrize("guest", MODELS)
def test_an_arena_does_what_its_model_does(guest, target, order, shared, limit):
    session, kernel = begin(guest, target, shared, limit)
    model, live, overlapped = MODELS[guest](kernel), [], False
    for number, (op, n) in enumerate(order):
        if op == "refuse_brk":
            kernel.refuse = True
            session.make(Step(op))
        elif op == "alloc":
            block = model.alloc(n)
            assert session.make(Step(op, n, str(number))) == block
            if block:
                overlapped |= any(max(at, block) < min(at + m, block + n) for _, at, m in live)
                live.append((str(number), block, n))
        elif live:
            name, block, size = live.pop(n % len(live))
            model.free(block, size)
            session.make(Step(op, block=name))
        assert (session.process.cursor(), session.process.segment.top) == (model.cursor, kernel.top)
    found = {finding.check for finding in session.judge.summary().findings}
    if guest == "arena-freelist":
        assert not found
    if all(n < LIMIT for _, n in order):
        assert ("overlap" in found) == overlapped


@settings(max_examples=60)
@given(addresses=st.lists(st.integers(0, 0x30000) | HUGE, max_size=12), **CONDITIONS)
def test_the_kernel_does_what_its_model_does(target, addresses, shared, limit):
    session, kernel = begin("arena-freelist", target, shared, limit)
    for address in addresses:
        assert (session.make(Step("brk", address)) != -1) == kernel.brk(address)
        assert session.process.segment.top == kernel.top
