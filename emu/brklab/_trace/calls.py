"""Getting steps from any file that holds calls, and from the events of a run."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from brklab._errors import BrklabError
from brklab._files import PathLike, read_text
from brklab._trace.blocks import Change, LiveBlocks
from brklab._trace.case import Case, Conditions
from brklab._trace.events import Brk, Call, Event, Header, Interruption, Refusal, Steal
from brklab._trace.file import parse_trace
from brklab._trace.golog import is_go_log, parse_go_log
from brklab._trace.ops import ALLOCATING
from brklab._trace.script import LINE_LIMIT, STEP_LIMIT, lines_of, parse_script
from brklab._trace.steps import Step, step_of
from brklab._words import MIB, PAGE, WORD_MAX, page_up

FILE_LIMIT = 256 * MIB
LINES_LIMIT = 10_000_000


class StepRecorder:
    """Follows one run's events, and keeps the steps that would make its calls again.

    A step's `line` is the number of its call. `strangers` are frees of no live block.
    """

    def __init__(self, header: Header) -> None:
        self.header = header
        self.steps: list[Step] = []
        self.strangers: list[Call] = []
        self._blocks = LiveBlocks(frees_pages=header.contract == "go")
        self._interruption: Interruption | None = None

    def observe(self, event: Event) -> None:
        if isinstance(event, Refusal):
            self.steps.append(Step("refuse_brk"))
        elif isinstance(event, Steal):
            self.steps.append(Step("steal", event.size))
        elif isinstance(event, Brk):
            if not event.step and (self.header.driven or self.header.contract == "none"):
                self.steps.append(Step("brk", event.request))
        elif isinstance(event, Interruption):
            call, self._interruption = event.call, event
            name = call.name if call.op in ALLOCATING else ""
            self._add(call, name, self._blocks.interrupt(call), "")
        elif isinstance(event, Call):
            self._call(event)

    def _call(self, call: Call) -> None:
        if self.header.contract == "go" and call.op == "free":
            for edge in call.pointer, call.pointer + page_up(call.size):
                self._split_at(edge, call.step)
        name = self._blocks.name_for(call) if call.op in ALLOCATING else ""
        change, interruption = self._blocks.apply(call), self._interruption
        if interruption and interruption.call.step == call.step:
            self._interruption = None
        else:
            self._add(call, name, change, interruption.place if interruption else "")

    def _add(self, call: Call, name: str, change: Change, place: str) -> None:
        if change.stray:
            self.strangers.append(call)
            return
        for block in change.ended or (change.given,):
            step = step_of(call, name, block.name if block else "")
            self.steps.append(replace(step, line=call.step, interrupts=place))

    def _split_at(self, address: int, line: int) -> None:
        """A step frees a whole block, so a free of some pages first makes a block of them."""
        block = next(self._blocks.touching(address, address + 1), None)
        if block and (offset := address - block.start) and not offset % PAGE:
            _, upper = self._blocks.split(block, offset, f"{block.name}_{offset // PAGE}")
            self.steps.append(Step("split", offset, upper.name, block.name, line=line))


def _cases_of_trace(events: Iterable[Event], origin: str) -> dict[str, Case]:
    """The first run for each target."""
    recorders: dict[str, StepRecorder] = {}
    current = None
    for event in events:
        if isinstance(event, Header):
            current = None if event.target in recorders else StepRecorder(event)
            recorders.update({event.target: current} if current else {})
        elif current:
            current.observe(event)
            if len(current.steps) > STEP_LIMIT:
                raise BrklabError(f"{origin}: a replay is limited to {STEP_LIMIT:,} steps")
    return {target: _case(recorder, origin) for target, recorder in recorders.items()}


def _case(recorder: StepRecorder, origin: str) -> Case:
    header = recorder.header
    for call in recorder.strangers:
        raise BrklabError(f"{origin}: call {call.step} frees unknown block {call.pointer:#x}")
    if not recorder.steps:
        raise BrklabError(f"{origin}: the {header.target} run in this trace has no calls")
    numbers = [header.start - header.offset, header.offset, header.limit or 0]
    numbers += [abs(s.size) if s.op == "sbrk" else s.size | s.extra for s in recorder.steps]
    if not all(0 <= number <= WORD_MAX for number in numbers):
        raise BrklabError(f"{origin}: the trace has a size or an address outside 32 bits")
    return Case(
        tuple(recorder.steps),
        Conditions.of(header),
        origin=origin,
        start=header.start - header.offset,
    )


def read_calls(path: PathLike) -> dict[str, Case]:
    """A script, case, Go log or trace. Only a trace has steps for each target; others use ""."""
    origin = "standard input" if str(path) == "-" else str(path)
    text = read_text(path, FILE_LIMIT)
    if max(text.count("\n"), text.count("\r")) > LINES_LIMIT:
        raise BrklabError(f"{origin} is longer than the limit of {LINES_LIMIT:,} lines")
    if re.search(r'^\s*\{|\{\s*"event"', text[:LINE_LIMIT]):
        return _cases_of_trace(parse_trace(map(str.encode, lines_of(text)), origin), origin)
    if "\0" in text:
        raise BrklabError(f"{origin} is not text; the guest comes first, then the file of calls")
    return {"": (parse_go_log if is_go_log(text) else parse_script)(text, origin)}
