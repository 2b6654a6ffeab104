"""`sbrk-contract`: the rule for a guest's own sbrk, judged from its answers alone.

An sbrk may round to its `grain`, so the break is only known to lie between `low` and `high`. It
may also refuse to grow at any time, since nobody else knows where it means to stop.
"""

from brklab._words import WORD_MAX

FAILURE = WORD_MAX


class SbrkRule:
    """`start` is the first break. Without one, the first answer is taken on trust."""

    def __init__(self, start: int | None, grain: int) -> None:
        self.start, self.slack = start, grain - 1
        self.low = start or 0
        self.high = self.low + self.slack
        self._last = ""

    def owes(self, increment: int) -> bool:
        """Whether a shrink gives back only what was given, however it is rounded."""
        margin = self.slack if increment & self.slack else 0
        return self.start is not None and self.low + increment >= self.start + margin

    def judge(self, increment: int, answer: int, memory: range, *, excused: bool = False) -> str:
        """What is wrong with this answer, if anything. The break must stay within `memory`.

        A call is `excused` for failing if the kernel under it refused.
        """
        call = f"sbrk({increment})"
        if answer == 0:
            return f"{call} returned NULL; failure is (void *)-1, and NULL passes for memory"
        if answer == FAILURE:
            self._last = f"{call} failed"
            if increment < 0 and self.owes(increment) and not excused:
                return f"{call} failed, though it gives back only what sbrk gave"
            return ""
        if self.start is None:
            self.start = answer
        elif not self.low <= answer <= self.high:
            return f"{call} returned {answer:#x}, {self._in_place_of(increment, answer)}"
        new = answer + increment
        if new > memory.stop:
            return (
                f"{call} succeeded, and put the break {new - memory.stop:,} bytes past the end of "
                f"its memory ({memory.start:#x}-{memory.stop:#x})"
            )
        if new < memory.start - self.slack:
            return f"{call} succeeded, and put the break below the heap's start ({memory.start:#x})"
        self.low, self.high = new - self.slack * (increment < 0), new + self.slack
        self._last = call
        return ""

    def _in_place_of(self, increment: int, answer: int) -> str:
        expected = f"{self.high - self.slack:#x}"
        if increment and self.low <= answer - increment <= self.high + self.slack:
            return f"which is the new break; it must return the old one, {expected}"
        return f"but the break should be {expected}{self._last and ' after '}{self._last}"
