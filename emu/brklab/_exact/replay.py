"""Making a script's steps in a session, and what came of them."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from brklab._checks.findings import Run
from brklab._errors import BrklabError
from brklab._exact.session import Session
from brklab._trace.case import Conditions
from brklab._trace.events import Emit
from brklab._trace.ops import ALLOCATING
from brklab._trace.script import unrolled
from brklab._trace.steps import Step, format_step


class Replayed(Struct, frozen=True):
    """`lengths` says how many steps each finding took. `made` pairs allocations with results."""

    run: Run
    lengths: tuple[int, ...]
    made: tuple[tuple[Step, int], ...]
    stopped_at: Step | None
    accesses: int


def replay_steps(
    session: Session,
    steps: Sequence[Step],
    conditions: Conditions,
    counted: frozenset[str],
    sink: Emit | None = None,
    origin: str = "",
) -> Replayed:
    judge = session.begin(conditions, counted, sink)
    lengths = [0] * len(judge.findings)
    made: list[tuple[Step, int]] = []
    stopped_at = None
    for index, step in unrolled(steps):
        if not session.alive:
            stopped_at = step
            break
        try:
            result = session.make(step)
        except BrklabError as error:
            raise BrklabError(f"{origin}:{step.line}: {error}") from None
        if step.op in ALLOCATING or step.op == "sbrk":
            made.append((step, result or 0))
        lengths += [index + 1] * (len(judge.findings) - len(lengths))
    run = judge.summary()
    findings = tuple(
        replace(finding, steps=tuple(map(format_step, steps[:length])))
        for finding, length in zip(run.findings, lengths, strict=True)
    )
    results = tuple(result for _, result in made)
    run = replace(run, findings=findings, results=results, notes=session.notes())
    return Replayed(run, tuple(lengths), tuple(made), stopped_at, session.accesses)
