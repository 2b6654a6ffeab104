"""Reading DWARF's entries: their attributes, and the C types that they describe."""

import re
from collections.abc import Iterator
from typing import Any

from elftools.dwarf.die import DIE

from brklab._image.model import CType, Prototype

_DEPTH = 16
_BOOLEAN, _SIGNED_ENCODINGS = 2, (5, 6)
_POINTERS = "DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type"
_STANDARD_NAME = re.compile(r"size_t|ptrdiff_t|u?int(8|16|32|64|ptr)_t")
_C_WORDS = re.compile(r"((un)?signed|char|short|int|long| )+")
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def attribute(die: DIE, name: str) -> Any:
    """An attribute of the entry, or of the declaration that it is an instance of."""
    for _ in range(_DEPTH):
        if name in die.attributes:
            return (
                die.get_DIE_from_attribute(name)
                if name == "DW_AT_type"
                else die.attributes[name].value
            )
        links = [k for k in ("DW_AT_abstract_origin", "DW_AT_specification") if k in die.attributes]
        if not links:
            break
        die = die.get_DIE_from_attribute(links[0])
    return None


def name_of(die: DIE) -> str:
    name: bytes = attribute(die, "DW_AT_name") or b""
    return name.decode(errors="replace")


def _chain(die: DIE | None) -> list[DIE]:
    """A type with its typedefs and qualifiers, down to a pointer or to what has no inner type."""
    chain: list[DIE] = []
    while die is not None and len(chain) < _DEPTH:
        chain.append(die)
        die = None if die.tag in _POINTERS else attribute(die, "DW_AT_type")
    return chain


def arrays_within(die: DIE, depth: int = 3) -> Iterator[DIE]:
    """The entries that declare an array: this one, a typedef of its type, or members of that."""
    chain = [die, *_chain(attribute(die, "DW_AT_type"))]
    declared = [each for each in chain if "DW_AT_decl_line" in each.attributes]
    if any(each.tag == "DW_TAG_array_type" for each in chain):
        yield from (each for each in declared if each is die or each.tag == "DW_TAG_typedef")
    elif depth:
        for member in chain[-1].iter_children():
            yield from arrays_within(member, depth - 1) if member.tag == "DW_TAG_member" else ()


def _first_name(chain: list[DIE]) -> str:
    return next(filter(None, map(name_of, chain)), "")


def _integer(chain: list[DIE]) -> CType:
    size, encoding = (attribute(chain[-1], f"DW_AT_{key}") for key in ("byte_size", "encoding"))
    size, signed = size or 4, encoding in _SIGNED_ENCODINGS
    # The file is untrusted, so only names that C itself has may reach a reproducer.
    names = map(name_of, chain)
    known = (name for name in names if _STANDARD_NAME.fullmatch(name) or _C_WORDS.fullmatch(name))
    plain = "_Bool" if encoding == _BOOLEAN else f"{'' if signed else 'u'}int{8 * size}_t"
    return CType(_first_name(chain), next(known, plain), size, signed)


def _pointee(chain: list[DIE]) -> str:
    """In C. A type that a program would have to define becomes void."""
    const = "const " * any(die.tag == "DW_TAG_const_type" for die in chain)
    tag, name = (chain[-1].tag, name_of(chain[-1])) if chain else ("", "")
    if tag in _POINTERS:
        return f"void *{const}"
    if tag == "DW_TAG_structure_type" and _IDENTIFIER.fullmatch(name):
        return f"{const}struct {name} "
    return f"{const}{_integer(chain).spelling if tag == 'DW_TAG_base_type' else 'void'} "


def _type_of(die: DIE) -> CType | None:
    if not (chain := _chain(attribute(die, "DW_AT_type"))):
        return None
    if chain[-1].tag not in _POINTERS:
        return _integer(chain)
    pointee = _chain(attribute(chain[-1], "DW_AT_type"))
    reach = attribute(pointee[-1], "DW_AT_byte_size") if pointee else 0
    return CType(_first_name(chain + pointee) or "void", f"{_pointee(pointee)}*", reach=reach or 0)


def prototype_of(function: DIE) -> Prototype:
    children = list(function.iter_children())
    parameters = tuple(
        (name_of(child), kind)
        for child in children
        if child.tag == "DW_TAG_formal_parameter" and (kind := _type_of(child))
    )
    variadic = any(child.tag == "DW_TAG_unspecified_parameters" for child in children)
    return Prototype(parameters, _type_of(function), variadic)
