"""The keyword arguments that every function shares, and what they come to."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, TypedDict

from msgspec import Struct
from msgspec.structs import replace

from brklab._allocator.adapter import preset_named
from brklab._checks.baseline import Baseline, read_baseline
from brklab._checks.catalog import MEMCHECKS, Selection
from brklab._checks.findings import Run
from brklab._checks.traits import InstructionBound
from brklab._errors import BrklabError
from brklab._files import PathLike, status_of
from brklab._image.sources import Sources
from brklab._loader.guest import Guest, load_guests
from brklab._loader.spec import GuestSpec
from brklab._process.array_probe import with_static_heap
from brklab._process.init_check import require_init
from brklab._process.size_macro import SizeMacro, size_macro
from brklab._process.survey import never_frees
from brklab._trace.case import Case, Overrides
from brklab._words import WORD_MAX

_SELECTING: tuple[Literal["only", "skip", "also"], ...] = "only", "skip", "also"


class Options(TypedDict, total=False):
    """Each key is the command-line option of that name; the lists are the repeatable ones."""

    targets: Sequence[str]
    sources: Sequence[PathLike]
    include: Sequence[PathLike]
    define: Sequence[str]
    preinclude: Sequence[PathLike]
    compile_commands: PathLike | None
    preset: str | None
    call_budget: int | None
    max_instructions: int | None
    segment: Literal["shared", "private"] | None
    brk_base: int | None
    brk_limit: int | None
    sbrk: Literal["model", "own"] | None
    only: Sequence[str]
    skip: Sequence[str]
    also: Sequence[str]
    baseline: PathLike | None
    reproducer: PathLike | None


class Request(Struct, frozen=True):
    """One guest with the user's options, checked and ready to use.

    `model` is the case whose way of loading the guest holds where no other case is given.
    """

    spec: GuestSpec
    selection: Selection
    overrides: Overrides
    baseline: Baseline
    reproducer: PathLike | None
    model: Case = Case()

    def case(self, stored: Case | None = None) -> Case:
        """A stored case, or else the model, under the user's options."""
        return (stored or self.model).under(self.overrides)

    def load(self, case: Case | None = None) -> list[Guest]:
        """The guest on each target, as a case needs it.

        The user's own base must be met. A case's is used only where it can be.
        """
        case = self.case(case)
        guests = self._as_written(case)
        if case.array_size is None or self.spec.traced:
            return guests
        return [self._resized(guest, case, case.array_size) for guest in guests]

    def _resized(self, guest: Guest, case: Case, size: int) -> Guest:
        if macro := self.size_macro(guest, case):
            return macro.guest_with(size)
        note = "--brk-limit changes nothing here, since no macro was found to set the heap's size"
        return replace(guest, notes=(note,)) if guest.source.has_fixed_size else guest

    def size_macro(self, guest: Guest, case: Case) -> SizeMacro | None:
        def rebuild(macro: str, value: int) -> Guest:
            extra = replace(self.spec.extra, redefined=(macro, value))
            request = replace(self, spec=replace(self.spec, extra=extra))
            return request.on(guest.image.target.name)._as_written(case)[0]

        return size_macro(guest, rebuild)

    def _as_written(self, case: Case) -> list[Guest]:
        required = self.overrides.base
        targets = self.spec.targets or ((case.target,) if case.target else ())
        limit = case.conditions.limit or 0
        spec = replace(self.spec, targets=targets, own_sbrk=case.own_sbrk, ram_size=limit)
        guests = load_guests(spec, case.start if case.base is None else case.base, required)
        for guest in guests:
            if required not in (None, guest.layout.start):
                raise BrklabError(
                    f"the break of {guest.image.name} cannot start at {required:#x}: "
                    f"its heap is linked to start at {guest.layout.start:#x}, after the bss"
                )
        if spec.traced:
            return guests
        if case.max_instructions:
            bound = InstructionBound(case.max_instructions)
            guests = [replace(guest, bound=bound) for guest in guests]
        for guest in guests:
            require_init(guest, case.conditions.limit)
        return list(map(with_static_heap, guests))

    def counted(self, guest: Guest, *cases: Case) -> frozenset[str]:
        """For calls that brklab makes. A heap that never frees is spared `no-progress` unasked."""
        selection = self.selection.with_checks_of(*cases)
        if guest.bound:
            selection = selection.naming("too-slow")
        elif selection.names_any(frozenset({"too-slow"})):
            raise BrklabError("too-slow needs a bound: give --max-instructions")
        counted = selection.counted(guest.allocator.contract, driven=True)
        spared = {"no-progress"} - selection.only - selection.also
        return counted - spared if counted & spared and never_frees(guest) else counted

    def with_races(self, wanted: bool = True) -> "Request":
        """To ask for races is to name their check."""
        return replace(self, selection=self.selection.naming("race")) if wanted else self

    def with_memcheck(self) -> "Request":
        also = self.selection.also | MEMCHECKS
        return replace(self, selection=replace(self.selection, also=also))

    def on(self, *targets: str) -> "Request":
        return replace(self, spec=replace(self.spec, targets=targets))

    def traced(self) -> "Request":
        """For a whole program, whose own main makes the calls."""
        if self.spec.call_budget:
            raise BrklabError(
                "--call-budget is for calls that brklab makes; a program has --budget"
            )
        if self.overrides.max_instructions:
            raise BrklabError(
                "--max-instructions is for calls that brklab makes; "
                "save a program's calls with --trace, and replay those"
            )
        return replace(self, spec=replace(self.spec, traced=True))

    def finish(self, run: Run, guest: Guest) -> Run:
        """Set known findings aside, and write reproducers for the others if that was asked."""
        run = self.baseline.excuse(replace(run, notes=(*guest.notes, *run.notes)))
        if self.reproducer is None:
            return run
        from brklab._api.reproducers import write_reproducers

        return write_reproducers(self.reproducer, guest, run)


