"""Ctrl-C while a guest runs.

Python would raise KeyboardInterrupt on entering a hook, where ctypes prints it and carries on. So
while a guest runs, the signal only stops it, and the exception is raised once Unicorn has returned.
"""

import signal
import threading
from collections.abc import Callable
from types import FrameType

_running = threading.local()


def _on_interrupt(_signal: int, _frame: FrameType | None) -> None:
    current: Interrupts | None = getattr(_running, "current", None)
    if current is None:
        raise KeyboardInterrupt
    current.arrived = True
    current.stop()


class Interrupts:
    """A context to run a guest in. A program's own SIGINT handler is left alone."""

    def __init__(self, stop: Callable[[], None]) -> None:
        self.stop, self.arrived = stop, False
        in_main_thread = threading.current_thread() is threading.main_thread()
        if in_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, _on_interrupt)

    def __enter__(self) -> None:
        _running.current = self

    def __exit__(self, *_error: object) -> None:
        _running.current = None
        if self.arrived:
            self.arrived = False
            raise KeyboardInterrupt
