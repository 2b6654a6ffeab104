"""Finding the locks that an image may take: those that are known by name, and the adapter's."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.resources import files

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from brklab._allocator.adapter import Adapter, Several, blaming, listed
from brklab._allocator.inspection import idles, only_masks
from brklab._allocator.model import Lock, LockFunction, LockKind, LockUse
from brklab._allocator.signature import Absent, find_function, is_built, parse_stub
from brklab._errors import BrklabError
from brklab._image.model import Image

_OF_POINTER = re.compile(r" *\( *pointer *\)")


class _Described(Struct, frozen=True, forbid_unknown_fields=True):
    """Each function is written as in an adapter. `busy` and `recursive_by` are as in a `Lock`.

    Where a board's own code supplies a `ported` lock, that may be no more than the CPU's mask.
    """

    lock: Several
    unlock: Several
    try_lock: Several = ()
    kind: LockKind = "recursive"
    busy: int = 0
    recursive_by: str = ""
    ported: bool = False

    def texts(self) -> list[tuple[LockUse, str]]:
        uses: tuple[LockUse, ...] = "lock", "try_lock", "unlock"
        return [(use, text) for use in uses for text in listed(getattr(self, use))]


class Threads(Struct, frozen=True, forbid_unknown_fields=True):
    """The `functions` and `variables` tell which thread runs.

    Once there are two, the `flags` have these values. On the 386, an image with one of the symbols
    in `control_flags` also has 1 in that word of each thread's own record.
    """

    functions: tuple[str, ...]
    variables: tuple[str, ...]
    flags: dict[str, int]
    control_flags: dict[str, int]


class _Known(Struct, frozen=True):
    threads: Threads
    locks: tuple[_Described, ...]


@cache
def known() -> _Known:
    text = files("brklab._allocator").joinpath("locks.toml").read_bytes()
    return msgspec.toml.decode(text, type=_Known)


def _parsed(text: str) -> tuple[str, int]:
    """`name`, or `name(pointer)` if its first argument says which lock; either with `= VALUE`."""
    try:
        return parse_stub(_OF_POINTER.sub("", text))
    except BrklabError:
        example = "my_lock, my_lock(pointer) or my_lock = 1"
        raise BrklabError(f"{text[:60]!r} is not a function; write it like {example}") from None


def _declared(adapter: Adapter) -> _Described:
    return _Described(adapter.lock, adapter.unlock, kind=adapter.lock_kind or "recursive")


def declared_functions(adapter: Adapter, origin: str) -> Iterator[tuple[str, int]]:
    """The name and the result of each of the adapter's own."""
    for use, text in _declared(adapter).texts():
        with blaming(origin, use):
            yield _parsed(text)


def known_functions() -> list[str]:
    return [_parsed(text)[0] for lock in known().locks for _, text in lock.texts()]


def _bound(image: Image, described: _Described, stubs: Mapping[int, int]) -> Lock:
    """A binary's own lock needs its kernel. One that the sources define runs, unless stubbed."""
    functions = []
    for use, text in described.texts():
        name, result = _parsed(text)
        with suppress(Absent):
            symbol = find_function(image, name, static=True)
            function = LockFunction(name, symbol.address, use, stubs.get(symbol.address, result))
            if idles(image, symbol, function.result):
                function = replace(function, code="idle")
            elif symbol.address in stubs or not is_built(image):
                function = replace(function, code="replaced")
            functions.append(function)
    by_pointer = all(_OF_POINTER.search(text) for _, text in described.texts())
    recursive = described.recursive_by in image.symbols
    return Lock(
        "recursive" if recursive else described.kind,
        tuple(functions),
        by_pointer,
        described.busy,
        typed=bool(described.recursive_by),
    )


def declared_lock(image: Image, adapter: Adapter, origin: str) -> Lock:
    """Its functions never run, and the image need not have them."""
    stubs = {}
    for name, result in declared_functions(adapter, origin):
        with suppress(Absent):
            stubs[find_function(image, name, static=True).address] = result
    return _bound(image, _declared(adapter), stubs)


def known_locks(image: Image, stubs: Mapping[int, int]) -> Iterator[tuple[Lock, bool]]:
    """Each that the image has, and whether it is only the CPU's mask, which needs no model."""
    for described in known().locks:
        if (lock := _bound(image, described, stubs)).functions:
            masks = (only_masks(image, function.address) for function in lock.functions)
            yield lock, described.ported and any(masks)
