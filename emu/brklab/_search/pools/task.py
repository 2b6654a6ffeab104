"""What every pool does: it takes a task, and later gives the result."""

import pickle
import threading
import time
from typing import NamedTuple, Protocol

from brklab._search.executor import Executor, UnitResult
from brklab._search.units import Unit

_EXECUTORS_KEPT = 4
_local = threading.local()


class Deadline(NamedTuple):
    """When a search ends, by the calendar clock, and how many targets share the time."""

    end: float
    targets: int

    def for_unit(self) -> float:
        """A unit that starts now leaves the other targets their share, however slow it is."""
        now = time.time()
        return now + (self.end - now) / self.targets


class Task(NamedTuple):
    """One unit to run. `plan` is pickled once for a search."""

    plan: bytes
    unit: Unit
    deadline: Deadline | None


def perform(task: Task) -> UnitResult:
    """Run one unit. Each thread keeps the engines of the plans that it saw last."""
    executors: dict[bytes, Executor] = vars(_local).setdefault("executors", {})
    executor = executors.pop(task.plan, None) or Executor(pickle.loads(task.plan))
    executors[task.plan] = executor
    if len(executors) > _EXECUTORS_KEPT:
        del executors[next(iter(executors))]
    executor.begin(task.deadline.for_unit() if task.deadline else None)
    task.unit.run(executor)
    return executor.result


def drop_executors() -> None:
    vars(_local).clear()


class Pending(Protocol):
    def result(self) -> UnitResult: ...


class Pool(Protocol):
    @property
    def width(self) -> int:
        """How many units to keep under way."""

    def submit(self, task: Task) -> Pending: ...
