"""Looking for one instruction that, changed a little, makes a failing case pass.

Many changes only hide a fault, so one counts only if a longer load then passes too.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from brklab._blame.flow import Node
from brklab._checks.findings import Run
from brklab._errors import BrklabError
from brklab._exact.replay import Replayer
from brklab._exact.runner import Replayed
from brklab._image.variants import Variant, variants
from brklab._loader.guest import Guest
from brklab._process.process import Process
from brklab._trace.case import Case
from brklab._trace.ops import ALLOCATING
from brklab._trace.script import parse_script
from brklab._trace.steps import Step
from brklab._words import PAGE, WORD_MAX

_TRIES, _CHECKED, _ENOUGH = 240, 40, 6
_SBRK_LIMIT = 20_000
"""Tries that loop on sbrk until their budget ends are a hundred times as slow as others."""
_CODE_KEPT = 0.85
"""A change that switches more of the code off has only stopped the heap from doing its job."""
_LARGE = 1 << 20
_LOAD = """
    a = alloc(24); b = alloc(100); c = alloc(24); d = alloc(7); e = alloc(300); f = alloc(24)
    free(b); g = alloc(40); free(d); h = alloc(7); free(a); free(c); free(g); i = alloc(150)
    j = calloc(3, 21); k = realloc(j, 200); l = alloc(33); m = realloc(k, 17); n = realloc(m, 90)
    o = memalign(64, 50); p = alloc(1); q = memalign(32, 1); r = memalign(16, 24); free(e)
    a = memalign(128, 3); b = memalign(128, 3); free(a); free(b)
    s = realloc(h, 120); free(o); t = calloc(1, 260); free(l); u = realloc(p, 9); v = alloc(64)
    free(f); free(q); free(i); w = alloc(500); free(t); free(n); free(s); free(r); free(v)
    free(u); free(w); trim(); x = alloc(1200); y = alloc(16); free(x); free(y); z = alloc(20M)
    free(z)
"""


class Cure(NamedTuple):
    node: Node
    variant: Variant


def _load_for(guest: Guest) -> tuple[Step, ...]:
    """An arena is asked for about as many pages as a heap is for dozens of bytes."""
    allocator, steps = guest.allocator, []
    scale = PAGE // 32 if allocator.is_arena else 1
    for step in parse_script(_LOAD, "the load").steps:
        if step.op not in allocator.functions and step.op in ALLOCATING:
            steps += [Step("free", block=step.block)] * bool(step.block)
            step = Step("alloc", step.wanted, step.name)
        size = step.size * (scale if step.size < _LARGE else 1)
        size = min(size, allocator.max_size or WORD_MAX)
        steps.append(replace(step, size=max(size, allocator.min_size) * bool(size)))
    return tuple(step for step in steps if step.op in allocator.functions)


def _larger(steps: Sequence[Step]) -> tuple[Step, ...]:
    """A little more room can hide the fault of a case whose sizes are the smallest that fail."""
    return tuple(
        replace(step, size=step.size * 3 + 16)
        if step.op in ALLOCATING and step.size < _LARGE
        else step
        for step in steps
    )


class CureSearch:
    """`replayer` shares one `process` among its cases, and counts the checks that must pass."""

    def __init__(
        self, guest: Guest, case: Case, replayer: Replayer, process: Process, *, watch: bool
    ) -> None:
        self._image, self._case, self._watch = guest.image, case, watch
        self._replayer, self._process, self._machine = replayer, process, process.machine
        self._others = [
            replace(case, steps=steps) for steps in (_larger(case.steps), _load_for(guest))
        ]
        self._ran: set[int] = set()
        self._machine.on_new_block(lambda start, end: self._ran.update(range(start, end)))

    def _replay(self, case: Case) -> Replayed | None:
        try:
            return self._replayer.replay(case, watch=self._watch, stacks=False)
        except BrklabError:
            return None

    @contextmanager
    def _changed(self, pc: int, code: bytes) -> Iterator[None]:
        memory, machine = self._machine.memory, self._machine
        original = memory.read(pc, len(code))
        memory.write(pc, code)
        machine.forget_code(pc)
        try:
            yield
        finally:
            memory.write(pc, original)
            machine.forget_code(pc)

    def _served(self, case: Case, least: int) -> Replayed | None:
        """The case's replay, if it breaks no rule and gives at least so many blocks."""
        replayed = self._replay(case)
        sound = replayed and replayed.alive and not (replayed.run.findings or replayed.probe_died)
        return replayed if sound and replayed and replayed.run.succeeded >= least else None

    def _tries(self, suspects: Iterable[Node]) -> Iterator[Cure]:
        """A wrong number is the commonest way to hide a fault, so numbers come last."""
        places = {node.pc: node for node in reversed(list(suspects))}
        cures = [
            Cure(node, variant)
            for node in reversed(places.values())
            for variant in variants(self._image, node.pc, thumb=node.thumb)
        ]
        tries = _TRIES // 4 if self._watch else _TRIES
        return islice(sorted(cures, key=lambda cure: cure.variant.changes == "number"), tries)

    def find(self, suspects: Iterable[Node], shown_at: int, *, same_blocks: bool) -> Cure | None:
        """Of the changes that work, the one that serves the most blocks from the least memory.

        The instruction that the fault was `shown_at`, if there is one, must still run.
        With `same_blocks`, the case's blocks were right, and must stay where they were.
        """
        self._machine.flush_code()
        before = [self._replay(case) for case in (self._case, *self._others)]
        least_code = len(self._ran) * _CODE_KEPT
        if not all(before):
            return None
        own, larger, load = (each.run for each in before if each)
        # The block that broke a rule may have been one to refuse.
        least = own.succeeded - 1, larger.succeeded - 1, max(load.succeeded, 1)
        works: list[tuple[tuple[int, ...], Cure]] = []
        checked = 0
        for cure in self._tries(suspects):
            if self._process.sbrk_calls > _SBRK_LIMIT:
                break
            # Only a fault that the load shows too can tell a right number from a lucky one.
            if cure.variant.changes == "number" and (shown_at or not load.findings):
                break
            with self._changed(cure.node.pc, cure.variant.code):
                again = self._served(self._case, least[0])
                if not again or (same_blocks and again.run.results != own.results):
                    continue
                merit = self._merit(least, load)
                still_runs = not shown_at or shown_at in self._ran
                if merit and still_runs and len(self._ran) >= least_code:
                    works.append((merit, cure))
            checked += 1
            if len(works) == _ENOUGH or checked == _CHECKED:
                break
        return max(works, key=lambda each: each[0])[1] if works else None

    def _merit(self, least: Sequence[int], before: Run) -> tuple[int, ...]:
        if not self._served(self._others[0], least[1]):
            return ()
        self._ran.clear()
        self._machine.flush_code()
        if not (load := self._served(self._others[1], least[2])):
            return ()
        # Where the fault does no harm, to mend it changes nothing.
        if not before.findings and load.run.results != before.results:
            return ()
        own = self._served(self._case, least[0])
        served = load.run.succeeded + (own.run.succeeded if own else 0)
        return served, -load.run.peak_break, len(self._ran)
