"""Where a function's events go: a trace file, a readable log, both or neither."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

from brklab._files import PathLike
from brklab._report.log import TraceLog
from brklab._trace.events import Emit, to_all
from brklab._trace.file import trace_writer


@contextmanager
def recording(
    trace: PathLike | None, log: TextIO | None = None, *, quiet: bool = False
) -> Iterator[Emit | None]:
    with ExitStack() as stack:
        sinks: list[Emit] = [stack.enter_context(trace_writer(trace))] if trace else []
        if log:
            printer = TraceLog(log, findings_only=quiet)
            stack.callback(printer.finish)
            sinks.append(printer.observe)
        yield to_all(*sinks)
