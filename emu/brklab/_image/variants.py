"""The instructions that differ from a given one as a slip in the source would make them differ.

No encoding is written out here. Each byte is changed in a few ways, and the decoder says what that
has made of the instruction.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from brklab._image.disassembly import decoder_for
from brklab._image.model import Image
from brklab._image.operands import Operands

_LONGEST, _LOWEST_ADDRESS = 15, 1 << 16
_MASKS = (*range(1, 16), *range(0x10, 0x100, 0x10), 0x28)
_STEPS = (1, -1, 4, -4, 8, -8)
# Each is a test, that test off by one, and their opposites: on 386 and then on ARM.
_CONDITIONS = (
    ("e", "ne"), ("b", "be", "ae", "a"), ("l", "le", "ge", "g"), ("s", "ns"),
    ("eq", "ne"), ("lo", "ls", "hs", "hi"), ("lt", "le", "ge", "gt"), ("mi", "pl"),
)  # fmt: skip
_OPERATIONS = (("add", "sub"), ("and", "or"), ("and", "orr"), ("inc", "dec"), ("rsb", "add"))
_NUMBER = re.compile(r"(?<![\w*])(- ?|\+ )?(0x[0-9a-f]+|\d+)\b")
_KEEPS_FLOW = re.compile(r"(?!j|call|ret|push|pop|it|cb|b(l|x|lx)?(\.w|[a-z]{2}(\.w)?)?$|ldm|stm)")
_ADDRESS = re.compile(r"\[.*\]")
_STACK_OR_PC = re.compile(r"^(e?sp|pc)\b|\[(e?sp|pc)\b")


class Variant(NamedTuple):
    """`code` takes the place of the instruction. It `changes` a test, a sum, or only a number."""

    code: bytes
    was: str
    now: str
    changes: str


def _swapped(old: str, new: str) -> str:
    old, new = old.removesuffix(".w"), new.removesuffix(".w")
    for group in _CONDITIONS:
        for one in group:
            if old.endswith(one) and any(new == old[: -len(one)] + other for other in group):
                return "test"
    pairs = (pair[::order] for pair in _OPERATIONS for order in (1, -1))
    return "sum" * any(old.startswith(a) and new == b + old[len(a) :] for a, b in pairs)


def _numbers(text: str) -> list[int]:
    values = (int(digits, 0) * (-1 if "-" in sign else 1) for sign, digits in _NUMBER.findall(text))
    return [(value + (1 << 31)) % (1 << 32) - (1 << 31) for value in values]


def _is_nudged(old: str, new: str) -> bool:
    """Whether one number has moved a little, or changed its sign, and nothing else has changed."""
    if len({re.sub("[ ,#]", "", _NUMBER.sub("", text)) for text in (old, new)}) > 1:
        return False
    # An offset of 0 is not written.
    changed = [(a, b) for a, b in zip_longest(_numbers(old), _numbers(new), fillvalue=0) if a != b]
    if len(changed) != 1 or changed[0][0] >= _LOWEST_ADDRESS:
        return False
    [(before, after)] = changed
    return after - before in _STEPS or after == -before


def _edits(code: bytes) -> Iterator[bytes]:
    for at, byte in enumerate(code):
        values = {byte ^ mask for mask in _MASKS} | {byte + step & 0xFF for step in _STEPS}
        for value in sorted((values | {-byte & 0xFF}) - {byte}):
            yield code[:at] + bytes([value]) + code[at + 1 :]


@lru_cache(1 << 12)
def variants(image: Image, pc: int, *, thumb: bool) -> tuple[Variant, ...]:
    decoder = decoder_for(image, thumb=thumb)
    if not (first := next(decoder.disasm_lite(image.read(pc, _LONGEST), pc, 1), None)):
        return ()
    _, size, mnemonic, operands = first
    was, found = f"{mnemonic} {operands}".strip(), dict[str, Variant]()
    computes = _KEEPS_FLOW.match(mnemonic) and not _STACK_OR_PC.search(operands)
    # To move an access, or what a test compares with, hides far more faults than it mends.
    has_number = computes and not Operands(mnemonic).compares
    place = _ADDRESS.findall(operands)
    for code in _edits(image.read(pc, size)):
        for _, length, other, others in decoder.disasm_lite(code, pc, 1):
            if length != size or (other, others) == (mnemonic, operands):
                continue
            changes = _swapped(mnemonic, other) if others == operands else ""
            stays = mnemonic == "lea" or _ADDRESS.findall(others) == place
            if other == mnemonic and has_number and stays and _is_nudged(operands, others):
                changes = "number"
            if changes == "test" or (changes and computes):
                now = f"{other} {others}".strip()
                found.setdefault(now, Variant(code, was, now, changes))
    if computes and mnemonic.startswith(("neg", "not", "add", "sub", "inc", "dec", "shl", "lsl")):
        nothing = bytes.fromhex(image.target.code.thumb_nop if thumb else image.target.code.nop)
        found["nop"] = Variant(nothing * (size // len(nothing)), was, "nop", "sum")
    return tuple(found.values())
