"""Ctrl-C while a guest runs.

Python would raise KeyboardInterrupt on entering a hook, where ctypes prints it and carries on. So
while a guest runs, the signal only stops it, and the exception is raised once Unicorn has returned.
"""

import signal
import threading
from collections.abc import Callable
from types import FrameType

_running = threading.local()


def on_interrupt(_signal: int, _frame: FrameType | None) -> None:
    current: Interrupts | None = getattr(_running, "current", None)
    if current is None:
        raise KeyboardInterrupt
    current.arrived = True
    current.stop()


class Interrupts:
    """A context to run a guest in.

    A program's own SIGINT handler is left alone, and Python's is put back after each run.
    """

    def __init__(self, stop: Callable[[], None]) -> None:
        self.stop, self.arrived = stop, False

    def __enter__(self) -> None:
        in_main_thread = threading.current_thread() is threading.main_thread()
        usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        self._installed = in_main_thread and usual
        if self._installed:
            signal.signal(signal.SIGINT, on_interrupt)
        _running.current = self

    def __exit__(self, *_error: object) -> None:
        _running.current = None
        if self._installed:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self.arrived:
            self.arrived = False
            raise KeyboardInterrupt
