"""The allocator's functions that a search does not call, so that no pass hides one."""

import re
from collections.abc import Iterable

from brklab._allocator.call import Function
from brklab._allocator.guess import key_for
from brklab._allocator.inspection import is_stand_in
from brklab._allocator.model import Allocator
from brklab._allocator.signature import is_built
from brklab._image.model import Image, Symbol, demangled, source_name

_STANDARD = re.compile(
    r"(m|c|re|p?v)alloc|reallocarray|reallocf|(posix_)?memalign|aligned_alloc"
    r"|c?free|free(_aligned)?_sized|_Z(n[wa]j(?!Pv$)|d[la]Pv(?!S_$)).*"
)
_CHANGE_BLOCKS = "alloc", "calloc", "realloc", "reallocarray", "memalign", "free", "trim"
_PLAIN_WORDS = re.compile(r"alloc|memalign|free|resize|trim", re.I)
_TELLS_OF_BLOCKS = re.compile(
    r"stat|info|hook|(_|un)lock$|count|num|size$|bytes|space|overhead|print|dump|walk|list"
    r"|(^|_)(get|set|is|can)_",
    re.I,
)


def _looks_like_one(symbol: Symbol, alloc: Function) -> bool:
    """Words such as get and put count only where the allocator's own alloc is named so."""
    name = source_name(symbol.name)
    key, _ = key_for(name) or ("", 0)
    if _PLAIN_WORDS.search(alloc.name) and not _PLAIN_WORDS.search(name):
        return False
    return key in _CHANGE_BLOCKS and name[:1] != "_" and not _TELLS_OF_BLOCKS.search(name)


def uncalled(image: Image, allocator: Allocator, called: Iterable[Function]) -> list[str]:
    """Those with a standard name, or a likely one in the sources or beside a known function."""
    known = [function for _, function in allocator.entry_points]
    done = {function.address for function in called}
    names = [function.name for function in known if function.address not in done]
    if allocator.contract != "heap":
        return list(dict.fromkeys(names))
    others = *allocator.init, *allocator.queries, allocator.sbrk
    seen = {function.address for function in (*known, *others) if function}
    files = {image.entry_site(function.address).file for function in known}
    is_standard = any(_STANDARD.fullmatch(function.symbol) for function in known)
    alloc = allocator.functions["alloc"]
    prefix = re.split(r"(?<=[a-z_])(?=m?alloc)", alloc.name, flags=re.I)[0]
    for symbol in image.symbol_table:
        if symbol.kind != "function" or symbol.local or symbol.address in seen:
            continue
        standard = _STANDARD.fullmatch(symbol.name)
        if not (standard or _looks_like_one(symbol, alloc)) or is_stand_in(image, symbol):
            continue
        file = image.entry_site(symbol.address).file
        beside = is_built(image) or (file in files if file else symbol.name.startswith(prefix))
        if beside or (standard and is_standard):
            seen.add(symbol.address)
            names.append(demangled(symbol.name))
    return list(dict.fromkeys(names))
