"""How adapters write a call, and the functions and values that one names in an image.

    [context =] NAME[|NAME...](ARGUMENT, ...) [== VALUE]

A NAME may be an address. An ARGUMENT is a role, a number, or `&symbol` for an address.
"""

import re
from typing import get_args

from msgspec import Struct

from brklab._allocator.call import Function, Returned, Role
from brklab._errors import BrklabError
from brklab._image.model import Image, Symbol
from brklab._text import suggestion
from brklab._trace.script import parse_size
from brklab._words import WORD_MAX

_CALL = re.compile(r"(context *= *)?([\w.$]+(?: *\| *[\w.$]+)*) *\(([^()]*)\)(?: *== *(\S+))?;?")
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
    return Signature(names, words, bool(match[1]), match[4])


def parse_stub(text: str) -> tuple[str, int]:
    """`name`, which returns 0, or `name = VALUE`."""
    match = _STUB.fullmatch(text.strip())
    if not match:
        raise BrklabError(f"{text[:60]!r} is not a stub; write it like my_lock or my_lock = 1")
    return match[1], number(match[2] or "0")


def is_built(image: Image) -> bool:
    """Whether brklab linked the image, from source and its own runtime."""
    return "brklab_start" in image.symbols


def find_function(image: Image, *names: str, static: bool = False) -> Symbol:
    """The first of `names` that can be called. With `static`, any function will do."""
    # A compiler may pass a static function's arguments as it likes; gcc for ARM does not.
    static = static or (bool(image.target.registers.arguments) and not is_built(image))
    for name in names:
        if name[0].isdigit():
            return _function_at(image, number(name))
        if (symbol := image.function(name)) and (static or not symbol.local):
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
    # gcc numbers the names of statics inside functions, and of all under link-time optimisation.
    numbered = [each for each in image.symbol_table if each.name.startswith(f"{name}.")]
    if len(numbered) != 1:
        raise Absent(f"there is no variable {name}", name)
    return numbered[0]


def _argument(image: Image, word: str) -> Role | int:
    if word in ROLES:
        return ROLES[word]
    return find_variable(image, word[1:].strip()).address if word[0] == "&" else number(word)


def bind(image: Image, signature: Signature) -> Function:
    symbol, passes = find_function(image, *signature.names), signature.passes
    is_bool = passes is not None and passes.lower() in ("true", "false")
    return Function(
        symbol.name,
        symbol.address,
        tuple(_argument(image, word) for word in signature.arguments),
        signature.gives_context,
        signature.arguments,
        Returned(0xFF if is_bool else WORD_MAX),
        number(passes) if passes else None,
    )
