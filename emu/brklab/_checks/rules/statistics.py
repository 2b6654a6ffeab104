"""`statistics`: the figures that an allocator gives of its own heap.

Whether they count headers is each allocator's own choice, so no exact value is asked for.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from brklab._allocator.model import Figure
from brklab._checks.heap import CallRecord, HeapState, Violation
from brklab._text import count
from brklab._trace.blocks import may_have_freed
from brklab._trace.forms import is_new

DRIFTING_ROUNDS = 4
_NEGATIVE = 1 << 31
_TELLS = {
    "free_bytes": "are free",
    "used_bytes": "are in use",
    "largest_free": "are in the largest free block",
    "least_free": "were free at the lowest",
}


class Statistics:
    def __init__(self) -> None:
        self._all_its_own = True
        self._counting: set[Figure] = set()
        self._round = self._last_round = 0
        self._at_rest: list[Sequence[int]] = []

    def __call__(self, heap: HeapState, record: CallRecord) -> Iterator[Violation]:
        call = record.call
        # Figures need not count mapped blocks, nor those of a C++ heap or of another user of sbrk.
        foreign = is_new(call.form) or heap.mappings or heap.was_shared
        self._all_its_own &= not (foreign or may_have_freed(call))
        self._round = hash((self._round, call.op == "free", call.wanted, call.result))
        is_empty = record.old and not heap.blocks and self._all_its_own
        if is_empty:
            alike = self._round == self._last_round and call.figures
            self._at_rest = [*(self._at_rest[-DRIFTING_ROUNDS:] if alike else ()), call.figures]
            self._last_round, self._round = self._round, 0
        # A heap that is set up on first use may say anything until then.
        for index, value in enumerate(call.figures if heap.largest_served else ()):
            figure = heap.traits.figures[index]
            why = self._impossible(heap, figure, value, call.figures)
            if not why and is_empty and figure.kind in ("free_bytes", "used_bytes"):
                why = self._drift(index) or _not_back(heap, figure, value)
            if why:
                says = f"{figure.function.name} says that {value:,} bytes {_TELLS[figure.kind]}"
                yield Violation(
                    "statistics",
                    f"{says}, {why}",
                    record.entry,
                    extent=value,
                    query=figure.function,
                )
                return

    def _impossible(
        self, heap: HeapState, figure: Figure, value: int, values: Sequence[int]
    ) -> str:
        traits, held = heap.traits, heap.memory_held()
        live = heap.blocks.bytes * self._all_its_own
        if value:
            self._counting.add(figure)  # one that is always 0 is a stub
        if figure.kind == "used_bytes":
            if value < live and figure in self._counting:
                return f"but live blocks have {live:,}"
            return f"but the heap has only {held:,}" if value > held else ""
        if figure.kind == "free_bytes":
            if value + live <= held:
                return ""
            # What the break has yet to give may count as free.
            resting = traits.habits and traits.habits.resting.get(figure)
            if traits.grows and value < _NEGATIVE and not (resting and resting.above_break):
                return ""
            return f"but the heap has only {held:,}" + f", and {live:,} are live" * bool(live)
        kinds = (each.kind for each in traits.figures)
        free = [each for kind, each in zip(kinds, values, strict=True) if kind == "free_bytes"]
        return f"but only {max(free):,} are free now" if free and value > max(free) else ""

    def _drift(self, index: int) -> str:
        values = [figures[index] for figures in self._at_rest if figures]
        changes = {later - earlier for earlier, later in pairwise(values)}
        if len(values) <= DRIFTING_ROUNDS or len(changes) > 1 or changes == {0}:
            return ""
        return f"and each round of the same calls on the same blocks adds {changes.pop():,}"


def _not_back(heap: HeapState, figure: Figure, value: int) -> str:
    habits = heap.traits.habits
    if not habits or (resting := habits.resting.get(figure)) is None:
        return ""
    due = resting.value + (heap.top - heap.header.start) * resting.above_break
    return "" if value == due else f"but an empty heap has {count(due, 'byte')}"
