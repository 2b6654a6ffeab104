"""How adapters write a call, and the functions and values that one names in an image.

    [context =] NAME[|NAME...](ARGUMENT, ...)[[WORD]] [== VALUE]

A NAME may be an address, or have C++'s `::`. An ARGUMENT is a role, a number, or `&symbol` for an
address. WORD picks one word of the structure that the call puts in `out`.
"""

import re
from typing import get_args

from msgspec import Struct

from brklab._allocator.call import Function, Role
from brklab._errors import BrklabError
from brklab._image.model import Image, Prototype, Symbol, demangled, source_name
from brklab._text import suggestion
from brklab._trace.forms import OPERATORS
from brklab._trace.script import parse_size
from brklab._words import WORD_MAX

_CALL = re.compile(
    r"(context *= *)?([\w.$:]+(?: *\| *[\w.$:]+)*) *\(([^()]*)\)"
    r"(?: *\[ *([0-9]{1,2}) *\])?(?: *== *(\S+))?;?"
)
_STUB = re.compile(r"([A-Za-z_]\w*|0[xX][0-9a-fA-F]+)(?: *= *(\S+))?", re.ASCII)
_ARGUMENT_LIMIT = 8
# Only Go's arena is given hints, and it needs no adapter.
ROLES: dict[str, Role] = {role: role for role in get_args(Role) if role != "hint"}
_CONSTANTS = {"null": 0, "false": 0, "true": 1}


class Absent(BrklabError):
    """The call is well written, but the image lacks something that it names.

    `symbol` is the name, if no symbol has it.
    """

    def __init__(self, message: str, symbol: str = "") -> None:
        super().__init__(message)
        self.symbol = symbol


class Signature(Struct, frozen=True):
    """A call as an adapter writes it, before its names are looked up."""

    names: tuple[str, ...]
    arguments: tuple[str, ...]
    gives_context: bool
    passes: str | None
    word: int | None = None


def number(text: str) -> int:
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    return parse_size(text, negative=text.startswith("-")) & WORD_MAX


def parse_signature(text: str) -> Signature:
    match = _CALL.fullmatch(" ".join(text.split()))
    if not match:
        raise BrklabError(f"{text[:60]!r} is not a call; write it like my_alloc(context, size)")
    words = tuple(word.strip() for word in match[3].split(",")) if match[3].strip() else ()
    if len(words) > _ARGUMENT_LIMIT:
        raise BrklabError(f"a call has at most {_ARGUMENT_LIMIT} arguments")
    for word in words:
        if word not in ROLES and not re.match(r"[-\d&]", word) and word.lower() not in _CONSTANTS:
            raise BrklabError(
                f"unknown argument {word[:60]!r}{suggestion(word, ROLES)}; an argument is a "
                f"number, &symbol or one of {', '.join(ROLES)}"
            )
    names = tuple(name.strip() for name in match[2].split("|"))
    return Signature(names, words, bool(match[1]), match[5], int(match[4]) if match[4] else None)


def parse_stub(text: str) -> tuple[str, int]:
    """`name`, which returns 0, or `name = VALUE`."""
    match = _STUB.fullmatch(text.strip())
    if not match:
        raise BrklabError(f"{text[:60]!r} is not a stub; write it like my_lock or my_lock = 1")
    return match[1], number(match[2] or "0")


def parse_variable(text: str) -> tuple[str, int | None]:
    """`name`, or `name[SIZE]`."""
    name, _, size = text.partition("[")
    return name.strip(), number(size.rstrip("] ")) if size else None


def is_built(image: Image) -> bool:
    """Whether brklab linked the image, from source and its own runtime."""
    return "brklab_start" in image.symbols


def _mangled(image: Image, name: str) -> list[Symbol]:
    """The C++ symbols of that name, which is several for an overloaded function."""
    last = name.rpartition(":")[2]
    likely = (each for each in image.symbol_table if each.name[:2] == "_Z" and last in each.name)
    return [symbol for symbol in likely if source_name(symbol.name) == name]


def _overload(image: Image, name: str, arguments: int | None) -> Symbol | None:
    def takes_them(symbol: Symbol) -> bool:
        prototype = image.debug.prototype(symbol)
        return prototype is None or arguments in (None, len(prototype.parameters))

    functions = [symbol for symbol in _mangled(image, name) if symbol.kind == "function"]
    fitting = list(filter(takes_them, functions)) if len(functions) > 1 else functions
    if len(fitting) > 1:
        symbols = ", ".join(symbol.name for symbol in fitting)
        raise Absent(f"{name} is overloaded; write one of its symbols: {symbols}")
    return next(iter(fitting or functions), None)


def find_function(
    image: Image, *names: str, static: bool = False, arguments: int | None = None
) -> Symbol:
    """The first of `names` that can be called. With `static`, any function will do.

    The number of `arguments` tells overloads apart.
    """
    # A compiler may pass a static function's arguments as it likes; gcc for ARM does not.
    static = static or (bool(image.target.registers.arguments) and not is_built(image))
    for name in names:
        if name[0].isdigit():
            return _function_at(image, number(name))
        symbol = image.function(name) or _overload(image, name, arguments)
        if symbol and (static or not symbol.local):
            return symbol
    if symbol := image.function(*names):
        raise Absent(f"{symbol.name} is static, so it cannot be called from outside its file")
    raise Absent(f"there is no function {' or '.join(names)}", names[0])


def _function_at(image: Image, address: int) -> Symbol:
    if not any(load.executable and load.address <= address < load.end for load in image.loads):
        raise BrklabError(f"there is no code at {address:#x}")
    # Listings give a Thumb function's address without the bit that a call needs.
    thumb_only = "thumb" in image.target.cpu.mode.lower()
    return Symbol(hex(address), address | thumb_only, 0, "function")


def find_variable(image: Image, name: str) -> Symbol:
    if name[:1].isdigit():
        return Symbol(name, number(name), 0, "object")
    if symbol := image.symbols.get(name):
        return symbol
    # gcc adds a number to the name of a static inside a function, and clang the function's name.
    changed = [each for each in image.symbol_table if name in each.name.split(".")[:2]]
    found = [each for each in changed + _mangled(image, name) if each.kind != "function"]
    if len(found) != 1:
        raise Absent(f"there is no variable {name}", name)
    return found[0]


def _argument(image: Image, word: str) -> Role | int:
    if word in ROLES:
        return ROLES[word]
    return find_variable(image, word[1:].strip()).address if word[0] == "&" else number(word)


def _prototype(image: Image, symbol: Symbol, arguments: int) -> Prototype | None:
    """None also if the adapter has split a 64-bit argument into words by itself."""
    prototype = image.debug.prototype(symbol)
    parameters = prototype.parameters if prototype else ()
    split = arguments > len(parameters) and any(kind.size > 4 for _, kind in parameters)
    return None if split else prototype


def bind(image: Image, signature: Signature) -> Function:
    words, passes = signature.arguments, signature.passes
    symbol = find_function(image, *signature.names, arguments=len(words))
    prototype = _prototype(image, symbol, len(words))
    mask = prototype.result.mask if prototype and prototype.result else WORD_MAX
    if passes and passes.lower() in ("true", "false"):
        mask = 0xFF
    return Function(
        demangled(symbol.name),
        symbol.address,
        tuple(_argument(image, word) for word in words),
        signature.gives_context,
        words,
        mask,
        number(passes) & mask if passes else None,
        form=OPERATORS.get(symbol.name, ""),
        prototype=prototype,
        symbol=symbol.name,
        word=signature.word or 0,
    )
