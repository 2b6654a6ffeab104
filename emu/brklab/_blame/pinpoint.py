"""Finding the line to blame when no store or brk request points at one.

The failing call is made again on a fresh machine, an instruction at a time, looking for the sum
that wrapped, the place where the block was chosen, or the last test before the call gave up.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from brklab._checks.catalog import CHECKS, Clue
from brklab._checks.findings import Finding
from brklab._checks.heap import HeapState
from brklab._exact.observer import Attempt, Observer
from brklab._exact.replay import Replayer
from brklab._image.operands import Operands, operands
from brklab._loader.guest import Guest
from brklab._process.process import Process
from brklab._trace.case import Case
from brklab._trace.events import Call, Stack
from brklab._words import WORD_MAX

_CALL_LIMIT = 2000
_INSTRUCTION_LIMIT = 3000
_NEAR = 1 << 16


class _Executed(NamedTuple):
    operands: Operands
    inputs: list[int]
    outputs: list[int]
    stack: Stack


def _wrapped(call: Call, done: _Executed) -> bool:
    mnemonic = done.operands.mnemonic
    if call.wanted > WORD_MAX:
        factor = call.size in done.inputs or call.count in done.inputs
        return factor and mnemonic.startswith(("mul", "imul", "umull", "mla"))
    if not mnemonic.startswith(("add", "lea", "inc")) or not done.outputs:
        return False
    result = done.outputs[0]
    # One addend may come from memory, where it shows only as a difference.
    hidden = [(result - value) & WORD_MAX for value in done.inputs] if mnemonic == "add" else []
    sizes = [value for value in done.inputs if abs(value - call.wanted) < _NEAR]
    return any(result < size - _NEAR for size in sizes) or (
        call.wanted in hidden and result < call.wanted
    )


def _chose_block(call: Call, done: _Executed) -> bool:
    return call.result in done.outputs


def _compared(_call: Call, done: _Executed) -> bool:
    return done.operands.mnemonic.startswith(("cmp", "cmn", "test", "tst", "teq", "cb"))


def _copied(_call: Call, done: _Executed) -> bool:
    return done.operands.mnemonic == "copy"


class _Pattern(NamedTuple):
    """How to follow a clue: blame the first instruction that `fits`, or the `last`.

    `frames` picks the part of its stack to show. A `certain` line is the fault itself: it replaces
    any other, and tells this fault from others.
    """

    fits: Callable[[Call, _Executed], bool]
    label: str
    last: bool = False
    frames: Callable[[Stack], Stack] = lambda stack: stack
    certain: bool = False


def _past_inlined(stack: Stack) -> Stack:
    """An inlined helper that only adds an offset says less than the line that uses it."""
    while len(stack) > 1 and stack[0].pc == stack[1].pc:
        stack = stack[1:]
    return stack


_PATTERNS: dict[Clue, _Pattern] = {
    "wrapped": _Pattern(_wrapped, "this wraps past 2^32", certain=True),
    "chosen": _Pattern(_chose_block, "the block's address comes from here", frames=_past_inlined),
    "uncleared": _Pattern(
        _chose_block, "nothing clears the block that this gives", frames=lambda stack: stack[-1:]
    ),
    "copied": _Pattern(_copied, "this copy"),
    "gave-up": _Pattern(_compared, "the last test that the call made", last=True),
}


class _Tracer(Observer):
    """The first instructions of one call, which it keeps in `executed`."""

    def __init__(self, step: int) -> None:
        self._step = step
        self.executed: list[_Executed] = []

    def begin(self, process: Process, heap: HeapState) -> None:
        self._process = process
        machine = process.machine
        self._decode = cache(lambda pc: operands(process.image, pc, thumb=machine.in_thumb))

    def before_call(self, attempt: Attempt) -> None:
        if attempt.call.step == self._step:
            self._hook = self._process.machine.on_instructions(self._before_instruction)
            self._process.machine.flush_code()

    def before_verdict(self, attempt: Attempt) -> None:
        self.call = attempt.call

    def _before_instruction(self, pc: int) -> None:
        process, machine, executed = self._process, self._process.machine, self.executed
        if executed:
            executed[-1].outputs.extend(map(machine.register, executed[-1].operands.writes))
        stack, function = process.stacks.of_access(), process.image.sites(pc)[-1].function
        copies = "memcpy" in function or "memmove" in function
        now = Operands("copy") if copies else self._decode(pc)
        executed.append(_Executed(now, list(map(machine.register, now.reads)), [], stack))
        if len(executed) == _INSTRUCTION_LIMIT:
            machine.remove_hook(self._hook)


def pinpointed(finding: Finding, guest: Guest, case: Case) -> Finding:
    """`case` must lead to the finding. It comes back as it was if there is no better line."""
    evidence, clue = finding._evidence, CHECKS[finding.check].clue
    if clue is None:
        return finding
    pattern = _PATTERNS[clue]
    vague = evidence.stack and not evidence.stack[0].offset
    if not (vague or pattern.certain) or not 0 < evidence.blamed_step <= _CALL_LIMIT:
        return finding
    tracer = _Tracer(evidence.blamed_step)
    Replayer(guest).replay(case, [tracer], watch=False, calls=evidence.blamed_step)
    executed = tracer.executed
    fitting = [done for done in executed if pattern.fits(tracer.call, done)]
    if not fitting or (pattern.last and len(executed) == _INSTRUCTION_LIMIT):
        return finding
    stack = pattern.frames((fitting[-1] if pattern.last else fitting[0]).stack)
    site, called = stack[0], "" if pattern.certain else finding.function
    evidence = replace(evidence, stack=stack, label=pattern.label, function_called=called)
    return replace(
        finding, function=site.function, file=site.file, line=site.line, _evidence=evidence
    )


def function_at_fault(finding: Finding, guest: Guest, case: Case) -> str:
    """Where the fault lies, if that is certain; else empty. One call may reach several faults."""
    clue = CHECKS[finding.check].clue
    if clue is None or not _PATTERNS[clue].certain:
        return ""
    exact = pinpointed(finding, guest, case)
    return "" if exact is finding else exact.function
