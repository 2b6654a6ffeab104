"""Judging a profile by each run in a trace, and giving the verdict of the one that fits best."""

from collections import Counter
from dataclasses import replace

from brklab._errors import BrklabError
from brklab._files import PathLike
from brklab._profile.against.cpu import compare_cpu
from brklab._profile.against.heap import Verdict, compare_heap
from brklab._profile.against.runs import History, histories
from brklab._profile.findings import LISTED_PER_CHECK, ProfileCheck, ProfileFinding, finding_of
from brklab._profile.parse import Parsed
from brklab._profile.reader import UNUSABLE, read_profile
from brklab._profile.text.header import Dialect
from brklab._profile.text.reader import TextFile
from brklab._trace.file import read_trace


def check_against(alone: ProfileCheck, parsed: Parsed, trace: PathLike) -> ProfileCheck:
    """Add to the verdict on the file `alone`. Of several runs, the one that fits best counts."""
    runs = histories(read_trace(trace))
    dialect = parsed.profiles[0].header.dialect if isinstance(parsed, TextFile) else None
    if dialect in (Dialect.GROWTH, Dialect.FRAGMENTATION):
        raise BrklabError(f"{alone.path} is a {alone.format}, which does not count calls")
    blocking = [f.check for f in alone.findings if f.check in (*UNUSABLE, "sampling-off")]
    if blocking or parsed is None:
        return _with(alone, [_not_compared(blocking, sum(1 for _ in runs))])
    profile = read_profile(parsed)

    def judged(history: History) -> tuple[Verdict, str]:
        if alone.format.endswith("CPU profile"):
            verdict = Verdict(compare_cpu(profile, history))
        else:
            verdict = compare_heap(profile, history, cumulative=dialect is not Dialect.SAMPLER)
        return verdict, f"{history.header.guest} on {history.header.target}"

    verdict, run = min(map(judged, runs), key=lambda pair: (pair[0].rank, pair[0].errors))
    return replace(_with(alone, verdict.findings), against=run)


def _not_compared(blocking: list[str], runs: int) -> ProfileFinding:
    message = "it was not compared with the trace"
    if "concatenated" in blocking and runs > 1:
        message += f", which has {runs} runs: the guest wrote once on each, so give one --target"
    return finding_of("not-compared", message)


def _with(alone: ProfileCheck, findings: list[ProfileFinding]) -> ProfileCheck:
    """What the trace shows comes first, since it is the cause of what the file shows."""
    seen, listed = Counter[str](), []
    for finding in findings:
        seen[finding.check] += 1
        if seen[finding.check] <= LISTED_PER_CHECK:
            listed.append(finding)
    omitted = {check: n - LISTED_PER_CHECK for check, n in seen.items() if n > LISTED_PER_CHECK}
    return replace(alone, findings=(*listed, *alone.findings), omitted=alone.omitted | omitted)
