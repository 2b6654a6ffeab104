"""`compare`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO, Unpack

from msgspec.structs import replace

from brklab._allocator.code_size import code_size
from brklab._allocator.signature import is_built
from brklab._allocator.source import GivenPool, LinuxBreak
from brklab._allocator.substitutes import with_substitutes
from brklab._api.options import Options, Request, as_list, request_for
from brklab._api.replay import guests_with_cases, replay_on
from brklab._checks.findings import Result, Run, Sizing
from brklab._checks.traits import InstructionBound
from brklab._errors import BrklabError
from brklab._files import PathLike
from brklab._image.build import is_supplied
from brklab._image.model import Symbol
from brklab._loader.guest import Guest, require_allocator
from brklab._process.stacks import is_library
from brklab._report.progress import ProgressLine
from brklab._search.sizing.smallest import SizeSearch
from brklab._search.sizing.workload import Workload, peak_live, without_queries
from brklab._text import count
from brklab._trace.calls import read_calls
from brklab._trace.case import Case, Overrides
from brklab._trace.events import Call, Event
from brklab._trace.ops import ALLOCATING
from brklab._words import MIB, WORD_MAX

_SLOW_CHECKS = frozenset({"over-read", "stray-write", "statistics"})
_LEAST_REACH, _GREATEST_REACH, _REACH_PER_LIVE_BYTE = 16 * MIB, 1024 * MIB, 256


def compare(
    workload: PathLike,
    *guests: PathLike | Iterable[PathLike],
    log: TextIO | None = None,
    **options: Unpack[Options],
) -> Result:
    """Size and time each guest's heap on the calls in a script, case, trace or Go debug log.

    There is a run for each guest and target. Its figures are those of a replay under `options`,
    and it also has a `smallest_heap`. Progress is printed on `log`.
    """
    names = dict.fromkeys(name for each in guests for name in as_list(each))
    if not names:
        raise BrklabError("give at least one guest after the workload")
    requests, cases = [request_for(name, options) for name in names], read_calls(workload)
    if not all(any(step.op in ALLOCATING for step in case.steps) for case in cases.values()):
        raise BrklabError(f"{workload} allocates nothing, so there is no heap to size")
    # A guest that cannot be built is reported before any time is spent on the others.
    loaded = [
        (each, *pair)
        for each in requests
        for pair in guests_with_cases(each, cases, as_recorded=True)
    ]
    for _, guest, _ in loaded:
        require_allocator(guest)
    runs = []
    with ProgressLine(log) as progress:
        for request, guest, case in loaded:
            name = _short_name(request.spec.name, names)
            progress.stage(f"{name} on {guest.image.target.name}")
            # The results in a log are another allocator's.
            case = replace(case, steps=tuple(replace(step, expected=None) for step in case.steps))
            sizing = Sizing(name, peak_live(case))
            case = with_substitutes(case, guest.allocator)
            runs.append(_sized(_timed(request, guest, case, sizing), request, guest, case))
    return Result(tuple(runs))


def _short_name(path: str, paths: Iterable[str]) -> str:
    """The file's own name, unless another guest has that too."""
    name = Path(path).name
    return name if name and [Path(each).name for each in paths].count(name) == 1 else path


def _percentile(ordered: Sequence[int], percent: int) -> int:
    """By nearest rank, so it is a count that some call did take."""
    return ordered[max(math.ceil(len(ordered) * percent / 100) - 1, 0)]


def _timed(request: Request, guest: Guest, case: Case, sizing: Sizing) -> Run:
    counts: dict[str, list[int]] = {}
    called = {function.address for function in guest.allocator.init}

    def note(event: Event) -> None:
        if isinstance(event, Call) and event.instructions is not None:
            counts.setdefault(event.op, []).append(event.instructions)
            called.add(event.entry.pc)

    skipped = request.selection.skip | _SLOW_CHECKS | (set() if guest.bound else {"too-slow"})
    request = replace(request, selection=replace(request.selection, skip=skipped))
    counting = replace(without_queries(guest), bound=guest.bound or InstructionBound(WORD_MAX))
    run = replay_on(counting, case, request, note, watch=False)
    ordered = {op: sorted(each) for op, each in sorted(counts.items())}
    curves = {op: [_percentile(each, n) for n in range(101)] for op, each in ordered.items()}
    return replace(
        run,
        guest=request.spec.name,
        code_size=_code_size(guest, called),
        instructions={
            op: {"median": curve[50], "p99": curve[99], "max": curve[100]}
            for op, curve in curves.items()
        },
        _sizing=replace(sizing, percentiles=curves),
    )


