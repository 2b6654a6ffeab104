"""Finding the line to blame when no store or brk request points at one.

The failing call is made again, an instruction at a time, looking for the sum that wrapped, the
place where the block was chosen, or the last test before the call gave up. Unless that settles it,
the fault is then followed back to its origin.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from brklab._blame import go_arena
from brklab._blame.instructions import LAST_TEST, WRAPS, Blame, Executed, Tracer
from brklab._blame.kept_lock import kept_lock
from brklab._blame.origin import Origin
from brklab._checks.catalog import CHECKS, Clue
from brklab._checks.findings import Finding
from brklab._loader.guest import Guest
from brklab._trace.case import Case
from brklab._trace.events import Call, Stack

_CALL_LIMIT, _NEAR = 2000, 2
_ROUNDS_OF_A_LOOP = 4
_WITHOUT_ORIGIN = "lock-balance", "too-slow"


def _chose_block(call: Call, done: Executed) -> bool:
    return call.result in done.outputs


class _Pattern(NamedTuple):
    """How to follow a clue: blame the first instruction that `fits`, or the `last`, or the line
    of a loop that has the `most` of them.

    `frames` picks the part of its stack to show. A `certain` line is the fault itself: it replaces
    any other, and tells this fault from others.
    """

    fits: Callable[[Call, Executed], bool]
    label: str
    last: bool = False
    most: bool = False
    frames: Callable[[Stack], Stack] = lambda stack: stack
    certain: bool = False


def _past_inlined(stack: Stack) -> Stack:
    """An inlined helper that only adds an offset says less than the line that uses it."""
    while len(stack) > 1 and stack[0].pc == stack[1].pc:
        stack = stack[1:]
    return stack


_PATTERNS: dict[Clue | None, _Pattern] = {
    "wrapped": _Pattern(lambda call, done: done.wraps(call), WRAPS, certain=True),
    "chosen": _Pattern(_chose_block, "the block's address comes from here", frames=_past_inlined),
    "uncleared": _Pattern(
        _chose_block, "nothing clears the block that this gives", frames=lambda stack: stack[-1:]
    ),
    "copied": _Pattern(lambda _call, done: done.operands.mnemonic == "copy", "this copy"),
    "gave-up": _Pattern(lambda _call, done: done.compares, LAST_TEST, last=True),
    "busiest": _Pattern(lambda _call, _done: True, "the call's busiest line", most=True),
}


def _by_pattern(finding: Finding, guest: Guest, case: Case) -> Blame | None:
    evidence, pattern = finding._evidence, _PATTERNS.get(CHECKS[finding.check].clue)
    vague = evidence.stack and not evidence.stack[0].offset
    if pattern is None or not (vague or pattern.certain):
        return None
    tracer = Tracer(evidence.blamed_step)
    tracer.follow(guest, case)
    fitting = [done for done in tracer.executed if pattern.fits(tracer.call, done)]
    if not fitting or (pattern.last and not tracer.is_whole):
        return None
    if pattern.most:
        if max(Counter(done.stack[0].pc for done in fitting).values()) < _ROUNDS_OF_A_LOOP:
            return None
        lines = Counter((done.stack[0].file, done.stack[0].line) for done in fitting)
        fitting.sort(key=lambda done: -lines[done.stack[0].file, done.stack[0].line])
    stack = pattern.frames((fitting[-1] if pattern.last else fitting[0]).stack)
    return Blame(stack, pattern.label, is_guess=not pattern.certain)


def _by_origin(finding: Finding, guest: Guest, case: Case) -> Blame | None:
    """The place where the fault showed is kept beside it, or instead of it if the two are close."""
    origin, shown = Origin(finding, guest, case), finding._evidence.stack
    if not origin.record() or not (blame := origin.evident() or origin.cure() or origin.state()):
        return None
    if not (shown and shown[0].offset):
        return blame
    near, site = _NEAR * (not finding._evidence.conditions.dirty), blame.stack[0]
    in_one_function = (shown[0].function, shown[0].file) == (site.function, site.file)
    if in_one_function and abs(shown[0].line - site.line) <= near:
        return None
    label = finding._evidence.label
    return blame._replace(related=((f"it showed here{f' ({label})' * bool(label)}", shown),))


def _is_certain(finding: Finding, guest: Guest) -> bool:
    pattern = _PATTERNS.get(CHECKS[finding.check].clue)
    known = guest.allocator.go and finding.check in go_arena.CHECKS_EXPLAINED
    return bool(known or (pattern and pattern.certain))


def _in_the_call(finding: Finding, guest: Guest, case: Case) -> Blame | None:
    if not 0 < finding._evidence.blamed_step <= _CALL_LIMIT:
        return None
    if finding.check == "lock-balance" and not guest.allocator.go:
        return kept_lock(finding, guest, case)
    for_go = go_arena.blame(finding, guest, case) if guest.allocator.go else None
    return for_go or _by_pattern(finding, guest, case)


def pinpointed(finding: Finding, guest: Guest, case: Case) -> Finding:
    """`case` must lead to the finding. It comes back as it was if there is no better line."""
    evidence, blame = finding._evidence, _in_the_call(finding, guest, case)
    is_certain = blame is not None and _is_certain(finding, guest)
    if not (is_certain or guest.allocator.go or finding.check in _WITHOUT_ORIGIN):
        blame = _by_origin(finding, guest, case) or blame
    if blame is None:
        return finding
    site, called = blame.stack[0], "" if is_certain else finding.function
    related = *blame.related, *evidence.related
    evidence = replace(
        evidence,
        stack=blame.stack,
        label=blame.label,
        related=related,
        function_called=called,
        is_guess=blame.is_guess,
        origin_step=blame.step,
    )
    return replace(
        finding, function=site.function, file=site.file, line=site.line, _evidence=evidence
    )


def function_at_fault(finding: Finding, guest: Guest, case: Case) -> str:
    """Where the fault lies, if that is certain; else empty. One call may reach several faults."""
    blame = _in_the_call(finding, guest, case) if _is_certain(finding, guest) else None
    return blame.stack[0].function if blame else ""
