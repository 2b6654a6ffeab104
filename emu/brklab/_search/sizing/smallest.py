"""Which sizes to try. A larger heap can fail where a smaller one served, so halving is not enough.

The search tries a guess, or doubles the size until it serves, and halves the gap. It then looks at
sizes further down, starts again from any that serves, and ends by looking at some larger ones.
"""

from collections.abc import Callable, Iterator

NEAR = 64
"""The answer is only given once the size so many bytes below it has failed."""


def _spread(low: int, high: int, number: int, step: int) -> Iterator[int]:
    """Up to `number` multiples of `step` between the two, in rising order."""
    sizes = (low + (high - low) * index // (number + 1) for index in range(1, number + 1))
    multiples = dict.fromkeys(size // step * step for size in sizes)
    return (size for size in multiples if low < size < high)


class SizeSearch:
    """Sizes are multiples of `step`, up to `most`. `tried` says of each whether it served."""

    def __init__(self, serves: Callable[[int], bool], step: int, most: int) -> None:
        self._try, self._step, self._most = serves, step, most // step * step
        self.tried: dict[int, bool] = {}

    def _serves(self, size: int) -> bool:
        if size not in self.tried:
            self.tried[size] = self._try(size)
        return self.tried[size]

    @property
    def smallest(self) -> int | None:
        return min((size for size, served in self.tried.items() if served), default=None)

    def run(self, least: int, samples: int, guess: int = 0) -> None:
        """No size below `least` is expected to serve. `samples` more are tried on each side.

        A good `guess` saves most of the halving.
        """
        step = self._step
        if least < guess < self._most - NEAR:
            for near in (guess + NEAR, guess - NEAR):
                self._serves(self._rounded(near))
        if not self.smallest:
            self._double(self._rounded(least))
        if (smallest := self._descend()) is None:
            return
        if any(map(self._serves, _spread(least, smallest, samples, step))):
            smallest = self._descend() or smallest
        for size in _spread(smallest, min(smallest * 5 // 4, self._most), samples, step):
            self._serves(size)

    def _rounded(self, size: int) -> int:
        """Down to a multiple of the step, but to no less than one step."""
        return max(size // self._step, 1) * self._step

    def _double(self, size: int) -> None:
        while not self._serves(min(size, self._most)) and size < self._most:
            size *= 2

    def _descend(self) -> int | None:
        step = self._step
        while high := self.smallest:
            low = max((size for size in self.tried if size < high), default=0)
            if high - low > step:
                self._serves(self._rounded((low + high) // 2))
            elif high <= max(NEAR, step) or not self._serves(self._rounded(high - NEAR)):
                break
        return self.smallest
