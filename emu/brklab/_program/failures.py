"""`--fail-alloc`: making one allocation fail, and telling whether the program gave up in order."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from brklab._checks.findings import Finding
from brklab._checks.judge import Judge
from brklab._checks.rules.errno import ENOMEM
from brklab._image.libraries import has_own_line, own_frames
from brklab._image.places import frame
from brklab._machine.memory import READ_WRITE
from brklab._process.errno import ERRNO_GETTERS, errno_variable
from brklab._process.process import Process
from brklab._program.c_tracer import CTracer
from brklab._program.detours import Calls
from brklab._program.entries import OpenCall
from brklab._program.firmware.waiting import has_halted
from brklab._program.launch import ProgramEnd
from brklab._text import count
from brklab._trace.events import Call, Emit, Event, Header
from brklab._trace.forms import throws
from brklab._trace.ops import ALLOCATING, Op

FAILURE_HOOK = "vApplicationMallocFailedHook"
"""FreeRTOS calls this before it returns NULL."""
_TRAP = re.compile(r"breakpoint|ud2|udf|trap|undefined instruction")
_STACKS_KEPT = 100_000


def _can_fail(op: Op, form: str, size: int) -> bool:
    """A throwing new cannot be failed from outside, but the malloc that it calls can."""
    return op in ALLOCATING and not throws(form) and bool(size or op != "realloc")


class AllocatingStacks:
    """It follows a run's events on their way to `sink`. Recursion makes no stack a new one."""

    def __init__(self, sink: Emit | None) -> None:
        self._sink, self._allocations = sink, 0
        self._firsts: dict[tuple[int, ...], tuple[int, Call]] = {}

    def observe(self, event: Event) -> None:
        if self._sink:
            self._sink(event)
        if type(event) is Header:
            self._allocations, self._firsts = 0, {}
        elif type(event) is Call and event.op in ALLOCATING:
            self._allocations += 1
            fits = len(self._firsts) < _STACKS_KEPT
            if fits and event.result and _can_fail(event.op, event.form, event.size):
                places = tuple(dict.fromkeys(site.pc for site in event.stack))
                self._firsts.setdefault(places, (self._allocations, event))

    def first_allocations(self, calls_before_main: int) -> list[int]:
        """The number of the first allocation that succeeded with each stack.

        What a library allocates for its own start-up is not the program's to check.
        """
        return [
            number
            for number, call in self._firsts.values()
            if call.step > calls_before_main or has_own_line(call.stack)
        ]


class FailingAllocation:
    """It fails the allocation with this `number`, from 1, as the allocator itself would."""

    def __init__(self, process: Process, tracer: CTracer, judge: Judge, number: int) -> None:
        self._process, self._tracer, self._judge, self._number = process, tracer, judge, number
        self._failed: OpenCall | None = None
        self._otherwise: Callable[[OpenCall], object] | None = tracer.on_entry
        self._earlier_findings, self._in_hook = 0, False
        tracer.on_entry = self._enter

    def _enter(self, opened: OpenCall) -> None:
        entry, is_due = opened.entry, self._judge.heap.blocks.allocations + 1 == self._number
        if is_due and not self._failed and _can_fail(entry.op, entry.form, opened.size):
            self._failed, self._earlier_findings = opened, len(self._judge.findings)
            opened.stage, status = "made-to-fail", ENOMEM if entry.function.passes == 0 else 0
            self._tracer.detours.take(self._tell(), partial(self._tracer.answer, opened, status))
        elif self._otherwise:
            self._otherwise(opened)

    def _tell(self) -> Calls:
        """Set errno, and call the program's own hook."""
        process, getter = self._process, self._process.image.function(*ERRNO_GETTERS)
        errno = (yield getter.address, ()) if getter else errno_variable(process)
        if errno and process.memory.allows(errno, 4, READ_WRITE):
            process.memory.set_word(errno, ENOMEM)
        if hook := process.image.function(FAILURE_HOOK):
            self._in_hook = True
            yield hook.address, ()
            self._in_hook = False

    def excused(self, end: ProgramEnd) -> ProgramEnd:
        """A good end in place of a bad one that the program chose."""
        if not self._is_deliberate(end):
            return end
        how = f"exit status {end.status}"
        if end.fault:
            how = "it halted" if end.has_spent_budget else end.fault.message
        notes = (*end.notes, f"the program gave up in good order: {how}")
        return ProgramEnd("", notes=notes, has_given_up=bool(end.fault))

    def _is_deliberate(self, end: ProgramEnd) -> bool:
        """Whether the program exited, aborted, trapped or halted.

        An assertion that fails after further calls is about something other than the NULL.
        """
        fault = end.fault
        if not self._failed or end.limit or (fault and fault.step and not self._in_hook):
            return False
        if fault is None:
            return bool(end.status)
        if fault.check == "abort":
            return self._judge.calls <= self._failed.step or not fault.message.startswith("assert")
        if fault.check == "hang":
            return self._in_hook or has_halted(self._process.machine)
        return fault.address is None and bool(_TRAP.search(fault.message))

    def marked(self, findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
        """Those that came after the failure name it."""
        earlier = self._earlier_findings if self._failed else len(findings)
        return (*findings[:earlier], *map(self._mark, findings[earlier:]))

    def _mark(self, finding: Finding) -> Finding:
        assert self._failed
        evidence, stack = finding._evidence, own_frames(self._failed.stack)
        failure = f"allocation {self._number} was made to fail"
        place = f" in {frame(stack[0])}" if stack else ""
        related = (*evidence.related, (failure, stack))
        return replace(
            finding,
            message=f"{finding.message}, after {failure}{place}",
            _evidence=replace(evidence, related=related, made_to_fail=self._number),
        )

    def notes(self) -> Iterator[str]:
        made = self._judge.heap.blocks.allocations
        if self._failed:
            places = (f", at {frame(site)}" for site in own_frames(self._failed.stack))
            yield f"allocation {self._number} was made to fail{next(places, '')}"
        elif made < self._number:
            yield f"nothing was made to fail: the program made only {count(made, 'allocation')}"
        else:
            yield f"nothing was made to fail: allocation {self._number} cannot return NULL"
