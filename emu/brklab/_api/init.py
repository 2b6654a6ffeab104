"""`init`."""

import json
import os
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Unpack

from msgspec.structs import asdict, replace

from brklab._allocator.adapter import Adapter, listed, presets
from brklab._allocator.guess import Guesses, guess_calls
from brklab._allocator.inspection import has_fallback_malloc, is_stand_in
from brklab._allocator.model import Allocator
from brklab._allocator.resolve import find_allocator
from brklab._allocator.signature import is_built
from brklab._api.draft import STATE, Draft, best_draft, needs_state
from brklab._api.options import Options, request_for
from brklab._api.outputs import guarding
from brklab._api.stand_ins import Undefined, stops_others, undefined_in
from brklab._errors import BrklabError
from brklab._files import PathLike, is_stream, write_bytes
from brklab._image.model import Image, demangled, source_name
from brklab._image.objects import is_prebuilt
from brklab._image.sources import is_source
from brklab._loader.spec import GuestSpec, locate, read_adapter
from brklab._text import printable

_UNKNOWN = {"alloc": "my_alloc(size)", "free": "my_free(pointer)"}
_WIDTH = 98


def init(guest: PathLike, output: PathLike | None = None, **options: Unpack[Options]) -> str:
    """Draft an adapter for source or a binary, from its symbols and debug information.

    Returns the TOML, and also writes it to `output`, which must not hold anything yet.
    """
    with guarding(output):
        spec = request_for(guest, options).spec
        if read_adapter(spec):
            raise BrklabError(f"{guest} is an adapter already; give C source or a binary")
        if (
            output
            and not is_stream(output)
            and Path(output).is_file()
            and Path(output).stat().st_size
        ):
            raise BrklabError(f"{output} exists, and a draft never replaces a file; choose another")
        text = "".join(f"{line}\n" for line in _lines(spec, Path(output or "").parent))
        if output:
            write_bytes(output, text.encode())
        return text


def _lines(spec: GuestSpec, folder: Path) -> Iterator[str]:
    undefined = undefined_in(spec)
    image = undefined.image(spec)
    if image.is_go:
        raise BrklabError(f"{spec.name} is Go, which needs no adapter; give it to `brklab fuzz`")
    yield from _where(spec, image, folder)
    allocator = find_allocator(image, Adapter(preset=spec.preset) if spec.preset else None)
    borrowed = allocator.preset == "standard" and has_fallback_malloc(image)
    known = allocator.preset and not borrowed
    guesses = Guesses() if known and allocator.contract != "sbrk" else _guesses(image)
    if guesses.functions:
        yield from _from_guesses(spec, image, guesses, undefined)
    else:
        yield from _stand_ins(undefined, locked=0)
        yield from _from_preset(allocator) if known else _from_nothing()


def _guesses(image: Image) -> Guesses:
    own = [
        symbol
        for symbol in image.symbols.values()
        if symbol.kind == "function" and not symbol.local and not is_stand_in(image, symbol)
        if source_name(symbol.name).replace("::", "_").isidentifier()
    ]
    return guess_calls(image, own)


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(printable(text), _WIDTH)]


def _where(spec: GuestSpec, image: Image, folder: Path) -> Iterator[str]:
    def relative(paths: Iterable[Path]) -> list[str]:
        return [
            Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix() for path in paths
        ]

    path, extra = locate(spec.name), spec.extra
    yield f"# An adapter for {printable(path.name)}, drafted by brklab init."
    yield "version = 1"
    if spec.targets:
        yield f"targets = {_toml(spec.targets)}"
    if not (is_source(path) or is_prebuilt(path)):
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
    if extra.compile_commands:
        yield f"compile_commands = {_toml(relative([extra.compile_commands])[0])}"


