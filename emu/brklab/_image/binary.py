"""Telling executable formats apart."""

from brklab._errors import BrklabError
from brklab._image.model import ELF_MAGIC, Image
from brklab._image.target import Target


def read_binary(name: str, content: bytes, target: Target | None = None) -> Image | None:
    """The image, or None if this is no executable. `target` is the user's choice, if any."""
    if content.startswith(ELF_MAGIC):
        from brklab._image.elf import read_elf

        return read_elf(name, content, target)
    from brklab._image.aout import is_aout, read_aout

    if not is_aout(content):
        return None
    image = read_aout(name, content)
    if target not in (None, image.target):
        raise BrklabError(f"{name} is a program for {image.target.name} only")
    return image
