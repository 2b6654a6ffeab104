"""What a run gives back."""

from typing import Literal

from msgspec import Struct, field

from brklab._allocator.call import Function
from brklab._checks.catalog import CHECKS
from brklab._trace.case import Case, Conditions
from brklab._trace.events import Lines, Stack
from brklab._trace.script import parse_script

Word = int | Literal["cursor", "high_water", "free_list"]
"""A word in guest memory: its address, or which of an arena's variables it is."""


class Row(Struct, frozen=True):
    """One step of the history: the call, what it returned, and what moved."""

    number: int
    call: str
    result: str
    moves: str


class Span(Struct, frozen=True):
    name: str
    start: int
    size: int
    state: Literal["live", "freed", "new", "harmed"]


class Evidence(Struct, frozen=True):
    """What reports show of a finding. `label` goes under the blamed line, the top of `stack`.

    It showed in call `step`, and that line ran in call `blamed_step`; or, if it was traced back to
    another call, in `origin_step`, which the label then names.
    Where that line was looked for afterwards, it may be a guess, and `function_called` identifies
    the fault in its place.
    `spans` and `marks` make the picture. `related` are other places, each with a caption.
    `source` is the blamed line; without it, `listing` holds a few disassembled instructions.
    `address`, `extent`, `words` and `query` are as in a `Violation`. It showed only once the
    allocation with the number `made_to_fail` had been made to fail.
    """

    step: int = 0
    blamed_step: int = 0
    stack: Stack = ()
    label: str = ""
    function_called: str = ""
    is_guess: bool = False
    details: tuple[str, ...] = ()
    rows: tuple[Row, ...] = ()
    spans: tuple[Span, ...] = ()
    marks: tuple[tuple[int, str], ...] = ()
    related: tuple[tuple[str, Stack], ...] = ()
    source: str = ""
    listing: tuple[str, ...] = ()
    conditions: Conditions = field(default_factory=Conditions)
    shrunk_from: int = 0
    notes: tuple[str, ...] = ()
    address: int | None = None
    extent: int = 0
    words: tuple[Word, ...] = ()
    query: Function | None = None
    made_to_fail: int = 0
    origin_step: int | None = None


class Finding(Struct, frozen=True):
    """A broken rule. `file` is empty, and `line` 0, without debug information.

    `steps` are lines of a call script that lead to it; `case` is where a search saved them.
    """

    check: str
    message: str
    function: str
    file: str
    line: int
    steps: tuple[str, ...] = ()
    case: str | None = None
    _evidence: Evidence = field(default_factory=Evidence)


Identity = tuple[str, str]
"""A check, and the function that broke it."""
Places = tuple[tuple[str, int], ...]
FaultKey = tuple[Identity, Places]
State = Literal["fixed", "remaining", "introduced"]


def identity(finding: Finding) -> Identity:
    """Two findings with one identity are the same fault. Addresses differ between CPUs."""
    return finding.check, finding._evidence.function_called or finding.function


def fault_key(finding: Finding, *, by_line: bool = False) -> FaultKey:
    """What tells findings apart: one function may misuse the heap, or a NULL, in many places."""
    evidence = finding._evidence
    frames = max(CHECKS[finding.check].frames, by_line or evidence.made_to_fail > 0)
    return identity(finding), places_of(evidence.stack, frames)


def places_of(stack: Stack, frames: int) -> Places:
    """The innermost lines of a stack. Targets differ above `main`, and so that is left out."""
    places: Places = ()
    for site in stack[:frames]:
        places += ((site.function, site.line or site.offset),)
        if site.function == "main":
            break
    return places


def case_of(finding: Finding) -> Case | None:
    """The calls that lead to a finding, if they are known and can be made again."""
    if CHECKS[finding.check].traced_only or not finding.steps:
        return None
    steps = parse_script("\n".join(finding.steps), "the finding").steps
    return Case(steps, finding._evidence.conditions)


class Proof(Struct, frozen=True):
    """What `prove` made of one function: so many `paths`, on so many `heaps`.

    It is `complete` only if every path was followed, and none failed. `failed` names the checks
    that some did fail. `unfinished` says why a path was left.
    """

    function: str
    heaps: int
    paths: int
    complete: bool
    failed: tuple[str, ...] = ()
    unfinished: str = ""


class Sizing(Struct, frozen=True):
    """For `compare`'s table and plots, in which the guest has a short `name`.

    `peak_live` is the workload's own, as if no allocation had failed. `percentiles` has each
    operation's instructions, from 0 to 100. `tried` says of each heap size whether it served.
    """

    name: str
    peak_live: int
    percentiles: dict[str, list[int]] = {}
    tried: dict[int, bool] = {}


class Run(Struct, frozen=True, kw_only=True):
    """What happened on one target.

    `calls` counts allocator calls. Of the allocations among them, `succeeded` gave a block, and
    `failed` asked for one byte or more and gave none.
    `results` (replay) is what each allocating call returned, 0 for failure. `peak_break` is the
    most memory taken from the break or the pool, `peak_live` the most bytes in live blocks, and
    `fragmentation` the share of the former that the latter left unused; or, if that is more, the
    share that was unused when an allocation failed with room to spare. `failure` says why a
    run without findings still does not pass. `notes` state its bounds. `matched` counts the
    results that agree with a log's, and `known` holds the findings that a baseline excuses.
    After a search, `lines_run` of the allocator's `lines` have run, if it has a line table.
    `interleavings` counts the ways that were tried for one call to interrupt another.
    After `prove`, `proofs` has each function's verdict.

    After `compare`, `smallest_heap` is the least size that was found to serve `guest`'s calls, and
    `overhead` the share by which that exceeds the workload's peak live bytes. `instructions` has
    each operation's `median`, `p99` and `max`, and `code_size` is in bytes.
    """

    target: str
    calls: int = 0
    succeeded: int = 0
    failed: int = 0
    results: tuple[int, ...] = ()
    findings: tuple[Finding, ...] = ()
    checks: tuple[str, ...] = ()
    peak_break: int = 0
    peak_live: int = 0
    failure: str = ""
    notes: tuple[str, ...] = ()
    matched: int | None = None
    orders: int | None = None
    known: tuple[Finding, ...] = ()
    fixed: tuple[str, ...] | None = None
    remaining: tuple[str, ...] | None = None
    introduced: tuple[str, ...] | None = None
    placement_changed: bool | None = None
    lines_run: int | None = None
    lines: int | None = None
    interleavings: int | None = None
    proofs: tuple[Proof, ...] | None = None
    guest: str | None = None
    smallest_heap: int | None = None
    overhead: float | None = None
    instructions: dict[str, dict[str, int]] | None = None
    code_size: int | None = None
    _sizing: Sizing | None = None
    _coverage: tuple[Lines, ...] = ()
    _states: tuple[tuple[Identity, State], ...] = ()
    _out_of_memory: bool = False
    _calls_before_main: int = 0
    _unused_at_failure: float = 0.0
    _is_search: bool = False

    @property
    def _label(self) -> str:
        """What tells it from the other runs of its result."""
        return f"{self._sizing.name} on {self.target}" if self._sizing else self.target

    @property
    def fragmentation(self) -> float:
        at_peak = 1 - self.peak_live / self.peak_break if self.peak_break else 0.0
        return max(at_peak, self._unused_at_failure)


class Result(Struct, frozen=True):
    """One `Run` for each target."""

    runs: tuple[Run, ...]

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(finding for run in self.runs for finding in run.findings)

    @property
    def passed(self) -> bool:
        return not any(run.findings or run.failure for run in self.runs)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what had been found by then."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result
