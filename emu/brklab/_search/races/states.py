"""The states of a heap in which to look for races, and the calls to make in each."""

import random
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from brklab._process.trial import Trial
from brklab._search.generate.legal import Legaliser
from brklab._search.plan import SearchPlan
from brklab._search.races.screen import Calls
from brklab._search.shrink import tidy
from brklab._trace.case import Case, Conditions
from brklab._trace.forms import is_new
from brklab._trace.ops import ALLOCATING, CALLS
from brklab._trace.steps import ANYWHERE, Step, live_after
from brklab._words import KIB, PAGE

# How many blocks are made, and which of them are then freed.
_SHAPES = ((0, ()), (1, (0,)), (2, ()), (3, (0, 1)), (5, (1, 3)))
_SIZES = (1, 8, 24, 24, 40, 100, 300, 1000, 3000)
_BLOCKS_TAKEN, _LARGEST_FOLLOWED, _LONGEST_START = 3, 16 * KIB, 24


class State(Struct, frozen=True):
    """`start` leads to it. Each of `firsts` is to be interrupted; new blocks have `size` bytes."""

    start: Case
    size: int
    firsts: Calls


class States:
    """For one plan. Every step that it gives is legal there."""

    def __init__(self, plan: SearchPlan) -> None:
        self._plan, self._legaliser = plan, Legaliser(plan.guest.allocator)

    def _usable(self, *steps: Step) -> Calls:
        return tuple(self._legaliser.step(step) for step in steps if self._plan.can_make(step))

    def _other_size(self, size: int) -> int:
        return size + PAGE if self._plan.is_arena else 2 * size + 16

    def _calls(self, start: Sequence[Step], size: int) -> Calls:
        """One of each kind, the commonest first. C++'s operators may have a heap of their own."""
        live, other = list(live_after(start))[-_BLOCKS_TAKEN:], self._other_size(size)
        aligned = (form for form in self._plan.forms_of("memalign") if not is_new(form))
        return self._usable(
            Step("alloc", size),
            *(Step("free", block=name) for name in live),
            Step("alloc", other),
            *(Step("realloc", wanted, block=name) for name in live[:1] for wanted in (other, 1)),
            Step("calloc", size, extra=1),
            *(Step("memalign", size, extra=64, form=form) for form in ("", *aligned)),
            Step("reserve", size),
            Step("reserve_aligned", PAGE, extra=2 * PAGE),
            Step("trim"),
        )

    def _state(self, steps: Sequence[Step], size: int, conditions: Conditions) -> State:
        start = tidy(self._usable(*steps))
        return State(Case(start, conditions), size, self._calls(start, size))

    def _shaped(self, sizes: Sequence[int], freed: Sequence[int], size: int) -> State:
        steps = [Step("alloc", each, f"n{index}") for index, each in enumerate(sizes)]
        steps += [Step("free", block=f"n{index}") for index in freed]
        return self._state(steps, size, self._plan.usual)

    def fixed(self) -> list[State]:
        """A fresh heap, and a few small blocks with and without holes between them."""
        size = PAGE if self._plan.is_arena else 24
        shapes = (shape for shape in _SHAPES if self._plan.has("free") or not shape[1])
        return [self._shaped([size] * made, freed, size) for made, freed in shapes]

    def nearly_full(self) -> Iterator[State]:
        """There is room for one more block, and not for two."""
        conditions = replace(self._plan.usual, limit=min(self._plan.limits))
        trial = Trial(self._plan.guest, conditions)
        size = trial.legal(trial.largest_first_block(conditions.limit) * 3 // 5)
        if served := trial.sizes_that_fill(size, conditions.limit)[:-1].count(size):
            steps = [Step("alloc", size, f"n{index}") for index in range(served - 1)]
            state = self._state(steps, size, conditions)
            yield replace(state, firsts=state.firsts[:2])

    def random(self, chance: random.Random) -> State:
        palette = [n * PAGE for n in (1, 1, 2)] if self._plan.is_arena else chance.sample(_SIZES, 2)
        sizes = chance.choices(palette, k=chance.randint(1, 9))
        freed = chance.sample(range(len(sizes)), chance.randrange(len(sizes) + 1))
        state = self._shaped(sizes, freed, chance.choice(palette))
        # A unit may end before it has come to them all.
        return replace(state, firsts=tuple(chance.sample(state.firsts, len(state.firsts))))

    def at_the_end_of(self, case: Case) -> Iterator[State]:
        """A case of the corpus ends with the call that reached new code."""
        *start, last = case.steps
        sizes = [step.wanted for step in case.steps if step.op in ALLOCATING]
        # Larger blocks take long to clear or copy, unless they are refused.
        slow = any(_LARGEST_FOLLOWED < size <= (case.conditions.limit or 0) for size in sizes)
        is_plain = last.op in CALLS and not any(is_new(step.form) for step in case.steps)
        if is_plain and len(start) <= _LONGEST_START and not slow:
            size = next((size for size in reversed(sizes) if 0 < size <= _LARGEST_FOLLOWED), 1)
            yield State(replace(case, steps=tuple(start)), size, (replace(last, name=""),))

    def calls_in(self, state: State) -> Calls:
        """All that may be made first or second."""
        return tuple(dict.fromkeys((*state.firsts, *self._simple_seconds(state))))

    def _simple_seconds(self, state: State) -> Calls:
        calls = self._calls(state.start.steps, state.size)
        return tuple(step for step in calls if step.op in ("alloc", "free", "realloc", "trim"))

    def seconds(self, state: State, first: Step) -> list[Calls]:
        """Single calls, and then the runs of two and three that put a list back as it was."""
        alone = [s for s in self._simple_seconds(state) if not s.block or s.block != first.block]
        x, y = (replace(alone[0], name=name) for name in ("'x", "'y"))
        frees, free_x = [step for step in alone if step.op == "free"], Step("free", block=x.name)
        runs = [(x, y), (x, free_x), (x, y, free_x), *((free, x) for free in frees[:1])]
        runs += [(x, free, free_x) for free in frees[:1]] + [tuple(frees[:2])] * (len(frees) > 1)
        possible = (run for run in runs if all(map(self._plan.can_make, run)))
        return [*((step,) for step in alone), *possible]

    def case(self, state: State, first: Step, seconds: Calls) -> Case:
        """With calls afterwards that bring out what went wrong, and that leave the heap empty."""
        steps = [*state.start.steps, first, *(replace(s, interrupts=ANYWHERE) for s in seconds)]
        sizes = (state.size,) * 3 + (self._other_size(state.size),)
        steps += self._usable(*(Step("alloc", size) for size in sizes))
        named = tidy(replace(s, name=s.name or f"'{index}") for index, s in enumerate(steps))
        frees = self._usable(*(Step("free", block=name) for name in live_after(named)))
        return replace(state.start, steps=tidy((*named, *frees)))
