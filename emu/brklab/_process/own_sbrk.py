"""Running the guest's own sbrk, and watching what it answers.

Where it keeps the break for itself, its answers become `Brk` events. brklab then answers -1 in its
place only to inject a refusal, or to keep it within a limit that it cannot know.
"""

from typing import NamedTuple

from brklab._allocator.source import LinkerRegion, OwnSbrk
from brklab._checks.rules.sbrk import FAILURE, SbrkRule
from brklab._kernel.segment import BELOW_START, NO_KERNEL_MEMORY, NO_MEMORY, Move, Segment
from brklab._loader.linker_symbols import array_at
from brklab._machine.calls import CallHooks
from brklab._machine.convention import C, return_point
from brklab._process.process import Process
from brklab._text import count
from brklab._trace.events import Fault, Stack
from brklab._words import signed

GUEST_REFUSED = "the guest's sbrk returned -1"
MOVED_BYTES = 16
"""What goes with a stack pointer that is moved: any return address and arguments."""


def board_stack(top: int, sp: int) -> int:
    """Where a stack pointer moves to, with its alignment kept, on a stack that ends at `top`."""
    return (top - 48) & -16 | sp & 15


class _Open(NamedTuple):
    """A call in progress. `sp` is the stack pointer that its caller expects back."""

    increment: int
    callers: Stack
    sp: int
    refusals: int


class SbrkWatch:
    """The hooks on a guest's own sbrk.

    After one broken rule the break is anybody's guess, so the rest of that run goes unjudged.
    """

    def __init__(self, process: Process) -> None:
        assert process.source.watched_sbrk
        self._process, self._function = process, process.source.watched_sbrk
        self._own = process.source if isinstance(process.source, OwnSbrk) else None
        self._segment: Segment | None = None
        self._hooks = CallHooks(process.machine, self._leave, stack_moves=True)
        self._hooks.on_call(self._function.address, self._enter)

    def _begin(self, segment: Segment) -> None:
        self._segment, self._top = segment, segment.top
        self._rule = SbrkRule(segment.start if self._own else None, self._process.source.grain)
        self._hooks.open.clear()
        self._broken = False

    def current_rule(self) -> SbrkRule:
        """It starts afresh with each run, and if a program has moved the break without sbrk."""
        segment = self._process.segment
        if segment is not self._segment or (segment.top != self._top and not self._hooks.open):
            self._begin(segment)
        return self._rule

    def _enter(self) -> _Open | None:
        process, machine, segment = self._process, self._process.machine, self._process.segment
        self.current_rule()
        if self._hooks.open or self._broken:
            return None
        increment = signed(self._function.read_arguments(machine)["size"])
        returns_to, sp = return_point(machine)
        if error := self._refusal(increment, scripted=returns_to == machine.home):
            self._record(increment, segment.top, error, process.stacks.callers())
            C.return_now(machine, FAILURE)
            return None
        call = _Open(increment, process.stacks.callers(), sp, process.refusals)
        process.in_own_sbrk = True
        if self._own and self._own.sp:
            self._move_stack(self._own.sp)
        return call

    def _refusal(self, increment: int, *, scripted: bool) -> str:
        segment, rule = self._process.segment, self._rule
        if increment < 0 and scripted and rule.start is not None:
            # To give back more than one took is the caller's mistake, and few sbrks look for it.
            return BELOW_START if rule.low + increment < rule.start else ""
        if increment <= 0 or not self._own:
            return ""
        if segment.refuse_next or segment.refuse_all:
            segment.refuse_next = False
            return NO_KERNEL_MEMORY
        if self._enters_stack(rule.low + increment):
            return ""
        wall = self._own.wall or 0
        past_limit = segment.highest < min(rule.high + increment, wall)
        return NO_MEMORY if past_limit and rule.low + increment <= wall else ""

    def _enters_stack(self, top: int) -> bool:
        """Whether this break would be a `stack-reserve` fault, and no lower limit forbids it."""
        process, limit = self._process, self._own.stack_limit if self._own else 0
        return process.judges_stack and 0 < limit < top and process.segment.cap >= limit

    def _move_stack(self, top: int) -> None:
        """Only sbrk runs on the board's stack, so that no other frame can land on the heap."""
        machine = self._process.machine
        sp = board_stack(top, machine.sp)
        for offset in range(0, MOVED_BYTES, 4):
            machine.memory.set_word(sp + offset, machine.peek(machine.sp + offset) or 0)
        machine.set_register(machine.target.registers.sp, sp)

    def _leave(self, call: _Open) -> None:
        process, machine = self._process, self._process.machine
        process.in_own_sbrk = False
        if process.segment is not self._segment:
            return
        machine.set_register(machine.target.registers.sp, call.sp)
        answer, increment = self._function.read_result(machine, {}), call.increment
        excused = process.refusals != call.refusals
        if message := self._rule.judge(increment, answer, self._memory(answer), excused=excused):
            self._fault("sbrk-contract", message, call)
        elif self._own and answer != FAILURE and self._enters_stack(answer + increment):
            depth = count(answer + increment - self._own.stack_limit, "byte")
            message = f"sbrk({increment}) put the break {depth} into the reserved stack"
            self._fault("stack-reserve", message, call)
        elif answer == FAILURE:
            if increment and not excused:
                self._record(increment, process.segment.top, GUEST_REFUSED, call.callers)
        elif self._own and (increment or answer != process.segment.top):
            self._record(increment, answer + increment, "", call.callers)
        self._top = process.segment.top

    def _fault(self, check: str, message: str, call: _Open) -> None:
        self._broken, process = True, self._process
        entry = process.image.entry_site(self._function.address)
        process.emit(Fault(process.step, check, message, (entry, *call.callers)))

    def _memory(self, answer: int) -> range:
        segment = self._process.segment
        fixed = self.fixed_memory(self._rule.start or answer)
        return range(segment.start, segment.top) if fixed is None else fixed

    def fixed_memory(self, first: int) -> range | None:
        """What an sbrk whose break began at `first` may give out; None if that is the kernel's."""
        segment = self._process.segment
        if self._own:
            return range(segment.start, self._own.wall or segment.highest)
        if isinstance(source := self._process.source, LinkerRegion):
            return range(source.start, source.end)
        if first < segment.start and (array := array_at(self._process.image, first)):
            return range(array.address, array.address + array.size)
        return None

    def _record(self, increment: int, new: int, error: str, callers: Stack) -> None:
        process = self._process
        old, process.segment.top = process.segment.top, new
        move = Move(old + increment if error else new, old, new, 0, error)
        process.record(move, process.stacks.past_wrappers(callers))
