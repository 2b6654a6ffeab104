"""`verify` for two whole programs."""

from msgspec.structs import replace

from brklab._api.options import Request
from brklab._api.recording import recording
from brklab._api.run import run_on
from brklab._checks.findings import Run, case_of
from brklab._files import PathLike
from brklab._loader.guest import Guest
from brklab._program.launch import Launch
from brklab._search.plan import plan_search
from brklab._search.triage import Triage
from brklab._search.verify import Before, all_findings, with_states
from brklab._trace.events import Event


def verify_programs(
    old: Request, new: Request, launch: Launch, trace: PathLike | None
) -> list[Run]:
    runs, pairs = [], list(zip(old.load(), new.load(), strict=True))
    with recording(trace) as sink:
        for old_guest, new_guest in pairs:
            earlier = run_on(old_guest, launch, old, sink)
            runs.append(
                _compared(earlier, old_guest, run_on(new_guest, launch, new, sink), new_guest, new)
            )
    return runs


def verify_failing_program(
    old: Request, new: Request, launch: Launch, trace: PathLike | None
) -> list[Run]:
    """For two binaries. Empty, with nothing recorded, if the first runs without a finding."""
    [old_guest], [new_guest], events = old.load(), new.load(), list[Event]()
    if not all_findings(earlier := run_on(old_guest, launch, old, events.append)):
        return []
    with recording(trace) as sink:
        if sink:
            for event in events:
                sink(event)
        later = run_on(new_guest, launch, new, sink)
    return [_compared(earlier, old_guest, later, new_guest, new)]


def _compared(earlier: Run, old: Guest, run: Run, new: Guest, request: Request) -> Run:
    if old.allocator.go and new.allocator.go:
        run = _with_calls_replayed(earlier, old, run, new, request)
    before = Before()
    for finding in all_findings(earlier):
        # A check that could not be made, as on a stripped binary, has mended nothing.
        if finding.check in run.checks:
            before.ask(finding, {each.check for each in all_findings(run)})
    if run._out_of_memory and before.asked:
        note = f"{run.failure}, which is right after a request that could not be served"
        run = replace(run, failure="", notes=(*run.notes, note))
    return with_states(run, before.states(run))


def _triage(guest: Guest, check: str) -> Triage:
    plan = plan_search(guest, frozenset([check]), None, None)
    return Triage(plan, lambda found: found.finding)


def _with_calls_replayed(earlier: Run, old: Guest, run: Run, new: Guest, request: Request) -> Run:
    """AFTER may only have kept clear of a fault, so its arena is also given BEFORE's calls."""
    shown = {finding.check for finding in all_findings(run)}
    for finding in all_findings(earlier):
        if finding.check not in shown and (case := case_of(finding)):
            # The shortest order depends least on where each program's heap lies.
            shortest = [
                found.case for found in _triage(old, finding.check).examine(case, watch=False)
            ]
            later = _triage(new, finding.check)
            again = [
                found.finding
                for each in (*shortest, case)
                for found in later.examine(each, watch=False)
            ]
            more = request.finish(Run(target=run.target, findings=tuple(again)), new)
            run = replace(run, findings=run.findings + more.findings, known=run.known + more.known)
            shown |= {each.check for each in again}
    return run
