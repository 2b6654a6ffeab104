"""Finding the line to blame for a finding, and quoting it."""

from brklab._blame.excerpt import with_excerpt
from brklab._blame.pinpoint import function_at_fault, pinpointed
from brklab._checks.findings import Finding
from brklab._loader.guest import Guest
from brklab._trace.case import Case

__all__ = ["explain", "function_at_fault"]


def explain(finding: Finding, guest: Guest, case: Case | None = None) -> Finding:
    """The finding with its code quoted. With the `case` that shows it, the line may be better."""
    return with_excerpt(pinpointed(finding, guest, case) if case else finding, guest.image)
