"""What there is to prove: the heaps to start from, and the calls to make on each."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from brklab._process.trial import Trial
from brklab._search.generate.legal import Legaliser
from brklab._search.generate.sweep import small_size
from brklab._search.plan import SearchPlan
from brklab._trace.case import Case, Conditions
from brklab._trace.forms import ENDINGS, FORMS, operation_of, release_of
from brklab._trace.ops import ALLOCATING, OPERATIONS, Op
from brklab._trace.steps import Step
from brklab._words import PAGE

_HEAP_SIZES = dict(zip("abcdefgh", (24, 100, 1, 600, 40, 256, 24, 56), strict=True))
_ARENA_SIZES = dict.fromkeys("cfg", PAGE) | dict.fromkeys("bh", 2 * PAGE)
_ARENA_SIZES |= {"a": 1, "d": 5 * PAGE, "e": PAGE + 1}
_SPARE_BLOCKS = 4
_ONE_BLOCK = "one block"
"""The simplest heap for a call that takes a block. To any other, it is like the busy one."""


class Heap(Struct, frozen=True):
    """`start` leads to it. Each of the `blocks` is passed in turn to the calls that take one."""

    name: str
    start: Case
    blocks: tuple[str, ...] = ()


class Goal(Struct, frozen=True):
    """One `call` of a `function`, whose numbers are left open, and the step that is `next`."""

    function: str
    heap: str
    start: Case
    call: Step
    next: Step | None = None

    @property
    def only_searches(self) -> bool:
        """A second allocation may find a fault, but is no part of the proof."""
        return self.next is not None and self.next.op != "sbrk"

    @property
    def is_early(self) -> bool:
        """Whether its heap is one of the simplest that it can be called on."""
        return not self.only_searches and len(self.start.steps) <= bool(self.call.block)


class _Heaps:
    def __init__(self, plan: SearchPlan) -> None:
        self._plan, self._legal = plan, Legaliser(plan.guest.allocator).step
        self._sizes = _ARENA_SIZES if plan.is_arena else _HEAP_SIZES
        self._tight = replace(
            plan.usual, limit=min(plan.limits), offset=plan.offsets[-1], regions=plan.regions[-1]
        )

    def _heap(self, name: str, made: str, freed: str, taken: str, conditions: Conditions) -> Heap:
        """Blocks go by one letter each."""
        steps = [self._legal(Step("alloc", self._sizes[each], each)) for each in made]
        steps += [Step("free", block=each) for each in freed]
        return Heap(name, Case(tuple(steps), conditions), tuple(taken))

    def of_blocks(self) -> Iterator[Heap]:
        plan, usual = self._plan, self._plan.usual
        yield Heap("fresh", Case((), usual))
        yield self._heap(_ONE_BLOCK, "a", "", "a", usual)
        yield self._heap("busy", "abcf", "", "b", replace(usual, offset=plan.offsets[:3][-1]))
        if plan.has("free"):
            shared = replace(usual, segment=plan.segments[-1])
            yield self._heap("emptied", "b", "b", "", shared)
            yield self._heap("fragmented", "abcdefgh", "bdfh", "cg", shared)
        yield from self._nearly_full()

    def _nearly_full(self) -> Iterator[Heap]:
        """A few small blocks would still fit, one of them in a hole."""
        tight, trial = self._tight, Trial(self._plan.guest, self._tight)
        small = self._heap("nearly full", "ag", "a" * self._plan.has("free"), "g", tight)
        spare = 3 * PAGE if self._plan.is_arena else _SPARE_BLOCKS * 64
        large = trial.legal(max(trial.largest_first_block(tight.limit) - spare, 1))
        served = trial.sizes_that_fill(large, tight.limit)[:-1].count(large)
        # A heap of fixed blocks is filled by many calls, and any other by one for each region.
        count = served - 3 if large <= small_size(self._plan) * _SPARE_BLOCKS else served
        filling = (Step("alloc", large, f"n{index}") for index in range(count))
        yield replace(small, start=Case((*filling, *small.start.steps), tight))

    def of_sbrk(self) -> Iterator[Heap]:
        usual = self._plan.usual
        yield Heap("fresh", Case((), usual))
        yield Heap("grown", Case((Step("sbrk", 1001),), usual))
        yield Heap("shrunk", Case((Step("sbrk", 2 * PAGE), Step("sbrk", -PAGE)), usual))


def _first_try(plan: SearchPlan, op: Op, form: str, name: str, block: str = "") -> Step:
    """A legal call with small numbers, which takes the first path."""
    if op not in ALLOCATING:
        return Step(op, block=block, form=form)
    operands = operation_of(op, form).operands
    extra = (PAGE if plan.is_arena else 16) if "alignment" in operands else int("count" in operands)
    step = Step(op, small_size(plan), name, block, extra, form=form)
    return Legaliser(plan.guest.allocator).step(step)


def _calls(plan: SearchPlan, heap: Heap, op: Op, form: str) -> Iterator[tuple[Case, Step]]:
    """A delete needs a block from its own kind of new."""
    if op != "free" or not form:
        for block in heap.blocks if OPERATIONS[op].takes_block else ("",):
            yield heap.start, _first_try(plan, op, form, "x", block)
        return
    for maker in plan.guest.allocator.forms:
        if any(release_of(maker, ending) == form for ending in ENDINGS):
            made = _first_try(plan, FORMS[maker].op, maker, "w")
            start = replace(heap.start, steps=(*heap.start.steps, made))
            yield start, _first_try(plan, op, form, "", made.name)
            return


def goals_of(plan: SearchPlan) -> list[Goal]:
    """Simple heaps come first, so that faults start out nearly shrunk."""
    allocator, heaps = plan.guest.allocator, _Heaps(plan)
    entries = [(op, "", function) for op, function in allocator.functions.items()]
    entries += [(FORMS[form].op, form, function) for form, function in allocator.forms.items()]
    goals = [
        Goal(function.name, heap.name, start, call)
        for heap in (heaps.of_blocks() if plan.has("alloc") else ())
        for op, form, function in entries
        for start, call in _calls(plan, heap, op, form)
        if op != "sbrk" and (call.block or heap.name != _ONE_BLOCK)
    ]
    if sbrk := allocator.functions.get("sbrk"):
        # Only its next answer shows where the break went.
        calls = Step("sbrk", 8), Step("sbrk", 0)
        goals += [Goal(sbrk.name, each.name, each.start, *calls) for each in heaps.of_sbrk()]
    return goals + _second_calls(goals)


def _second_calls(goals: Sequence[Goal]) -> list[Goal]:
    """A block that is too short may lie over free memory, until another is asked for."""
    firsts = {(each.call.op, each.call.form): each for each in reversed(goals)}
    return [
        replace(goal, next=Step("alloc", name="y", form=form))
        for (op, form), goal in sorted(firsts.items())
        if op in ("alloc", "calloc", "memalign", "realloc") and form in ("", "new")
    ]
