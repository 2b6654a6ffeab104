"""Guessing an unknown allocator's calls from its functions' names and prototypes."""

import re
from collections.abc import Sequence
from os.path import commonprefix

from msgspec import Struct

from brklab._image.model import CType, Image, Symbol, source_name
from brklab._trace.forms import FORMS
from brklab._trace.ops import CALLS, OPERATIONS

UNKNOWN, UNKNOWN_POINTER = "?", "?*"
_Parameter = tuple[str, CType]

# A name belongs to the first key that it matches. Within a key, earlier patterns are surer.
_NAMES = {
    "init": (r"init|embed", r"create|setup|open|define"),
    "usable_size": (r"usable|msize|(block|alloc\w*|chunk)_?size|size_?of",),
    "self_check": (r"check|verify|valid|invariant|integrity|errors",),
    "reallocarray": (r"reallocarray",),
    "realloc": (r"realloc", r"resize"),
    "calloc": (r"calloc",),
    "memalign": (r"memalign|align\w*alloc|alloc\w*align",),
    "trim": (r"trim",),
    "free": (r"free$|dealloc", r"free|release|put$|delete"),
    "alloc": (r"malloc$", r"alloc(ate)?$", r"alloc|get$|new$|take$|acquire"),
}
# In the order that C libraries take them.
_ROLES: dict[str, tuple[str, ...]] = {"init": ("pool", "pool_size")}
_ROLES |= {op: OPERATIONS[op].roles for op in CALLS if op in _NAMES}
_ROLES |= {
    "reallocarray": FORMS["reallocarray"].roles,
    "usable_size": ("pointer",),
    "self_check": (),
}
# These are given only to a parameter whose name says so.
_OPTIONAL_ROLES = {
    "init": ("block_size", "alignment", "pool_end"),
    "alloc": ("alignment",),
    "realloc": ("old_size", "alignment"),
    "free": ("alignment", "size"),
}
_POINTER_ROLES = ("pointer", "pool", "pool_end")
_PARAMETER_NAMES = {
    "alignment": r"align",
    "count": r"count|num|nmemb|nelem|items",
    "old_size": r"^old.*(size|sz|len|bytes)",
    "size": r"size|sz|len|byte|amount|^n$",
    "block_size": r"(block|blk|chunk|item|elem|obj)\w*(size|sz|len|bytes)",
    "pool_size": r"size|sz|len|byte|capacity|^n$",
    "pool": r"mem|buf|base|start|addr|begin|main|arena|region",
    "pool_end": r"end|limit|top",
}
_PLAIN_POINTER = re.compile(r"(const )?(void|(unsigned )?char|u?int8_t) \*")


class Guess(Struct, frozen=True):
    """A call. Each argument is a role or unknown, and has its parameter's name beside it.

    `result` is None for a void function, and where there is no debug information.
    """

    name: str
    arguments: tuple[str, ...]
    parameters: tuple[str, ...] = ()
    result: CType | None = None

    @property
    def unknowns(self) -> list[str]:
        pairs = zip(self.arguments, self.parameters, strict=False)
        return [f"{self.name}'s {name}" for argument, name in pairs if UNKNOWN in argument]


class Guesses(Struct, frozen=True):
    """`inits` are the calls that may set the heap up, the likeliest first."""

    functions: dict[str, Guess] = {}
    inits: tuple[Guess, ...] = ()
    context: CType | None = None


def key_for(name: str) -> tuple[str, int] | None:
    """The adapter's key that a function's name suggests, and how doubtful that is."""
    for key, patterns in _NAMES.items():
        for doubt, pattern in enumerate(patterns):
            if re.search(pattern, name.lower()):
                return key, doubt
    return None


def _is_out(kind: CType) -> bool:
    return kind.spelling.endswith("**")


def _is_context(parameter: _Parameter, context: _Parameter | None) -> bool:
    """Whether it is like the parameter that alloc takes beside its size."""
    if context is None or parameter[1].name != context[1].name or _is_out(parameter[1]):
        return False
    return parameter[0] == context[0] or context[1].name not in ("void", "char", "uint8_t")


def _fits(role: str, parameter: _Parameter, *, by_name: bool) -> bool:
    name, kind = parameter
    named = re.search(_PARAMETER_NAMES.get(role, "$^"), name.lower())
    if role not in _POINTER_ROLES:
        return not kind.is_pointer and bool(named or not by_name)
    if role != "pointer" and (kind.spelling == "const char *" or "name" in name.lower()):
        return False
    # A pool's bounds are often passed as integers.
    as_integer = role != "pointer" and "ptr" in kind.name
    plain = kind.is_pointer and (role == "pointer" or _PLAIN_POINTER.fullmatch(kind.spelling))
    return bool((named and (plain or as_integer)) if by_name else plain)


