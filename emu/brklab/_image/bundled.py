"""The guests that ship with brklab. A name is only a short way to give a file."""

from functools import cache
from importlib.resources import files
from pathlib import Path

_NOT_GUESTS = ("runtime", "driver")


def guest_folder() -> Path:
    return Path(str(files("brklab.guest")))


@cache
def bundled_guests() -> dict[str, Path]:
    """By name. An adapter stands for the C file of the same name."""
    kinds = "*/*.c", "*/*.cpp", "*/*.toml"
    paths = [path for kind in kinds for path in sorted(guest_folder().glob(kind))]
    return {path.stem: path for path in paths if path.parent.name not in _NOT_GUESTS}


def summary(path: Path) -> str:
    """A guest's first line is a comment that says what it is."""
    return path.read_text().partition("\n")[0].strip("/*# ")
