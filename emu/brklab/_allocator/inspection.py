"""What names alone do not settle, read from an image's code and debug information."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from brklab._allocator.call import Function
from brklab._allocator.signature import Signature, bind, is_built
from brklab._image.build import BOARD_SBRK, is_runtime
from brklab._image.model import Image, Symbol
from brklab._trace.forms import FORMS
from brklab._trace.ops import Op

_FRAME_ONLY = re.compile(
    r"(push|pop|nop|ret|leave|endbr32|bx lr|(mov|add|sub|ldr|str)\S*)"
    r"( [^[]*(\[(e?sp|ebp|fp|r7)\b[^]]*\][^[]*)?)?"
)


def code_of(image: Image, function: Symbol) -> Iterator[str]:
    from brklab._image.disassembly import instructions

    start = image.target.instruction(function.address)
    listing = instructions(image, start, function.size, thumb=start != function.address)
    return (text for _, text in listing)


def is_stand_in(image: Image, function: Symbol) -> bool:
    """Whether brklab's own runtime supplied the function."""
    return is_built(image) and is_runtime(image, function)


def operators_in(image: Image) -> dict[str, Function]:
    """The forms of C++'s new and delete that the user's code or its library defines."""
    return {
        name: bind(image, Signature((form.symbol,), form.arguments, False, None))
        for name, form in FORMS.items()
        if (symbol := image.function(form.symbol)) and not is_stand_in(image, symbol)
    }


def macro_value(image: Image, macro: str) -> int | None:
    """Of a macro that is a small power of two. DWARF keeps its name, a space and its value."""
    pattern = rb"%s [( ]*(1|2|4|8|16|32|64)[uUlL) ]*\0" % macro.encode()
    return min(map(int, re.findall(pattern, image.content)), default=None)


def malloc_alignment(image: Image) -> int:
    """What the C library promises of malloc, whoever supplies it. glibc raised it in 2.26."""
    recent_glibc = image.system == "linux" and image.function("_dl_relocate_static_pie")
    return image.target.linux.glibc_alignment if recent_glibc and image.target.linux else 8


def idles(image: Image, stub: Symbol, value: int) -> bool:
    """Whether it may as well run: that costs a hundredth of answering in its place."""
    if is_built(image):
        return is_runtime(image, stub)
    return not value and next(code_of(image, stub), "") in ("bx lr", "ret")


def behind_sbrk_r(image: Image, sbrk: Function) -> Function:
    """newlib's malloc calls _sbrk_r. RTOS ports replace that, and leave a _sbrk that it skips."""
    outer, callee = image.function("_sbrk_r"), hex(image.target.instruction(sbrk.address))
    if not outer or not outer.size or any(text.endswith(callee) for text in code_of(image, outer)):
        return sbrk
    return Function(outer.name, outer.address, ("scratch", "size"))


def drop_unused_hint(functions: dict[Op, Function]) -> None:
    """Arenas written for brklab often leave out the address hint that Go's reserve takes."""
    if reserve := functions.get("reserve"):
        parameters = reserve.prototype.parameters if reserve.prototype else ()
        if parameters and len(parameters) < 3 and not parameters[0][1].is_pointer:
            functions["reserve"] = replace(reserve, arguments=("size", "scratch"))


def takes_board_ram(image: Image, sbrk: Function) -> bool:
    """POSIX's sbrk gives zeros. `_sbrk` and `_sbrk_r` give RAM as a reset left it."""
    if is_built(image):
        return BOARD_SBRK in image.symbols
    return image.system == "bare" and sbrk.name in ("_sbrk", "_sbrk_r")


def is_empty(image: Image, function: Function) -> bool:
    """Whether its code does no more than make and drop a stack frame."""
    symbol = image.function_at(image.target.instruction(function.address))
    return bool(symbol and symbol.size and all(map(_FRAME_ONLY.fullmatch, code_of(image, symbol))))


def _code_at(image: Image, address: int) -> Iterable[str]:
    symbol = image.function_at(image.target.instruction(address))
    return code_of(image, symbol) if symbol else ()


def only_masks(image: Image, address: int) -> bool:
    """Whether a function masks interrupts with the CPU's own instruction, and calls nothing."""
    code = list(_code_at(image, address))
    masks = any(re.match(image.target.masks.instruction, text) for text in code)
    return masks and not any(re.match(r"(call|blx?) ", text) for text in code)


def is_stub(image: Image, function: Function) -> bool:
    """Whether its code makes no test, as in one that only sets errno and returns NULL."""
    from brklab._image.operands import Operands

    mnemonics = (text.partition(" ")[0] for text in _code_at(image, function.address))
    return not any(Operands(mnemonic).compares for mnemonic in mnemonics)


def has_fallback_malloc(image: Image) -> bool:
    """Whether malloc is the runtime's, linked because the sources call one and define none."""
    return "brklab_fallback_malloc" in image.symbols


def has_own_sbrk(image: Image) -> bool:
    """The runtime's sbrk is not the user's to test."""
    found = image.function("_sbrk", "sbrk", "_sbrk_r")
    return bool(found and not found.local and found.address != image.address_of("brklab_sbrk"))
