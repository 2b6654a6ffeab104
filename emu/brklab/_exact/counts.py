"""Noting how many instructions each call takes."""

from msgspec.structs import replace

from brklab._exact.observer import Attempt, Observer
from brklab._machine.counter import InstructionCounter
from brklab._process.process import Process


class CountWatch(Observer):
    """A call gets no count if other calls ran inside it."""

    def __init__(self, process: Process) -> None:
        self._counter = InstructionCounter(process.machine, process.code_spans())

    def before_call(self, attempt: Attempt) -> None:
        self._counter.count.value = 0

    def after_call(self, attempt: Attempt) -> None:
        call = attempt.call
        # An sbrk that lowers the break is asked at once where the break now is.
        if attempt.role != "first" and call.result is not None and call.size >= 0:
            attempt.call = replace(call, instructions=self._counter.count.value)
