"""Finding the arena of Go's runtime in a program: its variables, and the ways into it.

Which functions survive inlining changes with each release and each patch. So brklab calls the
innermost layer that is there, and a tracer watches every layer.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from brklab._allocator.call import Function, Role
from brklab._allocator.go_variables import find_variables
from brklab._allocator.model import Allocator, GoArena, Lock, LockFunction, LockUse
from brklab._image.go.debug import GoDebug
from brklab._image.model import Image
from brklab._machine.convention import GoClosure, GoConvention
from brklab._trace.ops import Op
from brklab._words import PAGE, WORD_MAX


class _Entry(NamedTuple):
    """A way into the arena. Its block is the first of its `results`, which are words."""

    op: Op
    arguments: tuple[Role | int, ...]
    results: int = 0


_FREE = _Entry("free", ("pointer", "size"))
_RESERVE = _Entry("reserve_at", ("hint", "size"), 1)
# For each operation, the innermost comes first. `scratch` stands for a counter of bytes.
_ENTRIES = {
    "sysAllocOS": _Entry("alloc", ("size",), 1),
    "sysAlloc": _Entry("alloc", ("size", "scratch"), 1),
    "sysFreeOS": _FREE,
    "sysUnreserve": _FREE,
    "sysFree": _Entry("free", ("pointer", "size", "scratch")),
    "sysReserveOS": _RESERVE,
    "sysReserve": _RESERVE,
    "sysReserveAlignedSbrk": _Entry("reserve_aligned", ("size", "alignment"), 2),
}
# Older runtimes align in portable code, above the arena. A tracer sees the calls that this makes.
_PORTABLE_ALIGNED = _Entry("reserve_aligned", (0, "size", "alignment"), 2)
# What is left of a sysFreeOS that was inlined: the part that runs on the system stack.
_FREE_CLOSURE = re.compile(r"\.sysFreeOS\.func\d+$")
_OWN_FUNCTION = re.compile(
    r"runtime\.(?:.*\.)?(mem(?:Alloc|Free)\w*|sbrk|sys(?:Alloc|Free|Reserve)OS|sysReserveAlignedSbrk)"
    r"(?:\.func\d+)?"
)
ARGUMENT_LIMIT = 5
LOCK, UNLOCK = "runtime.lock2", "runtime.unlock2"


def own_functions(image: Image) -> dict[str, list[int]]:
    """The entry points of each function in the arena's source, with those of its closures."""
    found: dict[str, list[int]] = {}
    for symbol in image.symbol_table:
        if symbol.kind == "function" and (match := _OWN_FUNCTION.fullmatch(symbol.name)):
            found.setdefault(match[1], []).append(symbol.address)
    return found


def find_go_arena(image: Image) -> Allocator | None:
    """None if the program has no function table, or no arena, that brklab can read."""
    if not (isinstance(debug := image.debug, GoDebug) and debug.table):
        return None
    own = own_functions(image)
    cursor, *others = find_variables(image, debug, own)
    data = image.loads[-1]
    if not all(data.address <= at <= data.end - 4 for at in (cursor, *filter(None, others))):
        return None
    entries = tuple(_entries(image, debug))
    functions = _callable(image, debug, entries)
    files = frozenset(image.sites(entry)[-1].file for each in own.values() for entry in each)
    high_water, free_list, lock = others
    arena = GoArena(high_water, free_list, lock, entries, files)
    found = Allocator("go", "go", functions, alignment=PAGE, cursor=cursor, go=arena)
    return replace(found, locks=(_lock(image),), thread_safe=True)


def _lock(image: Image) -> Lock:
    uses: dict[str, LockUse] = {LOCK: "lock", UNLOCK: "unlock"}
    symbols = filter(None, map(image.function, uses))
    functions = tuple(LockFunction(each.name, each.address, uses[each.name]) for each in symbols)
    return Lock("mutex", functions, by_pointer=True, checks_itself=True, convention=GoConvention())


def _function(image: Image, debug: GoDebug, name: str, entry: _Entry) -> Function | None:
    if not ((symbol := image.function(name)) and (found := debug.function_at(symbol.address))):
        return None
    mask = WORD_MAX if entry.results else 0
    if _FREE_CLOSURE.search(name):
        return Function(name, found.entry, entry.arguments, mask=mask, convention=GoClosure())
    words = found.arguments // 4 - entry.results
    if not len(entry.arguments) <= words <= ARGUMENT_LIMIT:
        return None
    # Later releases also take a name for the memory, which may be empty.
    arguments = (*entry.arguments, *[0] * (words - len(entry.arguments)))
    return Function(
        name,
        found.entry,
        arguments,
        mask=mask,
        convention=GoConvention(4 * words),
        gives_size=entry.results == 2,
    )


def _entries(image: Image, debug: GoDebug) -> Iterator[tuple[Op, Function]]:
    closures = [name for name in image.symbols if _FREE_CLOSURE.search(name)]
    named = {f"runtime.{name}": entry for name, entry in _ENTRIES.items()}
    for name, entry in (named | dict.fromkeys(closures, _FREE)).items():
        if function := _function(image, debug, name, entry):
            yield entry.op, function


def _callable(
    image: Image, debug: GoDebug, entries: tuple[tuple[Op, Function], ...]
) -> dict[Op, Function]:
    functions: dict[Op, Function] = {}
    for op, function in entries:
        if not isinstance(function.convention, GoClosure):
            functions.setdefault(op, function)
    if hinted := functions.get("reserve_at"):
        functions["reserve"] = replace(hinted, arguments=(0, *hinted.arguments[1:]))
    if aligned := _function(image, debug, "runtime.sysReserveAligned", _PORTABLE_ALIGNED):
        functions.setdefault("reserve_aligned", aligned)
    return functions
