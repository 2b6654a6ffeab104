"""Finding an allocator in an image, by a preset, an adapter or both.

What a preset names is used if the image has it. What an adapter names must be there.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from msgspec.structs import replace

from brklab._allocator.adapter import Adapter, Functions, Preset, blaming, extend, listed, presets
from brklab._allocator.call import FIGURES, POOLS, Function
from brklab._allocator.choice import SBRK_ONLY, choose_preset, other_allocators
from brklab._allocator.go import find_go_arena
from brklab._allocator.inspection import (
    behind_sbrk_r,
    drop_unused_hint,
    has_fallback_malloc,
    idles,
    macro_value,
    malloc_alignment,
    operators_in,
)
from brklab._allocator.locks import declared_lock, known_locks
from brklab._allocator.model import Allocator, Figure
from brklab._allocator.shapes import OPERATION_OF_KEY, check_prototype, check_signature
from brklab._allocator.signature import (
    Absent,
    bind,
    find_function,
    find_variable,
    is_built,
    parse_signature,
    parse_stub,
    parse_variable,
)
from brklab._errors import BrklabError
from brklab._image.model import Image, Symbol
from brklab._text import suggestion
from brklab._trace.events import Contract
from brklab._trace.forms import FORMS, is_new
from brklab._trace.ops import CALLS, Op
from brklab._trace.script import parse_size
from brklab._words import PAGE, Area, page_down

_POOL_LIMIT = 64 << 20
_OPS = tuple(op for op in CALLS if op in Functions.__struct_fields__)
_C_FORMS = tuple(name for name in FORMS if name in Functions.__struct_fields__)


class _Resolver:
    def __init__(self, image: Image, adapter: Adapter, origin: str, traced: bool) -> None:
        self.image, self.adapter, self.origin, self.traced = image, adapter, origin, traced
        self.name = choose_preset(image, adapter, traced=traced)
        bare = Preset(functions=presets()[SBRK_ONLY].functions)
        self.plan = extend(presets().get(self.name, bare), adapter)
        self.contract: Contract = self.plan.contract or "heap"
        self.missing: dict[str, str] = {}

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

    def _bind(self, key: str, text: str, *, written: object) -> Function:
        signature = parse_signature(text)
        check_signature(key, signature, fixed_blocks=self.plan.block_size is not None)
        function = bind(self.image, signature)
        if written:
            check_prototype(function)
        if key in _C_FORMS:
            return replace(function, form=key)
        silent = key in OPERATION_OF_KEY and not OPERATION_OF_KEY[key].gives
        return replace(function, mask=0) if silent and function.passes is None else function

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
        if choices and key in _OPS and key != "sbrk":
            self.missing[key] = parse_signature(choices[0]).names[0]
        return None

    def _figures(self) -> Iterator[Figure]:
        """Every call in a list is made. A preset's is left out if it is only a namesake."""
        for key in FIGURES if self.contract == "heap" else ():
            written = getattr(self.adapter.functions, key)
            with blaming(self.origin, f"functions.{key}"):
                if written is True:
                    raise BrklabError("give a call, such as my_free_bytes(), or false")
            for text in listed(getattr(self.plan.functions, key)):
                with (
                    nullcontext() if written else suppress(BrklabError),
                    self._key(f"functions.{key}", required=True),
                ):
                    yield Figure(key, self._bind(key, text, written=True))

    def _forms(self) -> dict[str, Function]:
        """An operation that the adapter turns off loses the forms that the preset would add."""
        own = self.adapter.functions
        found = {name: function for name in _C_FORMS if (function := self.function(name))}
        found |= operators_in(self.image) if self.plan.operators else {}
        return {
            name: function
            for name, function in found.items()
            if getattr(own, FORMS[name].op) is not False or getattr(own, name, None)
        }

    def _entry_points(self) -> tuple[dict[Op, Function], dict[str, Function]]:
        functions: dict[Op, Function] = {op: f for op in _OPS if (f := self.function(op))}
        forms, alloc = self._forms(), functions.get("alloc")
        aligned = [forms[name] for name in ("aligned_alloc", "posix_memalign") if name in forms]
        aligned += [alloc] if alloc and "alignment" in alloc.arguments else []
        if aligned and self.adapter.functions.memalign is not False:
            functions.setdefault("memalign", aligned[0])
            self.missing.pop("memalign", None)
        if alloc and is_new(alloc.form):
            forms |= {each.form: each for each in functions.values() if each.form}
        return functions, forms

    def _sbrk(self, functions: dict[Op, Function]) -> Function | None:
        sbrk = functions.pop("sbrk", None)
        if sbrk and self.name == "newlib" and not self.adapter.functions.sbrk:
            sbrk = behind_sbrk_r(self.image, sbrk)
        key = "sbrk" if self.contract == "sbrk" else "alloc"
        with blaming(self.origin, f"functions.{key}"):
            if not (sbrk if key == "sbrk" else functions.get("alloc")):
                name = self.missing.get("alloc")
                lacks = f"the preset's {name} is not there" if name else "not set"
                raise BrklabError(f"{lacks}; give the call, such as my_function(size)")
        return sbrk

    def _init(self) -> Iterator[Function]:
        for text in listed(self.plan.init):
            with self._key("init", required=self.adapter.init):
                yield self._bind("init", text, written=self.adapter.init)

    def _stubs(self) -> Iterator[tuple[Symbol, int]]:
        for text in listed(self.plan.stubs):
            written = text in listed(self.adapter.stubs)
            # A whole program needs its real scheduler.
            if written or not self.traced:
                with self._key("stubs", required=written):
                    name, value = parse_stub(text)
                    yield find_function(self.image, name, static=True), value

    def _variables(self, key: str) -> Iterator[Area]:
        """Each `NAME` or `NAME[SIZE]` under the key, which must be writable."""
        for text in listed(getattr(self.plan, key)):
            with self._key(key, required=getattr(self.adapter, key)):
                name, length = parse_variable(text)
                symbol = find_variable(self.image, name)
                start, size = symbol.address, 4 if key == "cursor" else length or symbol.size
                if not size:
                    raise Absent(f"its size is unknown; write it like {name}[64K]")
                loads, end = self.image.loads, start + size
                inside = any(a.writable and a.address <= start and end <= a.end for a in loads)
                # A board may have RAM that the file knows only as a number.
                apart = all(end <= a.address or a.end <= start for a in loads) and end < 1 << 32
                if not (inside or (apart and key == "array")):
                    raise Absent(f"{text} is not inside the writable memory of the file")
                yield Area(start, end, name)

    def _alignment(self, init: tuple[Function, ...]) -> int:
        plan = self.plan
        if self.adapter.alignment is None:
            if self.traced and any("alignment" in function.arguments for function in init):
                return 1  # the program chooses its own
            if plan.alignment_macro and (value := macro_value(self.image, plan.alignment_macro)):
                return value
        for_heaps = malloc_alignment(self.image) if self.name in ("standard", "glibc") else 8
        return plan.alignment or {"arena": PAGE, "sbrk": 1}.get(self.contract, for_heaps)

    def _size(self, key: str, least: int = 1) -> int | None:
        with blaming(self.origin, key):
            if (value := getattr(self.plan, key)) is None:
                return None
            if (size := parse_size(str(value))) < least:
                raise BrklabError(f"{size} is too small; it is at least {least}")
            return size

    def _with_sizes(self, allocator: Allocator) -> Allocator:
        block, least = self._size("block_size") or 0, self._size("min_size", 0) or 0
        most = self._size("max_size", max(least, 1)) or block or None
        alloc = allocator.functions.get("alloc")
        if block and alloc and "size" not in alloc.arguments:
            least = most = block
        return replace(allocator, block_size=block, min_size=least, max_size=most)

    def _with_memory(self, allocator: Allocator) -> Allocator:
        init, limit = allocator.init, self._size("pool_limit", 0)
        with blaming(self.origin, "pool_limit"):
            if (limit := _POOL_LIMIT if limit is None else limit) < PAGE:
                raise BrklabError(f"a pool has at least {PAGE} bytes")
        roles = {role for function in init for role in function.arguments}
        named = (count for count, (start, _, _) in enumerate(POOLS, 1) if start in roles)
        pools = max(named, default=int("regions" in roles))
        for function in init:
            largest = min(function.largest(size) for _, size, _ in POOLS)
            limit = min(limit, page_down(largest) or largest & -8)
        # A preset's array is for builds that take no pool, and a traced program brings its own.
        unused = pools and (self.traced or not self.adapter.array)
        return replace(
            allocator,
            pools=0 if self.traced else pools,
            pool_limit=limit,
            pool_alignment=self.plan.pool_alignment or PAGE,
            regions=self.plan.regions or 1 if "regions" in roles else 1,
            arrays=() if unused else tuple(sorted(self._variables("array"))),
        )

    def _with_locks(self, allocator: Allocator) -> Allocator:
        """A whole program takes its own locks, but the adapter's need not be able to run."""
        stubs, stubbed = dict(allocator.stubs), dict(allocator.stubbed)
        declared = declared_lock(self.image, self.adapter, self.origin)
        own = {function.address for function in declared.functions}
        locks = [declared] if own else []
        for lock, is_mask in () if self.traced else known_locks(self.image, stubs):
            addresses = {function.address for function in lock.functions}
            if is_mask and not self.adapter.stubs:
                stubs = {at: value for at, value in stubs.items() if at not in addresses}
            elif not addresses & own:
                locks.append(lock)
        stubbed |= {function.name: function.result for function in declared.functions}
        functions = (function for lock in locks for function in lock.functions)
        stubs |= {each.address: each.result for each in functions if each.code == "replaced"}
        promise, written = self.plan.thread_safe, listed(self.adapter.stubs)
        return replace(
            allocator,
            stubs=tuple(stubs.items()),
            stubbed=tuple(stubbed.items()),
            own_stubs=() if self.adapter.lock else tuple(parse_stub(s)[0] for s in written),
            locks=() if self.traced else tuple(locks),
            thread_safe=True if promise is None and self.adapter.lock else promise,
        )

    def _with_sbrk(self, allocator: Allocator, sbrk: Function | None, own: bool) -> Allocator:
        functions, on_linux = allocator.functions, self.image.system == "linux"
        if allocator.pools or allocator.arrays or allocator.is_arena or (on_linux and functions):
            sbrk = sbrk if self.adapter.functions.sbrk else None
        if sbrk and (own or self.contract == "sbrk"):
            return replace(
                allocator, functions={**functions, "sbrk": sbrk}, sbrk=sbrk, own_sbrk=True
            )
        return replace(allocator, sbrk=sbrk)

    def allocator(self, own_sbrk: bool) -> Allocator:
        image, (functions, forms) = self.image, self._entry_points()
        sbrk, init = self._sbrk(functions), tuple(self._init())
        if self.name == "arena" and not self.adapter.functions.reserve:
            drop_unused_hint(functions)
        stubs = dict(self._stubs())
        found = Allocator(
            preset=self.name,
            contract=self.contract,
            functions=functions,
            forms=forms,
            init=init,
            alignment=self._alignment(init),
            merges=self.plan.merges,
            cursor=next((variable.start for variable in self._variables("cursor")), 0),
            usable_size=self.function("usable_size"),
            self_check=self.function("self_check"),
            figures=tuple(self._figures()),
            stubs=tuple((s.address, v) for s, v in stubs.items() if not idles(image, s, v)),
            stubbed=tuple((symbol.name, value) for symbol, value in stubs.items()),
            variables=tuple((each.name, each.size) for each in self._variables("variables")),
            missing=tuple(self.missing.values()),
            notes=tuple(self._notes()),
        )
        self._check_context(init, [*functions.values(), *forms.values(), *found.queries])
        found = self._with_memory(self._with_sizes(self._with_locks(found)))
        return self._with_sbrk(found, sbrk, own_sbrk)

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
        image, missing = self.image, self.missing.values()
        if missing:
            flags = ",".join(f"-u,{name}" for name in missing)
            advice = "" if is_built(image) else f"; to keep them, link with -Wl,{flags}"
            yield f"not tested, because the file lacks them: {', '.join(missing)}{advice}"
        if self.name == SBRK_ONLY and not self.adapter.contract:
            yield "only sbrk was tested; `brklab init` drafts an adapter for any allocator above it"
        if has_fallback_malloc(image):
            yield "the sources call malloc and define none, so that one is brklab's heap-firstfit"
        if self.name and not self.adapter.preset:
            yield from other_allocators(image, self.name)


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
        return Allocator(notes=tuple(other_allocators(image, "")))
    return resolver.allocator(own_sbrk)
