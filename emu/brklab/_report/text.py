"""Small pieces of text that every report shares."""

from contextlib import suppress
from pathlib import Path
from typing import TextIO

from brklab._files import shown_path
from brklab._image.bundled import guest_folder
from brklab._text import printable
from brklab._trace.events import Site


def short_path(file: str) -> str:
    path = Path(file)
    if path.is_relative_to(guest_folder().resolve()):
        return path.name
    return shown_path(file)


def place(site: Site) -> str:
    """`arena.c:41`; without lines `sysFree+0x1c`; without symbols the address."""
    if site.line:
        return f"{short_path(site.file)}:{site.line}"
    return f"{site.function}+{site.offset:#x}" if site.function else hex(site.pc)


def frame(site: Site) -> str:
    return f"{site.function} ({place(site)})" if site.line and site.function else place(site)


def print_line(stream: TextIO, text: str) -> None:
    """A log that can take no more must not end the work that it tells of."""
    with suppress(OSError):
        print(printable(text), file=stream, flush=True)
