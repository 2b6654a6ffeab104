"""Virtual time, which passes with instructions and system calls, and jumps when all procs sleep."""

from brklab._words import WORD_MAX

SECOND = 10**9
MILLISECOND = 10**6
INSTRUCTION = 4
"""Nanoseconds. That is about the emulator's own speed, so a program's timeouts keep their sense."""
_EPOCH = 1_767_225_600 * SECOND  # the start of 2026


class Clock:
    """`now` is in nanoseconds since 1970. Go seeds its maps and scheduler from the time."""

    def __init__(self, seed: int) -> None:
        self.start = self.now = _EPOCH + seed % SECOND

    @property
    def seconds(self) -> int:
        return self.now // SECOND & WORD_MAX

    def cycles(self) -> int:
        """A count that never repeats."""
        self.now += 1
        return self.now - _EPOCH
