"""The changes made to a profile, and the gate that keeps estimates out unless they are wanted."""

from collections import Counter
from dataclasses import dataclass

from brklab._profile.findings import LISTED_PER_CHECK, ProfileFinding


@dataclass(frozen=True, slots=True)
class Repair:
    """One change. `line` is a line of the input."""

    check: str
    message: str
    line: int | None
    exact: bool


@dataclass(frozen=True, slots=True)
class ProfileRepair:
    """The outcome of a repair.

    `outputs` are the files written, one for each profile in the input, and none when it cannot be
    repaired. `remaining` holds the errors and warnings that no repair removes. `withheld` lists
    the estimates that were not asked for, and `omitted` counts repairs beyond those listed.
    """

    path: str
    outputs: tuple[str, ...]
    repairs: tuple[Repair, ...]
    remaining: tuple[ProfileFinding, ...]
    withheld: tuple[Repair, ...]
    omitted: int

    @property
    def ok(self) -> bool:
        return bool(self.outputs)


class Repairs:
    def __init__(self, *, estimate: bool) -> None:
        self.made: list[Repair] = []
        self.withheld: list[Repair] = []
        self.omitted = 0
        self.estimates = 0
        self._estimate = estimate
        self._seen: Counter[tuple[str, bool]] = Counter()
        self._latest_estimate = ""

    def allow(
        self, check: str, message: str, line: int | None = None, *, exact: bool = True
    ) -> bool:
        """Note a repair, and say whether to make it."""
        allowed = exact or self._estimate
        self._seen[check, exact] += 1
        if self._seen[check, exact] <= LISTED_PER_CHECK:
            (self.made if allowed else self.withheld).append(Repair(check, message, line, exact))
        elif allowed:
            self.omitted += 1
        if allowed and not exact:
            self.estimates += 1
            self._latest_estimate = message
        return allowed

    def describe_estimates(self, since: int) -> str:
        """Words to mark a file with, for the estimates made after the first `since`."""
        others = self.estimates - since - 1
        return self._latest_estimate + (f" (and {others} more)" if others else "")