def _code_size(guest: Guest, called: set[int]) -> int:
    """Without sbrk, the stubs, and the library routines that any program has."""
    image, allocator, sbrk = guest.image, guest.allocator, guest.source.sbrk
    others = {address for address, _ in allocator.stubs} | {sbrk and sbrk.address}

    def is_own(function: Symbol) -> bool:
        file = image.entry_site(function.address).file
        if allocator.go:
            return file in allocator.go.files or function.address in called
        is_brklabs = is_built(image) and is_supplied(file)
        return not (function.address in others or is_library(function.name) or is_brklabs)

    return code_size(image, called, is_own)


def _sized(run: Run, request: Request, guest: Guest, case: Case) -> Run:
    assert run._sizing
    source, peak = guest.source, run._sizing.peak_live
    if refusal := _refusal(guest, case):
        return _noting(run, f"no heap can serve it: {refusal}")
    macro = request.size_macro(guest, case)
    if source.has_fixed_size and not macro:
        return _noting(run, *_fixed_size(run))
    most = reach = min(max(_LEAST_REACH, _REACH_PER_LIVE_BYTE * peak), _GREATEST_REACH)
    pools = 1
    if isinstance(source, GivenPool):
        most, pools = min(reach, source.limit), max(source.count, case.conditions.regions)
    workload = Workload(guest, case, macro, reach)
    search = workload.search(peak // pools, most, run.peak_break)
    if all(search.tried.values()) and workload.ignores_the_limit():
        return _noting(run, *_fixed_size(run))
    smallest = search.smallest
    if smallest and run.failed:
        smallest_guest = macro.guest_with(smallest) if macro else guest
        run = _timed_again(run, request, smallest_guest, case.under(Overrides(limit=smallest)))
    assert run._sizing
    run = replace(run, smallest_heap=smallest, _sizing=replace(run._sizing, tried=search.tried))
    run = _noting(run, _what_was_tried(search))
    if not smallest:
        return run
    notes = [f"the smallest heap has {macro.setting(smallest)}"] if macro else []
    notes += [f"each of its {pools} pools has that size"] * (pools > 1)
    if isinstance(source, LinuxBreak) or smallest * pools < peak:
        return _noting(run, *notes, "it also has memory that the limit does not count")
    return _noting(replace(run, overhead=smallest * pools / peak - 1 if peak else None), *notes)


def _noting(run: Run, *notes: str) -> Run:
    return replace(run, notes=(*run.notes, *notes))


def _timed_again(run: Run, request: Request, guest: Guest, case: Case) -> Run:
    """Where allocations failed, the calls that were made are not the workload's."""
    assert run._sizing
    served = _timed(request, guest, case, run._sizing)
    run = _noting(run, "instructions were counted on the smallest heap, where nothing fails")
    return replace(
        run, instructions=served.instructions, code_size=served.code_size, _sizing=served._sizing
    )


def _refusal(guest: Guest, case: Case) -> str:
    """Why some block of the workload is too large to be asked for."""
    allocator = guest.allocator
    large = (step for step in case.steps if step.wanted > allocator.min_size)
    return next(filter(None, map(allocator.objection, large)), "")


def _fixed_size(run: Run) -> Iterator[str]:
    yield "its heap was not sized: --brk-limit does not change the memory that it uses"
    if not run.failed:
        yield f"its blocks reached {run.peak_break:,} bytes into that heap"


def _what_was_tried(search: SizeSearch) -> str:
    tried, smallest = search.tried, search.smallest
    text = f"tried {count(len(tried), 'size')} from {min(tried):,} to {max(tried):,} bytes"
    if smallest is None:
        return f"{text}, and none served every allocation"
    if failed := [size for size in tried if size > smallest and not tried[size]]:
        return (
            f"{text}; a larger heap is not always enough: {len(failed)} failed, "
            f"the largest at {max(failed):,}"
        )
    return f"{text}; each larger one served too"
