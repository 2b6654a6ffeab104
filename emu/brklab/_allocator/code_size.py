"""How much code an allocator adds to a program."""

import re
from collections.abc import Callable, Iterable, Iterator

from brklab._allocator.inspection import code_of
from brklab._image.model import Image, Symbol

_BRANCH = re.compile(r"(?:call|j|b)\S* #?(0x[0-9a-f]+)")


def _callees(image: Image, function: Symbol) -> Iterator[Symbol | None]:
    branches = filter(None, map(_BRANCH.fullmatch, code_of(image, function)))
    return (image.function_at(int(branch[1], 16)) for branch in branches)


def code_size(image: Image, addresses: Iterable[int], is_own: Callable[[Symbol], bool]) -> int:
    """The bytes of the functions at these addresses, and of all their own that they call."""
    waiting = [image.function_at(image.target.instruction(address)) for address in addresses]
    reached: set[Symbol] = set()
    while waiting:
        if (function := waiting.pop()) and function not in reached and is_own(function):
            reached.add(function)
            waiting += _callees(image, function)
    return sum(function.size for function in reached)
