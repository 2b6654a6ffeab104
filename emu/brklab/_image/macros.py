"""The macros of sources that are built here: reading their values, and overriding one."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import msgspec

from brklab._image.model import Image

_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*", re.ASCII)


def definition(image: Image, macro: str) -> str | None:
    """Its last one. DWARF 4 has a 1, the line's number, the name, a space and the text."""
    pattern = rb"\x01[\x80-\xff]*[\0-\x7f]%s ([ -~]*)\0" % macro.encode()
    found = re.findall(pattern, image.content)
    return found[-1].decode() if found else None


def macros_behind(image: Image, text: str) -> dict[str, str]:
    """Each macro that the text uses, itself or through another, with its definition."""
    found: dict[str, str | None] = {}
    waiting = _IDENTIFIER.findall(text)
    while waiting:
        if (name := waiting.pop(0)) not in found:
            found[name] = definition(image, name)
            waiting += _IDENTIFIER.findall(found[name] or "")
    return {name: text for name, text in found.items() if text}


def redefining(macro: str, value: int, inputs: Iterable[str], scratch: Path) -> list[str]:
    """Flags that set a macro, even where one of the `inputs` defines it without an `#ifndef`.

    The compiler is shown a copy of each such file, under the file's own name and line numbers.
    """
    pattern = re.compile(rb"#[ \t]*define[ \t]+%s\b(?:\\\r?\n|/\*(?s:.)*?\*/|.)*" % macro.encode())

    def changed(match: re.Match[bytes]) -> bytes:
        return f"#define {macro} {value}".encode() + b"\n" * match[0].count(b"\n")

    roots = []
    for index, name in enumerate(dict.fromkeys(map(os.path.normpath, inputs))):
        text, changes = pattern.subn(changed, Path(name).read_bytes())
        if changes:
            (copy := scratch / f"redefined-{index}").write_bytes(text)
            roots.append({"type": "file", "name": name, "external-contents": str(copy)})
    overlay = {"version": 0, "use-external-names": False, "roots": roots}
    (path := scratch / "overlay.json").write_bytes(msgspec.json.encode(overlay))
    return [f"-U{macro}", f"-D{macro}={value}", *("-Xclang", "-ivfsoverlay", "-Xclang", str(path))]
