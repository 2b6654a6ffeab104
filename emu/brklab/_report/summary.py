"""The end of a command's output: what each run covered, and the verdict."""

from collections.abc import Iterator

from brklab._checks.findings import Proof, Result, Run
from brklab._report.finding import by_fault, verdict_line
from brklab._text import count, printable


def _figures(run: Run) -> str:
    text = f"{printable(run._label)}: {count(run.calls, 'call')}"
    if run.succeeded or run.failed or not run.peak_break:
        text += f", {run.succeeded:,} gave a block, {run.failed:,} failed"
    if run.peak_break or run.peak_live:
        text += f"; peak break {run.peak_break:,} bytes"
    if run.peak_live:
        text += f", peak live {run.peak_live:,} bytes, fragmentation {run.fragmentation:.0%}"
        text += " at a failure" * (run.fragmentation == run._unused_at_failure > 0)
    return text


def proof_text(proof: Proof) -> str:
    extent = f"{count(proof.heaps, 'heap')} and {count(proof.paths, 'path')}"
    if proof.complete:
        return f"proved on {extent}"
    if proof.failed:
        return f"not proved: it fails {', '.join(proof.failed)}"
    return f"unfinished after {extent}: {proof.unfinished}"


def summary_lines(result: Result) -> Iterator[str]:
    runs = result.runs
    common = [note for note in runs[0].notes if all(note in run.notes for run in runs)]
    for run in runs:
        yield _figures(run)
        yield from (
            printable(f"  {each.function}: {proof_text(each)}") for each in run.proofs or ()
        )
        yield from (printable(f"  {note}") for note in run.notes if note not in common)
        for finding in run.known:
            yield printable(f"  known from the baseline: {finding.check} in {finding.function}")
    yield from map(printable, common)
    # A search asks for too much on purpose.
    if any(run.failed and not (run.findings or run._is_search or run.guest) for run in runs):
        yield "the peaks leave out what failed; `brklab compare` finds a heap size that serves all"


def verdict_lines(result: Result) -> Iterator[str]:
    yield from map(verdict_line, by_fault(result))
    for run in result.runs:
        if run.failure:
            yield printable(f"FAILED on {run._label}: {run.failure}")
    for run in result.runs:
        if left := [
            each.function for each in run.proofs or () if each.unfinished and not each.failed
        ]:
            yield printable(f"UNFINISHED on {run.target}, and so not proved: {', '.join(left)}")
    if result.passed:
        targets = ", ".join(dict.fromkeys(run.target for run in result.runs))
        checks = ", ".join(sorted({check for run in result.runs for check in run.checks}))
        yield f"PASSED on {targets}; checked {checks or 'nothing: no chosen check can fire here'}"
