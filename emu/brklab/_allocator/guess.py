"""Guessing an unknown allocator's calls from its functions' names and parameters."""

import re
from collections.abc import Sequence
from os.path import commonprefix

from brklab._image.model import Image, Symbol
from brklab._trace.ops import CALLS, OPERATIONS

Parameter = tuple[str, str]
"""A name and a type, which ends in a star if it is a pointer."""

# A name belongs to the first key that it matches. Within a key, earlier patterns are surer.
_NAMES = {
    "init": (r"init|create|setup|open|define",),
    "usable_size": (r"usable|msize|(block|alloc\w*|chunk)_?size|size_?of",),
    "self_check": (r"check|verify|valid|invariant|integrity|errors",),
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
_ROLES |= {"usable_size": ("pointer",), "self_check": ()}
_POINTER_ROLES = ("pointer", "pool", "pool_end")
_PARAMETER_NAMES = {
    "alignment": r"align",
    "count": r"count|num|nmemb|nelem|items",
    "size": r"^(?!old).*(size|sz|len|bytes|amount)|^n$",
    "pool_size": r"size|sz|len|bytes|capacity|^n$",
    "pool": r"mem|buf|base|start|addr|begin",
    "pool_end": r"end|limit|top",
}
_PLAIN_POINTER = re.compile(r"(void|char|u?int8_t) ?\*$")


def _parameters(image, symbol):
    p = image.debug.prototype(symbol)
    return p and [(n, t.name + " *" * t.is_pointer) for n, t in p.parameters]


def _is_pointer(parameter: Parameter) -> bool:
    return parameter[1].endswith("*")


def _classify(name: str) -> tuple[str, int] | None:
    for key, patterns in _NAMES.items():
        for doubt, pattern in enumerate(patterns):
            if re.search(pattern, name.lower()):
                return key, doubt
    return None


def _context_index(parameters: Sequence[Parameter], context: Parameter | None) -> int | None:
    """Which parameter is the one that alloc takes beside its size."""
    if context is None:
        return None
    plain = _PLAIN_POINTER.search(context[1])
    for index, (name, kind) in enumerate(parameters):
        if kind == context[1] and (name == context[0] or not plain):
            return index
    return None


def _arguments(key: str, parameters: Sequence[Parameter], context: Parameter | None) -> list[str]:
    """A role for each parameter: by name, then by position among those of the right kind."""
    roles = dict.fromkeys(range(len(parameters)), "0")
    if (index := _context_index(parameters, context)) is not None:
        roles[index] = "context"
    optional = {"init": ("pool_end",), "free": ("size",)}.get(key, ())
    for by_name in True, False:
        for role in _ROLES[key] + (optional if by_name else ()):
            for index, parameter in enumerate(parameters):
                named = re.search(_PARAMETER_NAMES.get(role, "$^"), parameter[0].lower())
                # A pool's bounds are often passed as integers.
                fits = _is_pointer(parameter) == (role in _POINTER_ROLES)
                fits |= by_name and role in ("pool", "pool_end") and "ptr" in parameter[1]
                if (
                    roles[index] == "0"
                    and role not in roles.values()
                    and fits
                    and (named or not by_name)
                ):
                    roles[index] = role
    return list(roles.values())


def guess_calls(image: Image, functions: Sequence[Symbol]) -> dict[str, str]:
    """An adapter's call for `init` and for each key of [functions]; nothing if no alloc is seen."""
    ranked: dict[str, list[tuple[int, Symbol]]] = {}
    for symbol in functions:
        if found := _classify(symbol.name):
            ranked.setdefault(found[0], []).append((found[1], symbol))
    if "alloc" not in ranked:
        return {}
    alloc = min(ranked["alloc"], key=lambda each: (each[0], len(each[1].name)))[1]
    context = next(filter(_is_pointer, _parameters(image, alloc) or ()), None)

    def closeness(candidate: tuple[int, Symbol]) -> tuple[int, int, int]:
        doubt, name = candidate[0], candidate[1].name
        shared = len(commonprefix([name, alloc.name]))  # noqa: RUF071 (these are not paths)
        return -shared, doubt, len(name)

    guessed: dict[str, tuple[str, list[str]]] = {}
    for key, wanted in _ROLES.items():
        for _, symbol in sorted(ranked.get(key, ()), key=closeness):
            parameters = _parameters(image, symbol)
            roles = list(wanted) if parameters is None else _arguments(key, parameters, context)
            if set(wanted) <= set(roles):
                guessed[key] = symbol.name, roles
                break
            if key == "init":
                guessed.setdefault(key, (symbol.name, roles))
    # An init call that takes the context fills in a structure that its caller owns.
    returned = "init" in guessed and "context" not in guessed["init"][1]
    calls = {
        key: f"{name}({', '.join(r if returned or r != 'context' else 'scratch' for r in roles)})"
        for key, (name, roles) in guessed.items()
    }
    if returned and context:
        calls["init"] = f"context = {calls['init']}"
    return calls if "alloc" in calls else {}
