"""The line to blame when a call returns with a lock still held."""

from itertools import takewhile

from brklab._blame.instructions import Blame, Tracer
from brklab._checks.findings import Finding
from brklab._loader.guest import Guest
from brklab._trace.case import Case


def kept_lock(finding: Finding, guest: Guest, case: Case) -> Blame | None:
    """The test that led past the unlock: the last one in the nearest function that took the lock.

    None if the finding has a line already, as for an unlock too many.
    """
    evidence, tracer = finding._evidence, Tracer(finding._evidence.blamed_step)
    if not evidence.stack or evidence.stack[0].offset:
        return None
    tracer.follow(guest, case)
    held = list(takewhile(lambda done: done.guarded, reversed(tracer.executed)))
    if not (tracer.is_whole and 0 < len(held) < len(tracer.executed)):
        return None
    # A lock function says where it was called. The CPU's mask has no such call.
    taken = tracer.executed[-len(held) - 1].stack
    related = () if evidence.related else (("interrupts were masked", taken),)
    for site in taken:
        tests = (done for done in held if done.compares and done.stack[0].function == site.function)
        if last := next(tests, None):
            return Blame(last.stack, "no unlock follows this test", related, is_guess=True)
    return Blame(taken, "nothing releases this")
