"""The trace as people read it: a line for each call, and under it what the call moved."""

from typing import TextIO

from msgspec.structs import replace

from brklab._image.model import without_parameters
from brklab._image.places import place
from brklab._report.text import print_line
from brklab._text import count
from brklab._trace.events import (
    Brk,
    Call,
    Cursor,
    Event,
    Exit,
    Flagged,
    Header,
    Interruption,
    Refusal,
    Split,
    Steal,
)
from brklab._trace.forms import operation_of
from brklab._trace.ops import format_size

LINE_LIMIT = 200
_Line = Brk | Cursor | Call | Interruption | Refusal | Steal | Split


def _asked(call: Call) -> str:
    operation = operation_of(call.op, call.form)
    arguments = operation.written(hex(call.pointer), call.size, call.extra)
    if call.op == "free" and call.size:
        arguments += f", {format_size(call.size)}"
    return f"{without_parameters(call.entry.function)}({arguments})"


def _call(call: Call) -> str:
    text = _asked(call)
    if call.result is None:
        return f"{text} did not return"
    if operation_of(call.op, call.form).gives:
        return f"{text} = {hex(call.result) if call.result else 'NULL'}"
    return text


def _move(event: Brk | Cursor) -> str:
    if isinstance(event, Cursor):
        return f"cursor {event.old:#x} -> {event.new:#x}"
    if event.error:
        return f"brk({event.request:#x}) refused, break stays {event.old:#x}: {event.error}"
    return f"brk({event.request:#x}) break {event.old:#x} -> {event.new:#x}"


class TraceLog:
    """Prints each run's first `LINE_LIMIT` lines and counts the rest, but prints every finding."""

    def __init__(self, stream: TextIO, *, findings_only: bool = False) -> None:
        self._stream, self._findings_only = stream, findings_only
        self._held: list[Brk | Cursor] = []
        self._lines = 0
        self._sized = False

    def observe(self, event: Event) -> None:
        if self._findings_only and type(event) is not Flagged:
            return
        if type(event) is Call and self._lines >= LINE_LIMIT:
            self._lines += 1
        elif isinstance(event, Header):
            self.finish()
            self._sized = event.contract != "heap"
            self._print(
                f"{event.guest} on {event.target}: {event.segment} segment, "
                f"heap from {event.start:#x}"
            )
        elif isinstance(event, _Line):
            self._lines += 1
            if self._lines <= LINE_LIMIT:
                self._show(event)
        elif isinstance(event, Flagged):
            self._row(f"      found {event.check}: {event.message}", event)
        elif isinstance(event, Exit) and event.status:
            self._print(f"      exits({event.status!r})")

    def _show(self, event: _Line) -> None:
        if isinstance(event, Refusal):
            self._print("      refuse_brk()")
        elif isinstance(event, Steal):
            self._print(f"      steal({format_size(event.size)}) = {event.start:#x}")
        elif isinstance(event, Split):
            self._print(f"      split({event.start:#x}, {event.offset})")
        elif isinstance(event, Call | Interruption):
            call = event if isinstance(event, Call) else event.call
            plain = call if self._sized or call.op != "free" else replace(call, size=0)
            text = _call(plain) if call is event else f"{_asked(plain)} is interrupted"
            self._row(f"{call.step:4}  {text}", event)
            while self._held:
                held = self._held.pop(0)
                self._row(f"        {_move(held)}", held)
        elif event.step:
            self._held.append(event)
        else:
            self._row(f"      {_move(event)}", event)

    def _row(self, text: str, event: Brk | Cursor | Call | Interruption | Flagged) -> None:
        self._print(f"{text:62}  {place(event.stack[0])}" if event.stack else text)

    def _print(self, text: str) -> None:
        print_line(self._stream, text)

    def finish(self) -> None:
        if self._lines > LINE_LIMIT:
            more = count(self._lines - LINE_LIMIT + len(self._held), "more line")
            self._print(f"      ... {more}; --trace FILE saves every event")
        self._lines, self._held = 0, []
