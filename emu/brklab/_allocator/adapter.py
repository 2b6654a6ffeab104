"""Adapters: TOML that says where an allocator is and how to call it. Presets have the same form.

A key that is left out is None, and takes the preset's value.
"""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Annotated, Literal

import msgspec
from msgspec.structs import asdict, replace

from brklab._allocator.model import LockKind
from brklab._errors import BrklabError
from brklab._image.target import target_named
from brklab._text import suggestion

ADAPTER_LIMIT = 1 << 20
_ENTRY_LIMIT, _REGION_LIMIT = 1000, 8
Size = int | str | None
Several = str | Annotated[tuple[str, ...], msgspec.Meta(max_length=_ENTRY_LIMIT)]
_BUILD_KEYS = "include", "define", "preinclude", "compile_commands", "aliases", "variables"
Choice = Several | bool | None
"""A call; or several, of which the first that exists is used; or false for none."""


class Functions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    alloc: Choice = None
    free: Choice = None
    realloc: Choice = None
    calloc: Choice = None
    memalign: Choice = None
    aligned_alloc: Choice = None
    posix_memalign: Choice = None
    reallocarray: Choice = None
    reserve: Choice = None
    trim: Choice = None
    usable_size: Choice = None
    self_check: Choice = None
    free_bytes: Choice = None
    used_bytes: Choice = None
    largest_free: Choice = None
    least_free: Choice = None
    sbrk: Choice = None


class Adapter(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Paths are relative to the adapter's file."""

    version: Literal[1] = 1
    sources: Several = ()
    include: Several = ()
    define: Several = ()
    preinclude: Several = ()
    compile_commands: str | None = None
    targets: Several = ()
    binary: str | None = None
    symbols: str | None = None
    preset: str | None = None
    contract: Literal["arena", "heap", "sbrk"] | None = None
    alignment: int | None = None
    block_size: Size = None
    min_size: Size = None
    max_size: Size = None
    merges: bool | None = None
    cursor: str | None = None
    array: Several | None = None
    pool_limit: Size = None
    pool_alignment: int | None = None
    regions: Annotated[int, msgspec.Meta(ge=1, le=_REGION_LIMIT)] | None = None
    init: Several | None = None
    stubs: Several = ()
    lock: Several = ()
    unlock: Several = ()
    lock_kind: LockKind | None = None
    thread_safe: bool | None = None
    aliases: Several = ()
    variables: Several = ()
    operators: bool | None = None
    functions: Functions = Functions()


class Preset(Adapter, frozen=True):
    """It fits an image that has its `alloc`, and one of the `a|b` names in each of its `needs`.

    `alignment_macro` overrides `alignment` where debug information has that macro's value. A `late`
    one came after version 1 of adapters, and so must not take over one that names no preset.
    """

    needs: tuple[str, ...] = ()
    late: bool | None = None
    alignment_macro: str | None = None


def listed(value: Choice) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value if isinstance(value, tuple) else ()


@contextmanager
def blaming(origin: str, key: str) -> Iterator[None]:
    """Name the adapter and the key in any error."""
    try:
        yield
    except BrklabError as error:
        raise BrklabError(f"{origin}: key `{key}`: {error}") from None


def extend(base: Preset, own: Adapter) -> Preset:
    """`own` keys win, and stubs add up."""

    def given(table: msgspec.Struct) -> dict[str, object]:
        return {key: value for key, value in asdict(table).items() if value is not None}

    merged = {
        "functions": replace(base.functions, **given(own.functions)),
        "stubs": listed(base.stubs) + listed(own.stubs),
    }
    return replace(base, **given(own) | merged)


@cache
def presets() -> dict[str, Preset]:
    """In the order in which they are tried."""
    text = files("brklab._allocator").joinpath("presets.toml").read_bytes()
    written = msgspec.toml.decode(text, type=dict[str, Preset])

    def whole(preset: Preset) -> Preset:
        return extend(whole(written[preset.preset]), preset) if preset.preset else preset

    return {name: whole(preset) for name, preset in written.items()}


def preset_named(name: str) -> Preset:
    if name not in presets():
        raise BrklabError(f"{name[:60]!r} is not one of {', '.join(presets())}")
    return presets()[name]


def parse_adapter(text: str, origin: str) -> Adapter:
    try:
        table = tomllib.loads(text)
        for key in "contract", "preset", "lock_kind":
            if isinstance(word := table.get(key), str):
                table[key] = word.lower()
        adapter = msgspec.convert(table, Adapter)
    except msgspec.ValidationError as error:
        raise BrklabError(f"{origin}: {_explain(str(error))}") from None
    except (ValueError, RecursionError) as error:
        raise BrklabError(f"{origin} is not valid TOML: {error}") from None
    with blaming(origin, "sources"):
        if bool(adapter.sources) == bool(adapter.binary):
            raise BrklabError('give either sources = ["heap.c"] or binary = "firmware.elf"')
    for key in _BUILD_KEYS if adapter.binary else ("symbols",):
        with blaming(origin, key):
            if getattr(adapter, key):
                raise BrklabError(f"it goes with `{'sources' if adapter.binary else 'binary'}`")
    with blaming(origin, "unlock" if adapter.lock else "lock"):
        if (adapter.lock or adapter.unlock or adapter.lock_kind) and not (
            adapter.lock and adapter.unlock
        ):
            raise BrklabError('a lock needs both lock = "my_lock" and unlock = "my_unlock"')
    with blaming(origin, "preset"):
        if adapter.preset is not None:
            preset_named(adapter.preset)
    with blaming(origin, "targets"):
        for name in listed(adapter.targets):
            target_named(name)
    for key, bits in ("alignment", 31), ("pool_alignment", 13):
        with blaming(origin, key):
            value = getattr(adapter, key)
            if value is not None and not (0 < value < 1 << bits and value.bit_count() == 1):
                raise BrklabError(f"{value} is not a power of two below 2^{bits}")
    return adapter


def _explain(problem: str) -> str:
    """msgspec's message, in an adapter's terms."""
    what, _, where = problem.partition(" - at `$.")
    key = where.rstrip("`")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", what, re.DOTALL):
        name, top, inner = unknown[1], Adapter.__struct_fields__, Functions.__struct_fields__
        keys, others = (inner, top) if key else (top, inner)
        hint = f"{suggestion(name.lower(), keys)}; the keys are {', '.join(keys)}"
        if name in others:
            hint = f"; it belongs {'above' if key else 'under'} [functions]"
        return f"unknown key `{key + '.' if key else ''}{name}`{hint}"
    if key == "version":
        return "key `version`: this brklab reads adapters of version 1"
    if key == "contract":
        return "key `contract`: it is arena, heap or sbrk"
    if key == "lock_kind":
        return "key `lock_kind`: it is recursive, mutex, mask or critical"
    what = what.replace(" | null", "").replace("`object`", "`table`")
    return f"key `{key}`: {what[0].lower()}{what[1:]}"
