"""The budget of a proof, which counts work and not time, so that it always gets as far."""

from collections.abc import Callable

from brklab._symbolic.path import Unfinished

OUT_OF_BUDGET = "the budget ran out"


class Effort:
    """What is `left` of a `limit`. The prices make one unit roughly a millisecond.

    No one path or question may take it all, and so hide the others. `is_late` may end it early.
    """

    OF_INSTRUCTION, OF_STORE_SEEN = 0.04, 0.002
    OF_SOLVER, OF_PRODUCT, OF_QUESTION, OF_POLL = 3.0, 15.0, 0.5, 0.01
    SHARE_OF_ONE = 1 / 4

    def __init__(self, limit: float, is_late: Callable[[], bool] = lambda: False) -> None:
        self.limit, self.left, self._is_late, self._floor = limit, limit, is_late, 0.0

    def begin_part(self) -> None:
        """A path or a question starts."""
        self._floor = max(self.left - self.limit * self.SHARE_OF_ONE, 0)
        self.spend(0)

    def give_up(self) -> None:
        self.left = 0

    def must_stop(self, amount: float = OF_POLL) -> bool:
        """The solver asks this after each small amount of work."""
        self.left -= amount
        return self.left <= self._floor or self._is_late()

    def spend(self, amount: float) -> None:
        if self.must_stop(amount):
            raise Unfinished(OUT_OF_BUDGET)