def _stand_ins(undefined: Undefined, locked: int, state: int = 0) -> Iterator[str]:
    if needed := ", ".join(map(demangled, undefined.needed)):
        yield from _comment(
            f"TO DO: no source defines {needed}, whose work may matter. Add the file that does "
            "to `sources`; or, for a function that need do nothing, add its name to `stubs`."
        )
    stubs = {n: f"{n} = {value}" if value else n for n, value in undefined.stubs(locked).items()}
    if pair := undefined.lock:
        yield "# No source defines these. By their names they are a lock, which brklab models."
        yield f"lock = {_toml(stubs.pop(pair[0]))}"
        yield f"unlock = {_toml(stubs.pop(pair[1]))}"
        yield f"lock_kind = {_toml('critical' if stops_others(pair[0]) else 'recursive')}"
    if stubs:
        yield '# No source defines these. A stub returns 0, or the value in "name = 1".'
        yield f"stubs = {_toml(list(stubs.values()))}"
    if aliases := undefined.aliases:
        yield "# No source defines these either. By their names, they are the C library's."
        yield f"aliases = {_toml([f'{name} = {alias}' for name, alias in aliases.items()])}"
    if variables := [*undefined.variables, *[f"{STATE}[{state}]"] * bool(state)]:
        yield "# These start as zeros. If one needs a value, add the file that defines it instead."
        yield f"variables = {_toml(variables)}"


def _from_preset(allocator: Allocator) -> Iterator[str]:
    yield f"preset = {_toml(allocator.preset)}"
    yield ""
    yield "# The preset's own values follow. A key that you set replaces the preset's."
    yield f"# alignment = {allocator.alignment}"
    yield ""
    yield "[functions]"
    for key, choices in asdict(presets()[allocator.preset].functions).items():
        yield from (f"# {key} = {_toml(call)}" for call in listed(choices)[:1])


def _from_nothing() -> Iterator[str]:
    yield 'contract = "heap"'
    yield ""
    yield "# No function looks like an allocator's (static ones cannot be called). Name yours:"
    yield "[functions]"
    yield from (f"# {key} = {_toml(call)}" for key, call in _UNKNOWN.items())


def _from_guesses(
    spec: GuestSpec, image: Image, guesses: Guesses, undefined: Undefined
) -> Iterator[str]:
    state, locked = needs_state(guesses) * is_built(image), 0
    if undefined != Undefined() or state:
        # Only what these calls can reach need be defined.
        called = (guess.name for guess in (*guesses.functions.values(), *guesses.inits[:1]))
        variables = ((STATE, state),) * bool(state)
        extra = replace(spec.extra, entry_points=tuple(called), variables=variables)
        undefined = undefined_in(spec := replace(spec, extra=extra))
        image = undefined.image(spec)
    draft = best_draft(image, guesses)
    if not draft.works and any(undefined.stubs(1).values()):
        other = best_draft(undefined.image(spec, locked=1), guesses)
        draft, locked = (other, 1) if other.works else (draft, 0)
    yield from _stand_ins(undefined, locked, state)
    yield from _from_draft(draft)


def _from_draft(draft: Draft) -> Iterator[str]:
    adapter = draft.adapter
    yield 'contract = "heap"'
    if not draft.works:
        yield "# TO DO: these calls gave no block when they were tried. Check `init` first."
        yield "alignment = 1  # unknown: set what the allocator promises"
    else:
        yield f"alignment = {adapter.alignment}  # the least that was seen; set what it promises"
    if adapter.block_size:
        yield f"block_size = {adapter.block_size}"
    if adapter.min_size:
        yield f"min_size = {adapter.min_size}  # it asserts that no request is for 0 bytes"
    if draft.unknowns:
        yield from _comment(f"Could not know, so check the value of: {'; '.join(draft.unknowns)}.")
    if adapter.init:
        yield f"init = {_toml(adapter.init)}"
    yield ""
    yield "# Guessed from names and parameters, so check each call."
    yield "[functions]"
    for key, call in asdict(adapter.functions).items():
        if call and key == "self_check":
            yield f"# {key} = {_toml(f'{call} == 0')}  # give the value that means sound"
        elif call:
            yield f"{key} = {_toml(call)}"
