"""Writing a run of like rounds of steps as a `repeat`."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import eq

from brklab._trace.steps import Step

_LONGEST_PERIOD, _FEWEST_ROUNDS = 6, 12


def _shapes(steps: Sequence[Step]) -> list[tuple[int, str, int, int, str]]:
    """What each step does, with its block named by how many steps ago it was made."""
    made_at: dict[str, int] = {}
    shapes: list[tuple[int, str, int, int, str]] = []
    for index, step in enumerate(steps):
        age = index - made_at[step.block] if step.block else 0
        shapes.append((age, step.op, step.size, step.extra, step.form))
        made_at[step.name] = index
    return shapes


def rolled(steps: Sequence[Step]) -> Iterator[list[Step]]:
    """With one run of like rounds as a repeat, the longest first. Only its last round has names."""
    shapes, runs = _shapes(steps), []
    for period in range(1, _LONGEST_PERIOD + 1):
        end = period
        for repeats, run in groupby(map(eq, shapes, shapes[period:])):
            length = sum(1 for _ in run)
            end += length
            if repeats and length // period + 1 >= _FEWEST_ROUNDS:
                runs.append((length, -period, end - length - period, end))
    for _, minus_period, first, end in sorted(runs, reverse=True):
        period = -minus_period
        # A round must begin where it uses no block of the round before.
        starts = (
            at
            for at in range(first, first + period)
            if all(shapes[at + offset][0] <= offset for offset in range(period))
        )
        if (start := next(starts, None)) is None:
            continue
        rounds = (end - start) // period
        last = start + (rounds - 1) * period
        # A repeat goes back to the one before it, so `repeat(0)` marks where it starts.
        mark = [Step("repeat")] if start and steps[start - 1].op != "repeat" else []
        again = Step("repeat", rounds - 1)
        yield [*steps[:start], *mark, *steps[last : last + period], again, *steps[last + period :]]
