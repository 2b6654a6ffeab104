"""Comparing a heap profile with the calls that were really made.

A profile is right if it agrees with the trace at a moment when it could have been taken. If it
does not, it is judged at the likeliest of those moments.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from brklab._errors import BrklabError
from brklab._profile.against.claims import Claims, Fit, Group
from brklab._profile.against.culprits import culprits, missed_call
from brklab._profile.against.matching import Key, Matching, in_library, lumped, match
from brklab._profile.against.runs import History
from brklab._profile.counts import Counts
from brklab._profile.findings import ProfileFinding, Rule, finding_of
from brklab._profile.ledger import Entry, stack_of
from brklab._profile.model import MOMENT_MARK, Profile
from brklab._text import count
from brklab._trace.events import Stack
from brklab._words import PAGE

_PADDING = 64
_PERHAPS_STALE = Rule(
    "warning",
    "the C library held the output back, so the trace does not show when the profile was taken",
    "none if it was taken then; otherwise publish the counters just before the dump",
)
_REALLOC_CUSTOM = Rule(
    "warning",
    "the profiler may leave a resized block with the stack that first allocated it",
    "none if that is meant; brklab counts a realloc as a free and a new block",
)


class Verdict(NamedTuple):
    """`rank` is that of the matching."""

    findings: list[ProfileFinding]
    rank: int = 0

    @property
    def errors(self) -> int:
        return sum(finding.level == "error" for finding in self.findings)


class _Score(NamedTuple):
    """How far a profile is from the truth at one moment. Of equal ones, the latest is least."""

    wrong: int
    distance: int
    earliness: int


def compare_heap(profile: Profile, history: History, *, cumulative: bool) -> Verdict:
    """`cumulative` is False for a format whose brackets only repeat what is in use."""
    header = history.header
    if header.contract == "go" and _stated_moment(profile) is None:
        raise BrklabError(
            "Go's own heap profile counts objects inside its arena, and a trace has only the "
            "arena's calls, so the two cannot be compared"
        )
    if header.contract == "none":
        raise BrklabError(f"the trace has no calls: brklab found no allocator in {header.guest}")
    claims = Claims(
        profile, cumulative=cumulative, padding=_PADDING if header.contract == "heap" else PAGE
    )
    if not any(claims.known):
        raise BrklabError("the profile has neither objects nor space to compare with the trace")
    records = [index for index, sample in enumerate(profile.samples) if any(claims.of(sample))]
    stacks = list(dict.fromkeys(stack_of(change.made) for change in history.changes()))

    def judged(matching: Matching) -> Verdict:
        comparison = _Comparison(profile, history, claims, records, matching)
        return Verdict(list(comparison.findings()), matching.rank)

    matching = match([profile.samples[index].stack for index in records], stacks)
    verdict = judged(matching) if matching else None
    if matching and verdict and (matching.sure or not verdict.errors):
        return verdict
    totals = judged(lumped(records, stacks))
    if verdict and totals.errors:
        return verdict
    message = "not all of its stacks are in the trace, so only the totals were compared"
    totals.findings.append(finding_of("unknown-stacks", message))
    return totals


def _stated_moment(profile: Profile) -> int | None:
    for comment in profile.comments:
        number = comment.removeprefix(MOMENT_MARK).partition(",")[0][:20]
        if comment.startswith(MOMENT_MARK) and number.isdecimal():
            return int(number)
    return None


class _Comparison:
    def __init__(
        self,
        profile: Profile,
        history: History,
        claims: Claims,
        records: list[int],
        matching: Matching,
    ) -> None:
        self._profile, self._history, self._claims = profile, history, claims
        self._keys = matching.stacks
        self._groups: dict[Key | Stack, Group] = {}
        for index, key in zip(records, matching.records, strict=True):
            group = self._groups.setdefault(key, Group(index))
            group.claimed = group.claimed.plus(claims.of(profile.samples[index]))
        # Stacks are shared between calls, and slow to hash.
        self._by_identity: dict[int, Group | None] = {}
        for group, change in self._changes(0, len(history.calls)):
            group.final = group.final.plus(change.counts)
            group.sizes.add(change.made.wanted)

    def _group(self, change: Entry) -> Group | None:
        """None for the C library's own blocks, if the profile leaves them out."""
        identity = id(change.made.stack or change.made.entry)
        if identity not in self._by_identity:
            stack = stack_of(change.made)
            unseen = stack not in self._keys and in_library(stack)
            key = self._keys.get(stack, stack)
            self._by_identity[identity] = None if unseen else self._groups.setdefault(key, Group())
        return self._by_identity[identity]

    def _changes(self, start: int, end: int) -> Iterator[tuple[Group, Entry]]:
        pairs = ((self._group(change), change) for change in self._history.changes(start, end))
        return ((group, change) for group, change in pairs if group)

    def _scores(self) -> Iterator[_Score]:
        """One for each moment, from before the first call."""
        claims, truths = self._claims, dict.fromkeys(self._groups.values(), Counts())

        def miss(group: Group) -> tuple[bool, int]:
            gaps = group.claimed.minus(claims.seen(truths[group]))
            return claims.fit(group, truths[group]) is Fit.WRONG, sum(map(abs, gaps))

        misses = {group: miss(group) for group in truths}
        wrong, distance = (sum(each[part] for each in misses.values()) for part in (0, 1))
        for moment, changes in enumerate([(), *self._history.calls]):
            for change in changes:
                if group := self._group(change):
                    truths[group] = truths[group].plus(change.counts)
                    old, new = misses[group], miss(group)
                    misses[group] = new
                    wrong, distance = wrong + new[0] - old[0], distance + new[1] - old[1]
            yield _Score(wrong, distance, -moment)

    def _moments(self) -> set[int]:
        history, end = self._history, len(self._history.calls)
        if (stated := _stated_moment(self._profile)) is not None and stated <= end:
            return {stated}
        return {end, *(history.headings or history.writes)}

    def findings(self) -> Iterator[ProfileFinding]:
        scores, history = list(self._scores()), self._history
        moment = min(self._moments(), key=scores.__getitem__)
        earlier = min(range(moment + 1), key=scores.__getitem__)
        if scores[moment].wrong and not scores[earlier].wrong:
            later = [change for _, change in self._changes(earlier, moment)]
            calls = {change.call.step for change in later}
            grew = len(calls) > 1 and any(change.allocates for change in later)
            if history.buffered or (grew and not self._claims.sampled):
                yield self._stale(later[0], len(calls))
                return
        yield from self._differences(moment)

    def _stale(self, first: Entry, missed: int) -> ProfileFinding:
        finding = missed_call(
            "stale-snapshot",
            f"the profile shows an earlier heap, and lacks the last {count(missed, 'call')}; "
            "the first is",
            first,
        )
        if self._history.buffered:
            finding = replace(finding, **_PERHAPS_STALE._asdict())
        return self._placed(finding, self._group(first))

    def _differences(self, moment: int) -> list[ProfileFinding]:
        claims, changes = self._claims, defaultdict[Group, list[Entry]](list)
        truths = dict.fromkeys(self._groups.values(), Counts())
        frees = defaultdict[int, list[Entry]](list)
        for group, change in self._changes(0, moment):
            changes[group].append(change)
            truths[group] = truths[group].plus(change.counts)
            if not change.allocates:
                frees[change.call.pointer].append(change)
        fits = {group: claims.fit(group, truth) for group, truth in truths.items()}
        findings = [
            self._placed(finding, group)
            for group, fit in fits.items()
            if fit in (Fit.WRONG, Fit.SURPLUS)
            for finding in culprits(claims, group, truths[group], changes[group], frees)
        ]
        wrong = [group for group, fit in fits.items() if fit is Fit.WRONG]
        resized = all(any(c.call.op == "realloc" for c in changes[group]) for group in wrong)
        gaps = [group.claimed.minus(claims.seen(truths[group])) for group in wrong]
        if resized and claims.known.size and not any(sum(gap[n] for gap in gaps) for n in (0, 1)):
            excuse = _REALLOC_CUSTOM._asdict()
            findings = [replace(f, **excuse) if f.level == "error" else f for f in findings]
        if Fit.ROUNDED in fits.values():
            message = "its counts agree with the trace, and its sizes are above those asked for"
            findings.append(finding_of("rounded-sizes", message))
        return sorted(findings, key=lambda finding: (finding.call is None, finding.call or 0))

    def _placed(self, finding: ProfileFinding, group: Group | None) -> ProfileFinding:
        if group is None or group.record is None:
            return finding
        line = self._profile.samples[group.record].line
        return replace(finding, line=line, sample=None if line else group.record + 1)
