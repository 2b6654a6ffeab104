"""Ctrl-C while a guest runs.

Python would raise KeyboardInterrupt on entering a hook, where ctypes prints it and carries on. So
while a guest runs, the signal only stops it, and the exception is raised once Unicorn has returned.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


class _Running(threading.local):
    current: "Interrupts | None" = None
    is_handled = False


_running = _Running()


def on_interrupt(_signal: int, _frame: FrameType | None) -> None:
    if (current := _running.current) is None:
        raise KeyboardInterrupt
    current.arrived = True
    current.stop()


def _install() -> bool:
    """Says whether it has: a program's own SIGINT handler is left alone."""
    if _running.is_handled or threading.current_thread() is not threading.main_thread():
        return False
    if is_usual := signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, on_interrupt)
    return is_usual


@contextmanager
def many_runs() -> Iterator[None]:
    """The handler is set once for all, since to set it costs more than a short run."""
    installed, _running.is_handled = _install(), True
    try:
        yield
    finally:
        _running.is_handled = False
        if installed:
            signal.signal(signal.SIGINT, signal.default_int_handler)


class Interrupts:
    """A context to run a guest in. Python's SIGINT handler is put back after each run."""

    def __init__(self, stop: Callable[[], None]) -> None:
        self.stop, self.arrived = stop, False

    def __enter__(self) -> None:
        self._installed = not _running.is_handled and _install()
        _running.current = self

    def __exit__(self, *_error: object) -> None:
        _running.current = None
        if self._installed:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self.arrived:
            self.arrived = False
            raise KeyboardInterrupt
