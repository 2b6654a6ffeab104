"""Counts, sizes and names as messages word them."""

from collections.abc import Iterable
from difflib import get_close_matches


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def byte_size(size: int) -> str:
    for unit, shift in ("MiB", 20), ("KiB", 10):
        if size and not size % (1 << shift):
            return f"{size >> shift} {unit}"
    return count(size, "byte")


def suggestion(word: str, known: Iterable[str]) -> str:
    close = get_close_matches(word[:100], list(known), n=1, cutoff=0.7)
    return f" (did you mean {close[0]}?)" if close else ""


def printable(text: str) -> str:
    """Names come from untrusted files, and must not move the cursor or recolour a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.expandtabs().split("\n")))


def as_argument(path: str) -> str:
    """A file's name, written so that a command does not take it for an option."""
    return f"./{path}" if path.startswith("-") and path != "-" else path
