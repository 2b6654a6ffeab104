"""A server for gdb's remote protocol, over one process."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from brklab._debugger.connection import listen
from brklab._debugger.debugger import Debugger, Killed
from brklab._process.process import Process

__all__ = ["Debugger", "Killed", "check_port", "debugging"]


def check_port(port: int) -> None:
    """Refuse a port that cannot be had, before any work is done."""
    listen(port).close()


@contextmanager
def debugging(process: Process, port: int) -> Iterator[Debugger]:
    """Around all of a process's runs. Its first instruction waits for gdb to connect.

    Port 0 is any free one.
    """
    with listen(port) as listener, closing(Debugger(process, listener)) as debugger:
        yield debugger
