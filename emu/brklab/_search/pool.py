"""Where units run: in this process, in a pool of local ones, or on a Dask cluster."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from brklab._errors import BrklabError
from brklab._search.rig import Harvest, Rig
from brklab._search.units import Unit

JOB_LIMIT = 256
_RIGS_KEPT = 4
_RESTARTS = 8
_local = threading.local()


class Task(NamedTuple):
    """`space` is pickled once for a whole search. `deadline` is by the calendar clock."""

    space: bytes
    unit: Unit
    deadline: float | None


def perform(task: Task) -> Harvest:
    """Run one unit. Each thread keeps the engines of the spaces that it saw last."""
    rigs: dict[bytes, Rig] = vars(_local).setdefault("rigs", {})
    rig = rigs.pop(task.space, None) or Rig(pickle.loads(task.space))
    rigs[task.space] = rig
    if len(rigs) > _RIGS_KEPT:
        del rigs[next(iter(rigs))]
    rig.begin(task.deadline)
    task.unit.run(rig)
    return rig.harvest


class Pending(Protocol):
    def result(self) -> Harvest: ...


class Pool(Protocol):
    @property
    def width(self) -> int:
        """How many units to keep under way."""

    def submit(self, task: Task) -> Pending: ...


class _Deferred(NamedTuple):
    task: Task

    def result(self) -> Harvest:
        return perform(self.task)


class _Inline:
    width = 1

    def submit(self, task: Task) -> Pending:
        return _Deferred(task)


def _serve_parent() -> None:
    """Ctrl-C is the parent's to handle; and a worker must not outlive a parent that is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


class _Local:
    """When a worker dies, the pool starts again and its units run again, to the same harvests."""

    def __init__(self, jobs: int) -> None:
        self._jobs, self.width = jobs, 3 * jobs
        self._others = set(multiprocessing.active_children())
        self._restarts = 0
        self._tickets: list[_Ticket] = []
        self._executor = self._start()

    def _start(self) -> ProcessPoolExecutor:
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        return ProcessPoolExecutor(self._jobs, context, _serve_parent)

    def _send(self, task: Task) -> Future[Harvest]:
        try:
            return self._executor.submit(perform, task)
        except BrokenProcessPool as error:
            broken = Future[Harvest]()
            broken.set_exception(error)
            return broken

    def submit(self, task: Task) -> Pending:
        self._tickets.append(_Ticket(self, task, self._send(task)))
        return self._tickets[-1]

    def collect(self, ticket: "_Ticket") -> Harvest:
        while isinstance(ticket.future.exception(), BrokenProcessPool):
            self._restarts += 1
            if self._restarts > _RESTARTS:
                raise BrklabError("worker processes keep dying; is the host out of memory?")
            self.close()
            self._executor = self._start()
            for waiting in self._tickets:
                waiting.future = self._send(waiting.task)
        self._restarts = 0
        self._tickets.remove(ticket)
        return ticket.future.result()

    def close(self) -> None:
        for worker in set(multiprocessing.active_children()) - self._others:
            worker.kill()
        self._executor.shutdown()


class _Ticket:
    def __init__(self, pool: _Local, task: Task, future: Future[Harvest]) -> None:
        self._pool, self.task, self.future = pool, task, future

    def result(self) -> Harvest:
        return self._pool.collect(self)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def open_pool(jobs: int | None, scheduler: str | None) -> Iterator[Pool]:
    if jobs is not None and not 1 <= jobs <= JOB_LIMIT:
        raise BrklabError(f"--jobs must be between 1 and {JOB_LIMIT}")
    if scheduler:
        from brklab._search.cluster import open_cluster

        with open_cluster(scheduler) as cluster:
            yield cluster
    elif (jobs := jobs or min(_cores(), JOB_LIMIT)) == 1:
        try:
            yield _Inline()
        finally:
            vars(_local).clear()
    else:
        local = _Local(jobs)
        try:
            yield local
        finally:
            local.close()
