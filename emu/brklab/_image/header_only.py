"""Allocators that are a single header, whose code a C file of the user's would have to ask for."""

import re
from collections.abc import Sequence
from pathlib import Path

from brklab._image.compiler import compile_all
from brklab._image.objects import names_in
from brklab._image.sources import is_cxx

_IMPLEMENTATION = re.compile(
    rb"^[ \t]*#[ \t]*if(?:def|\s+defined)[ \t(]+(\w+_IMPL(?:EMENTATION)?)\b", re.M
)


def as_unit(header: Path, flags: Sequence[str], folder: Path) -> tuple[Path, list[str]]:
    """A file to compile in the header's place, with its flags.

    If all of a C header's functions are static, each is made callable.
    """
    text = header.read_bytes()
    macros = [f"-D{name.decode()}" for name in dict.fromkeys(_IMPLEMENTATION.findall(text))]
    if is_cxx(header):
        return header, [*macros, *flags]
    flags = [*macros, "-fgnu89-inline", *flags]
    folder.mkdir()
    names = names_in(compile_all([header], [*flags, "-O0", "-femit-all-decls"], folder)[0])
    words = {word.decode() for word in re.findall(rb"\w+", text)}
    if names.functions or not (statics := sorted(names.statics & words)):
        return header, flags
    unit = folder / "exports.c"
    # A function whose address is taken keeps the usual way of being called.
    lines = [
        f"__attribute__((used)) static void *const brklab_exports[] = {{{', '.join(statics)}}};"
    ]
    unit.write_text("\n".join([*lines, *(f'__asm__(".globl {name}");' for name in statics), ""]))
    return unit, [*flags, "-include", str(header), f"-fdebug-prefix-map={folder}=."]
