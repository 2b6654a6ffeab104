"""Pools on this machine: this process alone, or several worker processes."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection, wait
from typing import NamedTuple

from brklab._errors import BrklabError
from brklab._search.executor import UnitResult
from brklab._search.pools.task import Pending, Task, perform

_RESTARTS = 8


class _Deferred(NamedTuple):
    task: Task

    def result(self) -> UnitResult:
        return perform(self.task)


class InlinePool:
    width = 1

    def submit(self, task: Task) -> Pending:
        return _Deferred(task)


def _serve_parent(closing: Connection) -> None:
    """Ctrl-C is the parent's to handle. A worker ends when its pool closes or its parent dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)

    def leave() -> None:
        if parent := multiprocessing.parent_process():
            wait([closing, parent.sentinel])
            os._exit(1)

    threading.Thread(target=leave, daemon=True).start()


class LocalPool:
    """A pool of worker processes. When one dies, the pool starts again and reruns its units."""

    def __init__(self, jobs: int) -> None:
        self._jobs, self.width = jobs, 3 * jobs
        self._restarts = 0
        self._tickets: list[_Ticket] = []
        self._executor = self._start()

    def _start(self) -> ProcessPoolExecutor:
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self._closing, self._close = context.Pipe(duplex=False)
        return ProcessPoolExecutor(self._jobs, context, _serve_parent, (self._closing,))

    def _send(self, task: Task) -> Future[UnitResult]:
        try:
            return self._executor.submit(perform, task)
        except BrokenProcessPool as error:
            broken = Future[UnitResult]()
            broken.set_exception(error)
            return broken

    def submit(self, task: Task) -> Pending:
        self._tickets.append(_Ticket(self, task, self._send(task)))
        return self._tickets[-1]

    def collect(self, ticket: "_Ticket") -> UnitResult:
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
        """No worker reads the message, so all see it, and leave their units unfinished."""
        self._close.send_bytes(b"")
        self._executor.shutdown()


class _Ticket:
    def __init__(self, pool: LocalPool, task: Task, future: Future[UnitResult]) -> None:
        self._pool, self.task, self.future = pool, task, future

    def result(self) -> UnitResult:
        return self._pool.collect(self)
