"""Where a finding of one replay stops the next replay of the same case."""

from collections import Counter
from functools import cache, partial

from brklab._checks.findings import Finding
from brklab._debugger.debugger import Debugger
from brklab._debugger.points import on_touch
from brklab._image.disassembly import decoder_for
from brklab._process.process import Process
from brklab._trace.events import Damage, Event, Fault, Flagged, Stack

_LONGEST_INSTRUCTION = 15
_VISIT_LIMIT = 2000
"""Each visit is unwound, and a loop may run for millions."""
_SHORT_CASE = 64
"""Only in a case this short is a fault followed back to other calls."""


def _lines(stack: Stack) -> set[tuple[str, str, int]]:
    """A caller's pc may be that of any byte of its call."""
    return {(site.function, site.file, site.line) for site in stack}


def _size_at(process: Process, pc: int) -> int:
    decoder = decoder_for(process.image, thumb=process.machine.in_thumb)
    decoded = decoder.disasm_lite(process.image.read(pc, _LONGEST_INSTRUCTION), pc, 1)
    return next((int(size) for _, size, _, _ in decoded), 1)


class FindingStop:
    """A trial replay is given to `count_visits` and `learn`, and the debugged one to `place` and
    `observe`.

    A crash or a hang that is blamed where it happened stops there, and a bad load or store stops
    as it is made. Any other finding stops before the last visit to the blamed instruction in the
    blamed call; or, with no such visit, when the judge flags it.
    """

    def __init__(self, finding: Finding) -> None:
        self._finding, self._evidence = finding, finding._evidence
        origin, label = self._evidence.origin_step, self._evidence.label
        self._step = self._evidence.blamed_step if origin is None else origin
        self._label = label if origin is None else label.partition(", ")[2]
        self._is_death = self._is_access = self._is_shown = False
        self._visits = Counter[int]()
        self._hooks: list[int] = []

    def count_visits(self, process: Process) -> None:
        """A caller's site is the last byte of its call, so the instruction may start before it."""
        if not self._evidence.stack:
            return
        self._process, site = process, self._evidence.stack[0].pc
        size_at = cache(partial(_size_at, process))
        last_other = min(self._evidence.step, _SHORT_CASE)

        def reached(pc: int) -> None:
            step = process.step
            if (step != self._step and step > last_other) or self._visits[step] >= _VISIT_LIMIT:
                return
            if site < pc + size_at(pc) and self._has_blamed_callers():
                self._pc = pc
                self._visits[step] += 1
                if self._visits[self._step] == _VISIT_LIMIT:
                    process.machine.remove_hooks(hooks)

        first = max(site - _LONGEST_INSTRUCTION + 1, 0)
        hooks = [process.machine.on_instructions(reached, first, site + 1)]

    def learn(self, event: Event) -> None:
        evidence = self._evidence
        if isinstance(event, Fault) and event.check in ("crash", "hang"):
            self._is_death |= (event.stack, event.step) == (evidence.stack, self._step)
        elif isinstance(event, Damage) and event.stack:
            self._is_access |= (event.stack, event.address) == (evidence.stack, evidence.address)

    def place(self, process: Process, debugger: Debugger) -> None:
        self._process, self._debugger = process, debugger
        if self._is_access:
            at = self._evidence.address or 0
            watch = partial(on_touch, process.machine, start=at, end=at + 1, handle=self._touched)
            self._hooks = [watch("read"), watch("write")]
        elif self._visits and not self._is_death:
            self._step = self._step if self._step in self._visits else max(self._visits)
            self._visits_left = self._visits[self._step]
            self._hooks = [process.machine.on_code(self._pc, self._reached)]

    def observe(self, event: Event) -> None:
        if isinstance(event, Fault) and self._is_death and event.stack == self._evidence.stack:
            self._show(self._note())
        elif isinstance(event, Flagged) and event.message == self._finding.message:
            self.show_late()

    def show_late(self) -> None:
        self._show("the guest could not be stopped at the blamed line, and is past it")

    def _in_call(self) -> bool:
        return self._process.step == self._step

    def _touched(self, _address: int) -> None:
        if self._in_call() and self._process.stacks.of_access() == self._evidence.stack:
            self._show(self._note())

    def _has_blamed_callers(self) -> bool:
        stack = self._evidence.stack
        callers = _lines(tuple(site for site in stack if site.pc != stack[0].pc))
        return callers <= _lines(self._process.stacks.at_any_instruction())

    def _reached(self) -> None:
        if self._in_call() and self._has_blamed_callers():
            self._visits_left -= 1
            if not self._visits_left:
                self._show(self._note(self._visits[self._step]), between_instructions=True)

    def _note(self, visit: int = 1) -> str:
        when = f"step {self._step}" if self._step else "set-up"
        turn = f", on run {visit:,} of this instruction" if visit > 1 else ""
        return f"in {when}{turn}{': ' * bool(self._label)}{self._label}"

    def _show(self, note: str, *, between_instructions: bool = False) -> None:
        if not self._is_shown:
            self._is_shown, finding = True, self._finding
            self._process.machine.remove_hooks(self._hooks)
            self._debugger.stop_for(
                finding.check, finding.message, note, between_instructions=between_instructions
            )
