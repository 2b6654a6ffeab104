"""An allocator as found in one image: everything is an address, ready to call."""

from typing import Literal, cast

from msgspec import Struct

from brklab._allocator.call import FigureKind, Function, Role
from brklab._machine.convention import C, Convention
from brklab._text import count
from brklab._trace.events import ARENAS, Contract
from brklab._trace.forms import FORMS
from brklab._trace.ops import ALLOCATING, Op, StepOp
from brklab._trace.steps import Step
from brklab._words import PAGE, Area


class GoArena(Struct, frozen=True):
    """What is known of the arena in Go's runtime, beyond its functions and its cursor.

    A variable's address is 0 where a patched runtime has none. `entries` are all the ways in that
    a program may take, and `files` hold the arena's source.
    """

    high_water: int
    free_list: int
    lock: int
    entries: tuple[tuple[Op, Function], ...]
    files: frozenset[str]


LockKind = Literal["recursive", "mutex", "mask", "critical"]
"""recursive: it counts. mutex: it may not be taken twice. While one of the other two is held, no
other caller runs at all. Any unlock opens a mask, and a critical section counts."""
LockUse = Literal["lock", "try_lock", "unlock"]


class LockFunction(Struct, frozen=True):
    """`code` is what becomes of the guest's own: it does its `work`, it may run since it is `idle`
    anyway, or it is `replaced` and brklab returns `result` in its place.
    """

    name: str
    address: int
    use: LockUse
    result: int = 0
    code: Literal["work", "idle", "replaced"] = "work"


class Lock(Struct, frozen=True):
    """One lock; or if it goes `by_pointer`, one for each value of its functions' first argument.

    A try that fails returns `busy`. A `typed` mutex may be a recursive one, by its contents. The
    code of one that `checks_itself` dies of any misuse.
    """

    kind: LockKind
    functions: tuple[LockFunction, ...]
    by_pointer: bool = False
    busy: int = 0
    typed: bool = False
    checks_itself: bool = False
    convention: Convention = C

    @property
    def stops_others(self) -> bool:
        return self.kind in ("mask", "critical")


class Figure(Struct, frozen=True):
    """One number that the allocator's statistics give."""

    kind: FigureKind
    function: Function


class Allocator(Struct, frozen=True):
    """The functions, variables and promises of one allocator.

    `forms` are its other entry points, by their names in scripts. A request is legal from
    `min_size` to `max_size`. `merges` is None unless it was declared whether free neighbours
    are joined. `cursor` is the address of its own break variable, or 0. `stubs` return a constant
    without running, and `stubbed` also names those that may run because they do nothing anyway.
    `variables` are those that the adapter defines. `missing` names the preset's functions that the
    image lacks. `notes` say, for a summary, what is left untested.

    `locks` are modelled where brklab makes the calls. `thread_safe` is None unless a preset or an
    adapter says whether it is. `own_stubs` are those of an adapter that names no lock.

    `pools`, `pool_limit`, `pool_alignment`, `regions`, `arrays`, `sbrk` and `own_sbrk` are what was
    declared about its memory. Only the loader reads them, to settle the guest's `MemorySource`.
    """

    preset: str = ""
    contract: Contract = "none"
    functions: dict[Op, Function] = {}
    forms: dict[str, Function] = {}
    init: tuple[Function, ...] = ()
    alignment: int = 1
    block_size: int = 0
    min_size: int = 0
    max_size: int | None = None
    merges: bool | None = None
    cursor: int = 0
    pools: int = 0
    pool_limit: int = 0
    pool_alignment: int = PAGE
    regions: int = 1
    arrays: tuple[Area, ...] = ()
    sbrk: Function | None = None
    own_sbrk: bool = False
    usable_size: Function | None = None
    self_check: Function | None = None
    figures: tuple[Figure, ...] = ()
    stubs: tuple[tuple[int, int], ...] = ()
    stubbed: tuple[tuple[str, int], ...] = ()
    own_stubs: tuple[str, ...] = ()
    locks: tuple[Lock, ...] = ()
    thread_safe: bool | None = None
    variables: tuple[tuple[str, int], ...] = ()
    missing: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    go: GoArena | None = None

    @property
    def is_arena(self) -> bool:
        return self.contract in ARENAS

    @property
    def plain_stubs(self) -> list[tuple[int, int]]:
        """Those of the `stubs` that are no part of a lock."""
        modelled = {function.address for lock in self.locks for function in lock.functions}
        return [stub for stub in self.stubs if stub[0] not in modelled]

    @property
    def queries(self) -> list[Function]:
        """The functions that only tell about the heap."""
        statistics = (figure.function for figure in self.figures)
        return list(filter(None, (self.usable_size, self.self_check, *statistics)))

    @property
    def entry_points(self) -> list[tuple[Op, Function]]:
        forms = ((FORMS[name].op, function) for name, function in self.forms.items())
        return list(dict.fromkeys([*self.functions.items(), *forms]))

    def allocates(self, function: Function) -> bool:
        return any(op in ALLOCATING and each == function for op, each in self.entry_points)

    def function(self, op: StepOp, form: str | None = "") -> Function | None:
        """What a step calls: its own form, or the nearest that the allocator has."""
        while form and form not in self.forms:
            form = FORMS[form].fallback
        if form is None:
            return None
        return self.forms[form] if form else self.functions.get(cast(Op, op))

    def objection(self, step: Step) -> str:
        """Why the allocator may not be asked for this block; or nothing, if it may."""
        if step.op not in ALLOCATING or not (function := self.function(step.op, step.form)):
            return ""
        asked: dict[Role, int] = {
            "size": step.size,
            "count": step.count,
            "alignment": step.alignment,
        }
        for role, value in asked.items():
            if value > (largest := function.largest(role)):
                return f"{function.name} takes no {role} above {largest:,}"
        if step.wanted < self.min_size:
            return f"the smallest legal request is {count(self.min_size, 'byte')}"
        if self.max_size is not None and step.wanted > self.max_size:
            return f"the largest legal request is {count(self.max_size, 'byte')}"
        return ""
