"""`init`."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Unpack

from msgspec.structs import asdict, replace

from brklab._allocator.adapter import listed, presets
from brklab._allocator.guess import guess_calls
from brklab._allocator.inspection import has_fallback_malloc
from brklab._allocator.resolve import find_allocator
from brklab._allocator.signature import is_built
from brklab._api.options import Options, request_for
from brklab._api.outputs import guarding
from brklab._errors import BrklabError
from brklab._files import PathLike, is_stream, write_bytes
from brklab._image.build import MissingSymbols, is_runtime
from brklab._image.model import Image
from brklab._loader.guest import load_images
from brklab._loader.spec import GuestSpec, is_source, locate, read_adapter
from brklab._text import printable

_UNKNOWN = {"alloc": "my_alloc(size)", "free": "my_free(pointer)"}


def init(guest: PathLike, output: PathLike | None = None, **options: Unpack[Options]) -> str:
    """Draft an adapter for C source or a binary, from its symbols and debug information.

    Returns the TOML, and also writes it to `output`, which must not hold anything yet.
    """
    with guarding(output):
        given = request_for(guest, options).spec
        if read_adapter(given):
            raise BrklabError(f"{guest} is an adapter already; give C source or a binary")
        if (
            output
            and not is_stream(output)
            and Path(output).is_file()
            and Path(output).stat().st_size
        ):
            raise BrklabError(f"{output} exists, and a draft never replaces a file; choose another")
        try:
            image = load_images(given)[0]
        except MissingSymbols as missing:
            stubs = tuple((name, 0) for name in missing.names)
            given = replace(given, extra=replace(given.extra, stubs=stubs))
            image = load_images(given)[0]
        if image.is_go:
            raise BrklabError(f"{guest} is Go, which needs no adapter; give it to `brklab fuzz`")
        folder = Path(output or "").parent
        text = "".join(f"{line}\n" for line in (*_where(given, image, folder), *_how(image)))
        if output:
            write_bytes(output, text.encode())
        return text


def _toml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()


def _where(spec: GuestSpec, image: Image, folder: Path) -> Iterator[str]:
    def relative(paths: Iterable[Path]) -> list[str]:
        return [
            Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix() for path in paths
        ]

    path, extra = locate(spec.name), spec.extra
    yield f"# An adapter for {printable(path.name)}, drafted by brklab init."
    yield "version = 1"
    if not is_source(path):
        yield f"binary = {_toml(relative([path])[0])}"
        if not image.symbol_table:
            yield "# It is stripped: name an unstripped twin, or write calls like 0x80001a4(size)."
            yield '# symbols = "unstripped.elf"'
        return
    lists = {
        "sources": relative([path, *extra.files]),
        "include": relative(extra.include),
        "define": list(extra.define),
        "preinclude": relative(extra.preinclude),
    }
    yield from (f"{key} = {_toml(values)}" for key, values in lists.items() if values)
    if extra.stubs:
        yield '# No source defines these. A stub returns 0, or the value in "name = 1".'
        yield f"stubs = {_toml([name for name, _ in extra.stubs])}"


def _how(image: Image) -> Iterator[str]:
    allocator = find_allocator(image)
    own = [
        symbol
        for symbol in image.symbols.values()
        if symbol.kind == "function" and not symbol.local and symbol.name.isidentifier()
        if not is_built(image) or not is_runtime(image, symbol)
    ]
    borrowed = allocator.preset == "standard" and has_fallback_malloc(image)
    known = allocator.preset and not borrowed
    calls = {} if known and allocator.contract != "sbrk" else guess_calls(image, own)
    if known and not calls:
        yield from _from_preset(allocator.preset, allocator.alignment)
    else:
        yield from _from_guess(calls)


def _from_preset(name: str, alignment: int) -> Iterator[str]:
    yield f"preset = {_toml(name)}"
    yield ""
    yield "# The preset's own values follow. A key that you set replaces the preset's."
    yield f"# alignment = {alignment}"
    yield ""
    yield "[functions]"
    for key, choices in asdict(presets()[name].functions).items():
        yield from (f"# {key} = {_toml(call)}" for call in listed(choices)[:1])


def _from_guess(calls: dict[str, str]) -> Iterator[str]:
    yield 'contract = "heap"'
    yield "alignment = 8  # what the allocator promises"
    if "init" in calls:
        yield f"init = {_toml([calls['init']])}"
    yield ""
    if not calls:
        yield "# No function looks like an allocator's (static ones cannot be called). Name yours:"
        yield "[functions]"
        yield from (f"# {key} = {_toml(call)}" for key, call in _UNKNOWN.items())
        return
    yield "# Guessed from names and parameters, so check each call. 0 stands for an unknown value."
    yield "[functions]"
    for key, call in calls.items():
        if key == "self_check":
            yield f"# {key} = {_toml(f'{call} == 0')}  # give the value that means sound"
        elif key != "init":
            yield f"{key} = {_toml(call)}"
