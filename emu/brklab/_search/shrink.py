"""Shrinking a failing case: fewest calls, then plainest calls, then smallest sizes.

Each pass offers candidates that are simpler than the best so far, and passes repeat until none is
taken. Effort is counted in calls made, not in seconds, so the result is the same on any host.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations, islice, product

from msgspec.structs import replace

from brklab._search.repeats import rolled
from brklab._trace.case import Case, Conditions
from brklab._trace.forms import is_new, release_of
from brklab._trace.ops import ALLOCATING, OPERATIONS
from brklab._trace.script import unrolled
from brklab._trace.steps import Step, block_name
from brklab._words import PAGE, WORD_MAX

_EFFORT = 20_000
_PAIRS_LIMIT = 28
_ROLLS_TRIED = 3
_ALIGNMENTS, _FEW_STEPS = (16, 32, 64), 8

Attempt = Callable[[Case], tuple[int | None, int]]
"""Runs a case. Gives how many steps it took to fail, or None; and the effort spent."""


class _Spent(Exception):
    pass


def tidy(steps: Iterable[Step]) -> tuple[Step, ...]:
    """Name blocks in order, and mend the steps whose block is gone."""
    names: dict[str, str] = {}
    makers: dict[str, str] = {}
    result: list[Step] = []
    made = 0
    for step in steps:
        operation = OPERATIONS[step.op]
        block = names.pop(step.block, "") if operation.takes_block else names.get(step.block, "")
        is_gone = step.block and not block
        if step.op in ("free", "split") and is_gone:
            continue
        name, place = "", step.interrupts if result else ""
        if operation.names_block:
            names[step.name] = name = block_name(made)
            made += 1
        if step.op == "realloc" and is_gone:
            step = Step("alloc", min(step.wanted, WORD_MAX))
        form = release_of(makers[block], step.form) if block and step.op == "free" else step.form
        makers[name] = form
        result.append(
            Step(step.op, step.size, name, block, step.extra, form=form, interrupts=place)
        )
    return tuple(result)


def _without(steps: Sequence[Step], dropped: Iterable[int]) -> list[Step]:
    """A dropped realloc hands its old block on to whoever took its new one."""
    gone = set(dropped)
    heirs: dict[str, str] = {}
    kept = []
    for index, step in enumerate(steps):
        block = heirs.get(step.block, step.block)
        if index not in gone:
            kept.append(replace(step, block=block))
        elif step.op == "realloc":
            heirs[step.name] = block
    return kept


def with_repeat(case: Case) -> Case:
    """The case with its longest run of like rounds as a repeat, untried."""
    return replace(case, steps=tidy(next(rolled(case.steps), case.steps)))


def _sized(steps: Sequence[Step]) -> list[int]:
    return [index for index, step in enumerate(steps) if abs(step.size) > 1]


def _weight(case: Case) -> tuple[int, int, int, list[int]]:
    steps = case.steps
    special = sum((step.op not in ("alloc", "free")) + len(step.form) for step in steps)
    numbers = [abs(number) for step in steps for number in (step.size, step.extra)]
    # A zero size is a special case of its own, and so is no simpler than 1.
    return len(steps), special, sum(max(number, 1) for number in numbers), numbers


class Shrinker:
    """It tries only the steps that `allows` accepts."""

    def __init__(
        self,
        case: Case,
        attempt: Attempt,
        usual: Conditions,
        allows: Callable[[Step], bool] = lambda step: step.is_legal,
    ) -> None:
        self.best = replace(case, steps=tidy(case.steps))
        self._attempt, self._usual, self._allows = attempt, usual, allows
        self._tried = {self.best}
        self._effort = _EFFORT

    def shrink(self) -> Case:
        with suppress(_Spent):
            self._roll()
            before = None
            while before != self.best:
                before = self.best
                self._unroll()
                self._delete_runs()
                self._plain_conditions()
                self._take_first(self._plain_calls)
                self._level_sizes()
                self._roll()
                self._take_first(self._aligned)
                # The costly passes wait until the cheap ones have nothing more to give.
                if before == self.best:
                    self._shrink_sizes()
                if before == self.best and len(self.best.steps) <= _PAIRS_LIMIT:
                    self._take_first(self._reshaped)
        return self.best

    def _try(self, case: Case) -> bool:
        if case in self._tried:
            return False
        if self._effort <= 0:
            raise _Spent
        self._tried.add(case)
        length, effort = self._attempt(case)
        self._effort -= effort
        if length is not None:
            self.best = replace(case, steps=case.steps[:length])
        return length is not None

    def _offer(self, steps: Iterable[Step]) -> bool:
        case = replace(self.best, steps=tidy(steps))
        legal = all(map(self._allows, case.steps))
        return legal and _weight(case) < _weight(self.best) and self._try(case)

    def _take_first(self, candidates: Callable[[Sequence[Step]], Iterator[list[Step]]]) -> None:
        while any(map(self._offer, candidates(self.best.steps))):
            pass

    def _roll(self) -> None:
        """Calls that are made many times are clearer as a repeat, and far quicker to shrink."""
        effort = self._effort
        while any(self._offer(steps) for steps in islice(rolled(self.best.steps), _ROLLS_TRIED)):
            self._effort = effort

    def _unroll(self) -> None:
        """A cycle that need only run twice is clearer written out, and may then shrink further."""
        if 0 < max((step.size for step in self.best.steps if step.op == "repeat"), default=0) <= 2:
            steps = tidy(step for _, step in unrolled(self.best.steps))
            self._try(replace(self.best, steps=steps))

    def _delete_runs(self) -> None:
        """A fault that shows only after the last step may not need that step."""
        while len(self.best.steps) > 1 and self._offer(self.best.steps[:-1]):
            pass
        width = max(len(self.best.steps) // 2, 1)
        while width:
            start = len(self.best.steps) - 1 - width
            while start > -width:
                self._offer(_without(self.best.steps, range(max(start, 0), start + width)))
                start = min(start - width, len(self.best.steps) - 1 - width)
            width //= 2

    def _plain_conditions(self) -> None:
        for field in "dirty", "offset", "segment", "regions", "limit":
            conditions = replace(self.best.conditions, **{field: getattr(self._usual, field)})
            self._try(replace(self.best, conditions=conditions))

    @staticmethod
    def _plain_calls(steps: Sequence[Step]) -> Iterator[list[Step]]:
        """A fault that plain alloc shows too is not calloc's, memalign's or realloc's."""
        for index, step in enumerate(steps):
            plainer = [replace(step, form="")] if step.op == "free" else []
            if step.op in ALLOCATING:
                size = min(step.wanted, WORD_MAX)
                sizes = (size, WORD_MAX) if size >> 31 and step.op != "alloc" else (size,)
                plainer += [Step("alloc", each, step.name) for each in sizes]
                plainer += [Step("alloc", size, step.name, form="new")] * is_new(step.form)
            for plain in plainer if step.form or step.op not in ("alloc", "free") else ():
                plain = replace(plain, interrupts=step.interrupts)
                yield [*steps[:index], plain, *steps[index + 1 :]]

    @staticmethod
    def _aligned(steps: Sequence[Step]) -> Iterator[list[Step]]:
        """One memalign leaves a hole, which takes plain calls two blocks and a free."""
        if len(steps) > _FEW_STEPS:
            for alignment in _ALIGNMENTS:
                hole = Step("memalign", 1, "hole", extra=alignment)
                for size in steps[-1].size, alignment, PAGE:
                    yield [*[hole] * (_FEW_STEPS + 1), replace(steps[-1], size=size)]
            return
        for freed in (step.block for step in steps if step.op == "free" and len(steps) > 3):
            for alignment in _ALIGNMENTS:
                yield [
                    replace(step, op="memalign", extra=alignment) if step.name == freed else step
                    for step in steps
                    if step.block != freed
                ]

    @staticmethod
    def _reshaped(steps: Sequence[Step]) -> Iterator[list[Step]]:
        """What no single deletion does: two at once, or one with a size to make up for it."""
        indices = range(len(steps) - 1)
        for pair in combinations(indices, 2):
            yield _without(steps, pair)
        givers = [index for index, step in enumerate(steps) if step.op in ALLOCATING]
        for gone, grown in ((a, b) for a in givers for b in givers if 0 < abs(a - b) <= 6):
            for padding in 0, 4, 8, 16, 4096:
                size = min(steps[gone].size + steps[grown].size + padding, WORD_MAX)
                changed = [*steps[:grown], replace(steps[grown], size=size), *steps[grown + 1 :]]
                yield _without(changed, [gone])
        if len(steps) > 1 and steps[-1].size >> 30:
            yield [replace(steps[-1], size=WORD_MAX)]

    def _resize(self, indices: Sequence[int], field: str, value: int) -> bool:
        return self._offer(
            replace(step, **{field: -value if getattr(step, field) < 0 else value})
            if index in indices
            else step
            for index, step in enumerate(self.best.steps)
        )

    def _level_sizes(self) -> None:
        """Most sizes do not matter: make them alike, all at once or all but the last."""
        for value in 1, 8, 24, 64, 4096:
            for keep in 0, 1, 2:
                steps = self.best.steps
                blocks = [index for index, step in enumerate(steps) if step.op in ALLOCATING]
                self._resize(blocks[: len(blocks) - keep], "size", value)

    def _shrink_sizes(self) -> None:
        # Sizes that must stay equal can only move together.
        for size in sorted({abs(step.size) for step in self.best.steps}, reverse=True):
            equal = [i for i in _sized(self.best.steps) if abs(self.best.steps[i].size) == size]
            if len(equal) > 1:
                _descend(size, partial(self._resize, equal, "size"))
        for index, field in product(range(len(self.best.steps)), ("size", "extra")):
            for step in self.best.steps[index : index + 1]:
                value, operands = abs(getattr(step, field)), step.operation.operands
                offer = partial(self._resize, [index], field)
                if field == "extra" and "hint" in operands:
                    any(map(offer, (0, PAGE)))
                elif field == "extra" or not OPERATIONS[step.op].in_pages:
                    _descend(value, offer, powers_only=field == "extra" and "alignment" in operands)
                else:
                    _descend(value // PAGE, partial(_in_pages, offer))
        self._lower_pairs()

    def _lower_pairs(self) -> None:
        """In an exact fit, the request is a sum: it and one of its parts must fall together."""
        sized = _sized(self.best.steps)
        for pair in combinations(sized, 2) if len(sized) <= 6 else ():
            steps = self.best.steps
            if max(pair) < len(steps) and (cut := (min(steps[i].size for i in pair) - 1) & -8) > 0:
                self._offer(
                    replace(s, size=s.size - cut * (i in pair)) for i, s in enumerate(steps)
                )


def _in_pages(offer: Callable[[int], bool], pages: int) -> bool:
    return offer(pages * PAGE)


def _descend(value: int, offer: Callable[[int], bool], *, powers_only: bool = False) -> None:
    """Find a smaller value that still fails: first among powers of two, then by halving the gap."""
    if value <= 1:
        return
    low = 0
    for bit in range(
        2 * powers_only, (value - 1).bit_length(), 1 if value < 1 << 16 or powers_only else 4
    ):
        if offer(1 << bit):
            value = 1 << bit
            break
        low = 1 << bit
    if (
        powers_only
        or value - low <= 1
        or not any(offer(value - step) for step in (1, 8, 4096) if step < value)
    ):
        return
    while value - low > 1:
        middle = (low + value) // 2
        low, value = (low, middle) if offer(middle) else (middle, value)
