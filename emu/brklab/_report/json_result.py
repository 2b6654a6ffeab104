"""A result as JSON. The keys are public: add, but never rename."""

import json

from msgspec.structs import asdict

from brklab._checks.findings import Finding, Result, Run

VERSION = 1
_FINDING_KEYS = ("check", "message", "function", "file", "line", "steps", "case")
_RUN_KEYS = (
    "target", "calls", "succeeded", "failed", "results", "checks", "peak_break", "peak_live",
    "failure", "notes", "matched", "orders", "fixed", "remaining", "introduced",
    "placement_changed", "lines_run", "lines", "interleavings",
)  # fmt: skip
_COMPARE_KEYS = "guest", "smallest_heap", "overhead", "instructions", "code_size"


def _finding(finding: Finding) -> dict[str, object]:
    return {key: getattr(finding, key) for key in _FINDING_KEYS}


def _run(run: Run) -> dict[str, object]:
    fields = {key: value for key in _RUN_KEYS if (value := getattr(run, key)) is not None}
    if run.guest:
        fields |= {key: getattr(run, key) for key in _COMPARE_KEYS}
    if run.proofs is not None:
        fields["proofs"] = list(map(asdict, run.proofs))
    return fields | {
        "fragmentation": round(run.fragmentation, 4),
        "findings": [_finding(finding) for finding in run.findings],
        "known": [_finding(finding) for finding in run.known],
    }


def as_json(result: Result) -> bytes:
    document = {"version": VERSION, "passed": result.passed, "runs": list(map(_run, result.runs))}
    # The bytes of a file's name that are not UTF-8 become escapes, as Python reads them.
    return f"{json.dumps(document, indent=2, ensure_ascii=False)}\n".encode(
        errors="backslashreplace"
    )