def _arguments(key: str, parameters: Sequence[_Parameter], context: _Parameter | None) -> list[str]:
    """A role for each parameter: by type, by name, then by position among those of its kind."""
    roles = [UNKNOWN] * len(parameters)
    for index, parameter in enumerate(parameters):
        if _is_context(parameter, context) and "context" not in roles:
            roles[index] = "context"
        elif _is_out(parameter[1]) and key not in ("free", "usable_size", "self_check"):
            roles[index] = "out"
    for by_name in True, False:
        for role in _OPTIONAL_ROLES.get(key, ()) * by_name + _ROLES[key]:
            settled = role in roles or (role == "pool_size" and "pool_end" in roles)
            free = (i for i, each in enumerate(parameters) if roles[i] == UNKNOWN and not settled)
            if fitting := [i for i in free if _fits(role, parameters[i], by_name=by_name)]:
                roles[fitting[0]] = role
    return roles


def _guess(image: Image, key: str, symbol: Symbol, context: _Parameter | None) -> Guess:
    name, prototype = source_name(symbol.name), image.debug.prototype(symbol)
    if prototype is None:
        described = image.entry_site(symbol.address).line
        return Guess(name, () if described and key == "init" else _ROLES[key])
    parameters = prototype.parameters
    roles = _arguments(key, parameters, context)
    for index, (parameter, kind) in enumerate(parameters):
        if roles[index] != UNKNOWN or not kind.is_pointer:
            continue
        if kind.spelling.endswith("char *") and "name" in parameter.lower():
            roles[index] = "scratch"
        elif "pool" in roles and _PLAIN_POINTER.fullmatch(kind.spelling):
            roles[index] = "pool2"  # memory for the heap's own records
        else:
            roles[index] = UNKNOWN_POINTER
    names = tuple(each or f"argument {number}" for number, (each, _) in enumerate(parameters, 1))
    return Guess(name, tuple(roles), names, prototype.result)


def _takes_a_pool(guess: Guess) -> bool:
    return "pool" in guess.arguments and bool({"pool_size", "pool_end"} & set(guess.arguments))


def _doubts_about_init(guess: Guess) -> tuple[bool, bool, int]:
    """A large library also creates other things, from objects that only a program could make."""
    creates_other = UNKNOWN_POINTER in guess.arguments and "init" not in guess.name.lower()
    return creates_other, not _takes_a_pool(guess), len(guess.arguments)


def _gives_block(guess: Guess) -> bool:
    if not guess.parameters and guess.result is None:
        return bool(guess.arguments)
    pointer = guess.result and (guess.result.is_pointer or "ptr" in guess.result.name)
    return "out" in guess.arguments or bool(pointer)


def guess_calls(image: Image, functions: Sequence[Symbol]) -> Guesses:
    """A call for each key of [functions] that has one; none if no alloc is seen."""
    ranked: dict[str, list[tuple[int, Symbol]]] = {}
    for symbol in functions:
        if found := key_for(source_name(symbol.name)):
            ranked.setdefault(found[0], []).append((found[1], symbol))
    allocs = sorted(ranked.get("alloc", ()), key=lambda each: (each[0], len(each[1].name)))
    giving = (symbol for _, symbol in allocs if _gives_block(_guess(image, "alloc", symbol, None)))
    if (alloc := next(giving, None)) is None:
        return Guesses()
    prototype = image.debug.prototype(alloc)
    pointers = (each for each in (prototype.parameters if prototype else ()) if each[1].is_pointer)
    context = next((each for each in pointers if not _is_out(each[1])), None)

    def closeness(candidate: tuple[int, Symbol]) -> tuple[int, int, int]:
        doubt, name = candidate[0], candidate[1].name
        shared = len(commonprefix([name, alloc.name]))  # noqa: RUF071 (these are not paths)
        return -shared, doubt, len(name)

    def candidates(key: str) -> list[Guess]:
        return [
            _guess(image, key, s, context) for _, s in sorted(ranked.get(key, ()), key=closeness)
        ]

    calls = {"alloc": _guess(image, "alloc", alloc, context)}
    for key, wanted in _ROLES.items():
        whole = (guess for guess in candidates(key) if set(wanted) <= set(guess.arguments))
        if key in ("usable_size", "self_check"):
            whole = (guess for guess in whole if not guess.unknowns)
        if key not in ("init", "alloc") and (guess := next(whole, None)):
            calls[key] = guess
    inits = [g for g in candidates("init") if _takes_a_pool(g) or "pool" not in g.arguments]
    inits = [guess for guess in inits if context or "out" not in guess.arguments]
    inits.sort(key=_doubts_about_init)
    return Guesses(calls, tuple(inits), context and context[1])
