"""Linking unused bytes around a heap's arrays.

Without them, a store past an array would pass for one to the variable that lies next to it.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from brklab._image.compiler import compile_all
from brklab._image.flags import target_flags
from brklab._image.model import source_name
from brklab._image.objects import Names
from brklab._image.target import Target

GUARD, GUARD_SIZE = "brklab_guard_", 64
"""The symbol of each guard starts with this."""
_BSS = "*(.bss .bss.* COMMON)"


def with_guards(
    script: str, arrays: Sequence[str], names: Names, target: Target, scratch: Path
) -> tuple[str, list[Path]]:
    """The linker script, and any more objects to link."""
    guarded = [
        name
        for name in sorted({*names.zeroed, *names.common})
        if re.fullmatch(r"[\w.]+", name, re.ASCII)
        and source_name(name).rpartition(".")[2] in arrays
    ]
    placed = "".join(
        f". = ALIGN(16); {GUARD}{index}_below = .; . += {GUARD_SIZE}; *(.bss.{name}) "
        f"{GUARD}{index}_above = .; . += {GUARD_SIZE}; "
        for index, name in enumerate(guarded)
    )
    # A script cannot place one common symbol, but a real definition takes its place.
    definitions = [
        f"_Alignas({alignment}) char {name}[{size}] = {{0}};\n"
        for name, (size, alignment) in names.common.items()
        if name in guarded and name not in names.zeroed
    ]
    objects: list[Path] = []
    if definitions:
        (folder := scratch / "guards").mkdir()
        (source := folder / "arrays.c").write_text("".join(definitions))
        objects, _ = compile_all([source], [*target_flags(target), "-fdata-sections"], folder)
    return script.replace(_BSS, placed + _BSS), objects
