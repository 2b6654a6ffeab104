"""Finding the line to blame for a finding, and quoting it."""

from msgspec.structs import replace

from brklab._blame.excerpt import with_excerpt
from brklab._blame.pinpoint import function_at_fault, pinpointed
from brklab._checks.findings import Finding, case_of, identity
from brklab._exact.replay import Replayer
from brklab._loader.guest import Guest
from brklab._trace.case import Case
from brklab._trace.interruptions import parts_of

__all__ = ["explain", "explain_traced", "function_at_fault"]


def explain(finding: Finding, guest: Guest, case: Case | None = None) -> Finding:
    """The finding with its code quoted. With the `case` that shows it, the line may be better."""
    if finding.check == "race":
        case = None  # its line is known
    elif case and parts_of(case.steps):
        case = case_of(finding)  # it shows without the interruption
    return with_excerpt(pinpointed(finding, guest, case) if case else finding, guest.image)


def explain_traced(finding: Finding, guest: Guest) -> Finding:
    """For a whole program's finding. Go's calls can be made again, to look for a better line."""
    evidence = finding._evidence
    if not (guest.allocator.go and (case := case_of(finding))):
        return explain(finding, guest)
    again = Replayer(guest, frozenset([finding.check])).replay(case, watch=False).run.findings
    if not again or (exact := pinpointed(again[0], guest, case)) is again[0]:
        return explain(finding, guest)
    evidence = replace(
        evidence,
        stack=exact._evidence.stack,
        label=exact._evidence.label,
        related=(*exact._evidence.related, ("seen in the program", evidence.stack)),
        function_called=identity(finding)[1],  # as baselines know it
    )
    placed = replace(finding, function=exact.function, file=exact.file, line=exact.line)
    return explain(replace(placed, _evidence=evidence), guest)