def as_list(values: Iterable[PathLike] | PathLike) -> list[str]:
    """A lone string stands for a list of one, and not for its letters."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [str(values)]
    return [str(value) for value in values]


def _names(values: Iterable[str]) -> list[str]:
    return [name.strip() for value in as_list(values) for name in value.split(",") if name.strip()]


def _paths(values: Iterable[PathLike]) -> tuple[Path, ...]:
    paths = tuple(map(Path, as_list(values)))
    for path in paths:
        if not status_of(path):
            raise BrklabError(f"{path} does not exist")
    return paths


def request_for(guest: PathLike, options: Options) -> Request:
    for key in options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {key!r}")
    segment, sbrk = options.get("segment"), options.get("sbrk")
    if segment not in (None, "shared", "private") or sbrk not in (None, "model", "own"):
        raise BrklabError("segment is shared or private, and sbrk is model or own")
    base, limit = options.get("brk_base"), options.get("brk_limit")
    if not 0 <= (base or 0) <= WORD_MAX or not 0 <= (limit or 0) <= WORD_MAX:
        raise BrklabError("the break's base and limit must fit in 32 bits")
    database = options.get("compile_commands")
    extra = Sources(
        _paths(options.get("sources", ())),
        _paths(options.get("include", ())),
        tuple(as_list(options.get("define", ()))),
        _paths(options.get("preinclude", ())),
        compile_commands=_paths([database])[0] if database else None,
    )
    baseline, targets = options.get("baseline"), tuple(_names(options.get("targets", ())))
    if preset := (options.get("preset") or "").lower():
        preset_named(preset)
    if (call_budget := options.get("call_budget")) is not None and call_budget < 1:
        raise BrklabError("--call-budget must be at least 1 instruction")
    if (most := options.get("max_instructions")) is not None and most < 1:
        raise BrklabError("--max-instructions must be at least 1")
    return Request(
        GuestSpec(str(guest), targets, extra, preset=preset, call_budget=call_budget),
        Selection.of(*(_names(options.get(key, ())) for key in _SELECTING)),
        Overrides(segment, limit, base, None if sbrk is None else sbrk == "own", most),
        read_baseline(baseline) if baseline else Baseline(),
        options.get("reproducer"),
    )
