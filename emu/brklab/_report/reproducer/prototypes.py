"""Declaring an allocator's functions in C that has none of its headers."""

import re

from brklab._allocator.call import POOLS, Function, Role
from brklab._errors import BrklabError

NUMBERS: tuple[Role, ...] = (
    "size", "count", "alignment", "old_size", "block_size", *(size for _, size, _ in POOLS),
)  # fmt: skip
"""The roles that are not addresses."""
_RESULTS = {"free": "void", "init": "void", "trim": "int", "usable_size": "size_t"}


class NoReproducer(BrklabError):
    """The message says why a plain program cannot show this fault."""


def identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise NoReproducer(f"{name} is not a name that C can use")
    return name


def _is_mangled(function: Function) -> bool:
    return function.symbol not in ("", function.name)


def callee(function: Function) -> str:
    """C has no overloads and no `::`, so a C++ function gets a name of its own."""
    if not _is_mangled(function):
        return identifier(function.name)
    plain = re.sub(r"\W+", "_", function.name.partition("(")[0], flags=re.ASCII)
    return identifier(f"operator_{function.form}" if function.form else f"cxx_{plain}")


def _guessed(role: Role | int, word: str, kind: str) -> str:
    """Every argument is then a word, so the type need only be of the right kind."""
    if kind == "sbrk" and role == "size":
        return "ptrdiff_t"
    is_number = word[0] != "&" if isinstance(role, int) else role in NUMBERS
    return "size_t" if is_number else "void *"


def parameter_types(function: Function, kind: str) -> list[str]:
    """One for each argument that is passed. An sbrk gets the types of the program's own."""
    guessed = [_guessed(role, word, kind) for role, word in function.spelled]
    if function.prototype is None or kind == "sbrk":
        return guessed
    known = [each.spelling for _, each in function.prototype.parameters]
    return known + guessed[len(known) :] * function.prototype.variadic


def _result_type(function: Function, kind: str) -> str:
    if function.prototype and kind != "sbrk":
        return function.prototype.result.spelling if function.prototype.result else "void"
    if kind == "self_check" or function.passes is not None or "out" in function.arguments:
        return "_Bool" if function.mask == 0xFF else "int"
    return _RESULTS.get(kind, "void *")


def _declarator(kind: str, name: str) -> str:
    return f"{kind}{'' if kind.endswith('*') else ' '}{name}"


def prototype(function: Function, kind: str) -> str:
    """The true one, where debug information has it. `kind` is what the function is used for."""
    types, result = parameter_types(function, kind), _result_type(function, kind)
    names = [
        f"argument{index}"
        if isinstance(role, int) or role in function.arguments[: index - 1]
        else role
        for index, role in enumerate(function.arguments, 1)
    ]
    parameters = list(map(_declarator, types, names))
    if function.prototype and function.prototype.variadic:
        parameters[len(function.prototype.parameters) :] = ["..."]
    tags = dict.fromkeys(re.findall(r"struct \w+", " ".join([result, *types])))
    label = f' __asm__("{identifier(function.symbol)}")' if _is_mangled(function) else ""
    declared = _declarator(result, f"{callee(function)}({', '.join(parameters) or 'void'})")
    return "".join(f"{tag};\n" for tag in tags) + declared + label
