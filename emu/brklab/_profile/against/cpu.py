"""Comparing a CPU profile with what really ran.

A profile may cover only part of a run, so a thread with too few samples proves nothing by itself.
It has been wronged when another thread or function has more samples than it could have earned, or
when the trace shows that its ticks went elsewhere.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from brklab._errors import BrklabError
from brklab._profile.against.matching import Code
from brklab._profile.against.runs import History, described, source_of
from brklab._profile.findings import RULES, ProfileFinding, finding_of
from brklab._profile.model import INSTRUCTIONS, Profile, Sample
from brklab._profile.recorder import thread_number
from brklab._text import count
from brklab._trace.events import Samples, Site, Ticks

_THREAD_KEYS = ("tid", "pid", "thread", "thread_id", "proc")
_NUMBER = re.compile(r"(?<!\d)\d{1,9}$")
_DEVIATIONS = 4
_SLACK = 2
_BY_SHARES = RULES["wrong-thread"]._replace(
    level="warning",
    remedy="the profile does not count instructions, so only shares were compared; if it covers "
    "the whole run, send each tick to the thread that is running",
)


def compare_cpu(profile: Profile, history: History) -> list[ProfileFinding]:
    """The guest's own ticks are the best witness, unless it is a profile of brklab's samples."""
    truths = history.ticks, history.samples
    verdicts = [list(_Comparison(profile, truth).findings()) for truth in truths if truth]
    if not verdicts:
        raise BrklabError(
            f"the trace has no CPU samples, since {history.header.guest} asked for no ticks; "
            "run it again with --cpu-period 1000 as well as --trace"
        )
    return verdicts[0] if all(verdicts) else []


def _thread(sample: Sample) -> int | None:
    labels = {label.key: str(label.value) for label in sample.labels}
    numbers = (_NUMBER.search(labels.get(key, "")) for key in _THREAD_KEYS)
    return next((int(number[0]) for number in numbers if number), None)


def _sample_counts(profile: Profile) -> list[int]:
    if not profile.sample_types:
        return []
    names = [kind.name for kind in profile.sample_types]
    column, unit = (names.index("samples"), 1) if "samples" in names else (0, profile.period)
    return [sample.values[column] // max(unit, 1) for sample in profile.samples]


class _Comparison:
    """All figures are in the profile's samples. One true sample is worth `_weight` of them."""

    def __init__(self, profile: Profile, truth: Sequence[Samples | Ticks]) -> None:
        counts, ticked = _sample_counts(profile), isinstance(truth[0], Ticks)
        true_count = sum(event.count for event in truth)
        self._by_shares = False
        if profile.period_type.name == INSTRUCTIONS.name and profile.period > 0:
            self._weight = sum(e.count * e.period for e in truth) / true_count / profile.period
        elif ticked or sum(counts) <= 0:
            self._weight = 1.0
        else:
            self._weight, self._by_shares = sum(counts) / true_count, True
        self._same_ticks = ticked and self._weight == 1
        self._total = true_count * self._weight
        self._take_truth(truth)
        self._functions, self._threads = Counter[str](), Counter[int]()
        code = Code(event.stack for event in truth)
        for sample, samples in zip(profile.samples, counts, strict=False):
            if sample.stack:
                leaf = sample.stack[0]
                named = code.name(leaf) or (leaf.lines[-1].function if leaf.lines else "")
                self._functions[named or code.guess(leaf) or hex(leaf.address)] += samples
            if (thread := _thread(sample)) is not None:
                self._threads[thread] += samples
        self._claimed = sum(counts)

    def _take_truth(self, truth: Sequence[Samples | Ticks]) -> None:
        self._earned, self._astray = Counter[int](), defaultdict[int, Counter[int]](Counter)
        self._under = defaultdict[str, Counter[int]](Counter)
        self._leaves = defaultdict[int, Counter[Site]](Counter)
        self._pids: set[int] = set()
        for event in truth:
            thread = thread_number(event.pid)
            self._earned[thread] += event.count
            self._pids.add(thread)
            for name in {site.function or hex(site.pc) for site in event.stack}:
                self._under[name][thread] += event.count
            for site in event.stack[:1]:
                frame = [each for each in event.stack if each.pc == site.pc]
                self._leaves[thread][frame[-1]] += event.count
            if isinstance(event, Ticks) and event.receiver != event.pid:
                self._astray[thread][event.receiver] += event.count
                self._pids.add(event.receiver)

    def _noise(self, expected: float) -> float:
        """Both profiles are samples, unless they come from the very same ticks."""
        if self._same_ticks:
            return _SLACK
        variance = expected * max(1 - expected / self._total, 0) * (1 + self._weight)
        return _DEVIATIONS * math.sqrt(variance) + _SLACK * (1 + self._weight) * _DEVIATIONS

    def _excess(self, claimed: int, true_count: int) -> bool:
        expected = true_count * self._weight
        return claimed > expected + self._noise(expected)

    def _credits(self) -> tuple[dict[int, float], str]:
        """The samples that each thread was given, and what has too many, if anything does."""
        threads, earned = self._threads, self._earned
        by_pid = bool(threads.keys() & self._pids)
        for name, claimed in self._functions.most_common():
            true_count = self._under[name].total()
            # Labels that are pids can speak for a function that the profiler has named its own way.
            if self._excess(claimed, true_count) and (true_count or not by_pid):
                return self._by_function(), self._too_many(name, claimed, true_count)
        if not threads:
            return self._by_function(), ""
        # A profiler's own thread numbers are paired with pids in the way that suits it best.
        labels = [label for label, _ in threads.most_common()]
        pids = labels if by_pid else [pid for pid, _ in earned.most_common()] + [0] * len(labels)
        pairs = list(zip(labels, pids, strict=False))
        greedy = (
            self._too_many(f"its thread {label}", threads[label], earned[pid])
            for label, pid in pairs
            if self._excess(threads[label], earned[pid])
        )
        return {pid: threads[label] for label, pid in pairs}, next(greedy, "")

    def _by_function(self) -> dict[int, float]:
        given = defaultdict[int, float](float)
        for name, claimed in self._functions.items():
            total = self._under[name].total()
            for thread, part in self._under[name].items():
                given[thread] += claimed * part / total
        return given

    def _too_many(self, who: str, claimed: int, true_count: int) -> str:
        return f"{who} has {claimed:,} and earned {round(true_count * self._weight):,}"

    def findings(self) -> Iterator[ProfileFinding]:
        credits, excess = self._credits()
        short = {
            thread: expected - credits.get(thread, 0)
            for thread, true_count in self._earned.items()
            if (expected := true_count * self._weight) - credits.get(thread, 0)
            > self._noise(expected)
        }
        wronged = [t for t in short if excess or self._astray[t].total() > _SLACK]
        for thread in sorted(wronged, key=lambda thread: -short[thread]):
            yield self._wronged(thread, round(credits.get(thread, 0)), excess)
        if excess and not wronged:
            yield self._softened(finding_of("wrong-samples", f"of the profile's samples, {excess}"))
        elif not wronged and self._total - self._claimed > self._noise(self._total):
            due = count(round(self._total), "sample")
            yield finding_of("few-samples", f"the run earned {due}, and it has {self._claimed:,}")

    def _wronged(self, thread: int, given: int, excess: str) -> ProfileFinding:
        earned = count(round(self._earned[thread] * self._weight), "sample")
        sites = [site for site, _ in self._leaves[thread].most_common(1)]
        where = "".join(f" in {described(site)}" for site in sites)
        message = f"proc {thread} earned {earned}{where}, and was given {given:,}"
        for receiver, ticks in self._astray[thread].most_common(1):
            fate = f"went to proc {receiver}" if receiver else "reached no handler"
            message += f"; {ticks:,} of its ticks {fate}"
        finding = finding_of("wrong-thread", message + f"; {excess}" * bool(excess))
        source = source_of(sites[0]) if sites else None
        return self._softened(replace(finding, thread=thread, source=source))

    def _softened(self, finding: ProfileFinding) -> ProfileFinding:
        return replace(finding, **_BY_SHARES._asdict()) if self._by_shares else finding
