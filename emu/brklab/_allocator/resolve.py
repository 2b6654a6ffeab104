"""Finding an allocator in an image, by a preset, an adapter or both.

What a preset names is used if the image has it. What an adapter names must be there.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from brklab._allocator.adapter import Adapter, Functions, Preset, blaming, extend, listed, presets
from brklab._allocator.call import NO_RESULT, PER_CALL, Function
from brklab._allocator.go import find_go_arena
from brklab._allocator.inspection import (
    behind_sbrk_r,
    drop_unused_hint,
    has_fallback_malloc,
    has_own_sbrk,
    idles,
)
from brklab._allocator.model import Allocator
from brklab._allocator.signature import (
    Absent,
    Signature,
    bind,
    find_function,
    find_variable,
    is_built,
    number,
    parse_signature,
    parse_stub,
)
from brklab._errors import BrklabError
from brklab._image.model import Image, Symbol
from brklab._text import suggestion
from brklab._trace.ops import CALLS, OPERATIONS, Op
from brklab._words import PAGE

_POOL_LIMIT = 64 << 20
_SBRK_ONLY = "sbrk"
_OPS = tuple(op for op in CALLS if op in Functions.__struct_fields__)
# The roles that each call must take. It may take no other that differs from call to call.
_TAKES: dict[str, tuple[str, ...]] = {op: OPERATIONS[op].roles for op in _OPS}
_TAKES["usable_size"] = ("pointer",)
_GIVE_NOTHING = {op for op in _OPS if not OPERATIONS[op].gives}


def _has(image: Image, calls: tuple[str, ...]) -> bool:
    for text in calls:
        with suppress(Absent):
            return bool(find_function(image, *parse_signature(text).names))
    return False


def fitting_presets(image: Image) -> list[str]:
    return [
        name
        for name, preset in presets().items()
        if _has(image, listed(preset.functions.alloc))
        and all(image.address_of(*names.split("|")) is not None for names in preset.needs)
    ]


def _choose_preset(image: Image, adapter: Adapter) -> str:
    """An adapter that names its own alloc borrows nothing from another allocator in the image."""
    if adapter.preset:
        return adapter.preset
    if adapter.functions.alloc:
        return ""
    fitting = [] if adapter.contract == "sbrk" else fitting_presets(image)
    return next(iter(fitting), _SBRK_ONLY if adapter.functions.sbrk or has_own_sbrk(image) else "")


class _Resolver:
    def __init__(self, image: Image, adapter: Adapter, origin: str, traced: bool) -> None:
        self.image, self.adapter, self.origin, self.traced = image, adapter, origin, traced
        self.name = _choose_preset(image, adapter)
        bare = Preset(functions=presets()[_SBRK_ONLY].functions)
        self.plan = extend(presets().get(self.name, bare), adapter)
        self.missing: list[str] = []

    @contextmanager
    def _key(self, key: str, *, required: object) -> Iterator[None]:
        with blaming(self.origin, key):
            try:
                yield
            except Absent as error:
                if required:
                    raise BrklabError(f"{error}{self._advice(error.symbol)}") from None

    def _advice(self, name: str) -> str:
        image = self.image
        if not name:
            return ""
        if not image.symbol_table:
            return "; the file is stripped, so give addresses, or an unstripped twin as `symbols`"
        if close := suggestion(name, (each for each in image.symbols if each[:1] == name[:1])):
            return close
        if is_built(image):
            return "; is it static, or in a file that is not in `sources`?"
        return f"; if the linker dropped it, link with -Wl,-u,{name}"

    def _check(self, key: str, signature: Signature) -> None:
        takes = _TAKES.get(key, ())
        for role in PER_CALL:
            if role in takes and role not in signature.arguments:
                raise BrklabError(f"the call must take `{role}`")
            if (
                role in signature.arguments
                and role not in takes
                and (key, role) != ("free", "size")
            ):
                raise BrklabError(f"this call has no `{role}` to pass")
        if signature.gives_context and key != "init":
            raise BrklabError("only an init call gives the context")
        if signature.passes is not None and key != "self_check":
            raise BrklabError("only self_check has a value to compare with")

    def _bind(self, key: str, text: str, *, written: object) -> Function:
        signature = parse_signature(text)
        self._check(key, signature)
        function = bind(self.image, signature)
        if written and (symbol := self.image.function(function.name)):
            prototype = self.image.debug.prototype(symbol)
            parameters = prototype.parameters if prototype else ()
            if len(parameters) > len(function.arguments):
                names = ", ".join(name or kind.name for name, kind in parameters)
                raise BrklabError(f"{function.name} takes {len(parameters)} arguments: {names}")
        return replace(function, result=NO_RESULT) if key in _GIVE_NOTHING else function

    def function(self, key: str) -> Function | None:
        written = getattr(self.adapter.functions, key)
        choices = listed(getattr(self.plan.functions, key))
        # A library calls its own inner functions, so a tracer must watch those.
        ordered = choices[::-1] if self.traced and not written and key != "sbrk" else choices
        with self._key(f"functions.{key}", required=written):
            if written is True:
                raise BrklabError("give a call, such as my_alloc(size), or false")
            for text in ordered[:-1]:
                with suppress(Absent):
                    return self._bind(key, text, written=written)
            for text in ordered[-1:]:
                return self._bind(key, text, written=written)
        if choices and key not in ("sbrk", "usable_size", "self_check"):
            self.missing.append(parse_signature(choices[0]).names[0])
        return None

    def init(self) -> Iterator[Function]:
        for text in listed(self.plan.init):
            with self._key("init", required=self.adapter.init):
                yield self._bind("init", text, written=self.adapter.init)

    def stubs(self) -> Iterator[tuple[Symbol, int]]:
        for text in listed(self.plan.stubs):
            written = text in listed(self.adapter.stubs)
            # A whole program needs its real scheduler.
            if written or not self.traced:
                with self._key("stubs", required=written):
                    name, value = parse_stub(text)
                    yield find_function(self.image, name, static=True), value

    def _variable(self, key: str, text: str | None) -> tuple[int, int] | None:
        """The address and size of `NAME` or `NAME[SIZE]`, which must be writable."""
        with self._key(key, required=getattr(self.adapter, key)):
            if not text:
                return None
            name, _, length = text.partition("[")
            symbol = find_variable(self.image, name.strip())
            start, size = symbol.address, number(length.rstrip("] ")) if length else symbol.size
            size = 4 if key == "cursor" else size
            if not size:
                raise Absent(f"its size is unknown; write it like {name}[64K]")
            loads = self.image.loads
            if not any(a.writable and a.address <= start <= a.end - size for a in loads):
                raise Absent(f"{text} is not inside the writable memory of the file")
            return start, size
        return None

    def _alignment(self, default: int) -> int:
        if (macro := self.plan.alignment_macro) and self.adapter.alignment is None:
            # DWARF keeps a macro as its name, a space and its value.
            pattern = rb"%s [( ]*(1|2|4|8|16|32|64)[uU) ]*\0" % macro.encode()
            if values := re.findall(pattern, self.image.content):
                return min(map(int, values))
        return self.plan.alignment or default

    def _pool_limit(self) -> int:
        with blaming(self.origin, "pool_limit"):
            limit = number(
                str(_POOL_LIMIT if self.plan.pool_limit is None else self.plan.pool_limit)
            )
            if limit < PAGE:
                raise BrklabError(f"a pool has at least {PAGE} bytes")
        return limit

    def allocator(self, own_sbrk: bool) -> Allocator:
        image, plan = self.image, self.plan
        functions: dict[Op, Function] = {
            op: function for op in _OPS if (function := self.function(op))
        }
        sbrk = functions.pop("sbrk", None)
        if sbrk and self.name == "newlib" and not self.adapter.functions.sbrk:
            sbrk = behind_sbrk_r(image, sbrk)
        contract = plan.contract or "heap"
        with blaming(self.origin, "functions.sbrk" if contract == "sbrk" else "functions.alloc"):
            if not (sbrk if contract == "sbrk" else functions.get("alloc")):
                lacks = (
                    f"the preset's {self.missing[0]} is not there" if self.missing else "not set"
                )
                raise BrklabError(f"{lacks}; give the call, such as my_function(size)")
        init = tuple(self.init())
        queries = self.function("usable_size"), self.function("self_check")
        self._check_context(init, [*functions.values(), *filter(None, queries)])
        roles = {role for function in init for role in function.arguments}
        pool = bool(roles & {"pool", "regions"})
        array = None if pool else self._variable("array", plan.array)
        pool = pool and not self.traced
        if pool or array or contract == "arena" or (image.system == "linux" and functions):
            sbrk = sbrk if self.adapter.functions.sbrk else None
        own_sbrk = bool(sbrk) and (own_sbrk or contract == "sbrk")
        if sbrk and own_sbrk:
            functions["sbrk"] = sbrk
        if self.name == "arena" and not self.adapter.functions.reserve:
            drop_unused_hint(image, functions)
        stubs = dict(self.stubs())
        return Allocator(
            preset=self.name,
            contract=contract,
            functions=functions,
            init=init,
            alignment=self._alignment({"arena": PAGE, "heap": 8, "sbrk": 1}[contract]),
            cursor=(self._variable("cursor", plan.cursor) or (0, 0))[0],
            pool=pool,
            array=array,
            sbrk=sbrk,
            own_sbrk=own_sbrk,
            usable_size=queries[0],
            self_check=queries[1],
            stubs=tuple((s.address, v) for s, v in stubs.items() if not idles(image, s, v)),
            stubbed=tuple((symbol.name, value) for symbol, value in stubs.items()),
            missing=tuple(self.missing),
            pool_limit=self._pool_limit(),
            notes=tuple(self._notes()),
        )

    def _check_context(self, init: tuple[Function, ...], others: list[Function]) -> None:
        for function in (*init, *others):
            with blaming(self.origin, "init"):
                if "context" in function.arguments:
                    raise BrklabError(
                        f"{function.name} takes a context, and no earlier call gives one; "
                        'write it like init = ["context = my_init(pool, pool_size)"]'
                    )
            if function.gives_context:
                return

    def _notes(self) -> Iterator[str]:
        image = self.image
        if self.missing:
            flags = ",".join(f"-u,{name}" for name in self.missing)
            advice = "" if is_built(image) else f"; to keep them, link with -Wl,{flags}"
            yield f"not tested, because the file lacks them: {', '.join(self.missing)}{advice}"
        if self.name == _SBRK_ONLY and not self.adapter.contract:
            yield "only sbrk was tested; `brklab init` drafts an adapter for any allocator above it"
        if has_fallback_malloc(image):
            yield "the sources call malloc and define none, so that one is brklab's heap-firstfit"
        tested = {listed(presets()[self.name].functions.alloc)[:1]} if self.name else set()
        for name in fitting_presets(image):
            alloc = listed(presets()[name].functions.alloc)[:1]
            ours = name == "standard" and has_fallback_malloc(image)
            if alloc not in tested and not ours and self.name and not self.adapter.preset:
                tested.add(alloc)
                yield f'another allocator is not tested; an adapter picks it by preset = "{name}"'


def find_allocator(
    image: Image,
    adapter: Adapter | None = None,
    origin: str = "",
    *,
    own_sbrk: bool = False,
    traced: bool = False,
) -> Allocator:
    """With no adapter and no preset that fits, the contract is "none".

    `traced` says that the image's own main will make the calls, and so bring any pool.
    """
    if image.is_go:
        return find_go_arena(image) or Allocator()
    resolver = _Resolver(image, adapter or Adapter(), origin or image.name, traced)
    if not resolver.name and adapter is None:
        return Allocator()
    return resolver.allocator(own_sbrk)
