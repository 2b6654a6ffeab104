"""The budget of a proof, which counts work and not time, so that it always gets as far."""

from collections.abc import Callable

from brklab._symbolic.path import Unfinished

OUT_OF_BUDGET = "the budget ran out"


class Effort:
    """What is `left`. The prices make one unit roughly a millisecond. `is_late` may end it early."""

    OF_INSTRUCTION, OF_SOLVER, OF_PRODUCT, OF_QUESTION, OF_POLL = 0.04, 3.0, 15.0, 0.5, 0.01

    def __init__(self, limit: float, is_late: Callable[[], bool] = lambda: False) -> None:
        self.left, self._is_late = limit, is_late
        self.polls = self.questions = 0

    def spend(self, amount: float) -> None:
        self.left -= amount
        if self.left <= 0 or self._is_late():
            raise Unfinished(OUT_OF_BUDGET)

    def poll(self) -> bool:
        """The solver asks this, after each small amount of work: whether it must stop."""
        self.left -= self.OF_POLL
        self.polls += 1
        return self.left <= 0 or self._is_late()
