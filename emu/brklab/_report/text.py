"""Small pieces of text that every report shares."""

from contextlib import suppress
from typing import TextIO

from brklab._image.places import frame, place, short_path
from brklab._text import printable

__all__ = ["frame", "place", "print_line", "short_path"]


def print_line(stream: TextIO, text: str) -> None:
    """A log that can take no more must not end the work that it tells of."""
    with suppress(OSError):
        print(printable(text), file=stream, flush=True)
