"""Places in guest code, as messages write them."""

from pathlib import Path

from brklab._files import shown_path
from brklab._image.bundled import guest_folder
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
