"""Printing a line while work goes on."""

from contextlib import suppress
from typing import TextIO

from brklab._text import printable


def print_line(stream: TextIO, text: str) -> None:
    """A log that can take no more must not end the work that it tells of."""
    with suppress(OSError):
        print(printable(text), file=stream, flush=True)
