"""Delivering a result: the terminal, the files that were asked for, and the exit status."""

import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import click

from brklab._api.outputs import guarding
from brklab._checks.baseline import write_baseline
from brklab._checks.findings import Finding, Interrupted, Result
from brklab._cli.repeating import gdb_flags, repeat_advice
from brklab._errors import BrklabError
from brklab._files import is_stream, write_bytes
from brklab._report.coverage import as_lcov
from brklab._report.finding import by_fault, finding_text
from brklab._report.json_result import as_json
from brklab._report.summary import summary_lines, verdict_lines
from brklab._text import as_argument

_FILES = ("write_baseline", "trace", "json", "junit", "html", "coverage")
_BUILD_FLAGS = {
    "include": "-I",
    "define": "-D",
    "sources": "--source",
    "preinclude": "--preinclude",
}
_SINGLE_FLAGS = "compile_commands", "preset", "call_budget", "max_instructions"
_COLOURS = {"error[": "red", "FAILED": "red", "UNFINISHED": "yellow", "PASSED": "green"}

Advice = Callable[[Finding], Sequence[tuple[str, str]]]


def command_line(words: Sequence[str], options: Mapping[str, Any]) -> str:
    """A brklab command to paste, with the flags that the guest needs to build."""
    flags = [(flag, value) for key, flag in _BUILD_FLAGS.items() for value in options.get(key, ())]
    given = (key for key in _SINGLE_FLAGS if options.get(key))
    flags += [(f"--{key.replace('_', '-')}", str(options[key])) for key in given]
    return shlex.join(["brklab", *words, *(word for pair in flags for word in pair)])


def case_advice(guest: str, options: Mapping[str, Any]) -> Advice:
    def advice(finding: Finding) -> list[tuple[str, str]]:
        if finding.case is None:
            return []
        faulty, case = as_argument(guest), as_argument(finding.case)
        fixed = f"FIXED{Path(guest).suffix or '.c'}"
        return [
            ("saved", finding.case),
            ("replay", command_line(["replay", faulty, case], options)),
            ("verify", command_line(["verify", faulty, fixed, "--case", case], options)),
        ]

    return advice


def guard_command(*outputs: str | None) -> None:
    """Guard the rest of this command, which writes `outputs` beside those of its API function."""
    click.get_current_context().with_resource(guarding(*outputs))


class Outputs:
    """Where one command's result goes.

    It takes the output options out of `options`, which leaves the API's keyword arguments.
    `trace` is where the command must save its events: the user's file, or one for `--html`.
    """

    def __init__(
        self, options: dict[str, Any], guest: str, *, guest_owns_stdout: bool = False
    ) -> None:
        self._guest, self._options = guest, options
        self._files: dict[str, str] = {
            key: path for key in _FILES if (path := options.pop(key, None))
        }
        self.quiet: bool = options.pop("quiet")
        self.trace = self._files.get("trace")
        if self.trace and is_stream(self.trace) and "html" in self._files:
            raise BrklabError("--html reads the trace back, so --trace must name a file")
        old, new = options["baseline"], self._files.get("write_baseline")
        self._updates_baseline = bool(
            old and new and os.path.realpath(old) == os.path.realpath(new)
        )
        # The function that saves the trace declares it.
        others = {"trace", "write_baseline"} if self._updates_baseline else {"trace"}
        guard_command(*(path for key, path in self._files.items() if key not in others))
        on_stderr = guest_owns_stdout or "-" in self._files.values()
        self.stream: TextIO = sys.stderr if on_stderr else sys.stdout
        self.log = None if self.quiet else self.stream
        self.progress = None if self.quiet else sys.stderr
        if "html" in self._files and self.trace is None:
            folder = click.get_current_context().with_resource(tempfile.TemporaryDirectory())
            self.trace = str(Path(folder, "trace.jsonl"))

    def say(self, lines: Iterable[str]) -> None:
        for line in lines:
            colour = next((c for start, c in _COLOURS.items() if line.startswith(start)), None)
            if colour and not os.environ.get("NO_COLOR"):
                word, space, rest = line.partition(" ")
                line = click.style(word, fg=colour, bold=True) + space + rest
            click.echo(line, file=self.stream)

    @contextmanager
    def keeping_findings(self, advice: Advice) -> Iterator[None]:
        """Around a program's run: Ctrl-C still ends the command, but loses no finding."""
        try:
            yield
        except Interrupted as interrupt:
            if interrupt.result.findings:
                self.deliver(interrupt.result, advice)
            raise

    def deliver(
        self,
        result: Result,
        advice: Advice = lambda _finding: (),
        table: Iterable[str] = (),
        page: Callable[[str, str], None] | None = None,
    ) -> int:
        """Save and print everything, and give the exit status. `page` draws a trace as HTML."""
        try:
            self._save(result, page or _heap_page)
        finally:
            # A file that cannot be written must not cost the user the findings too.
            for sightings in by_fault(result):
                target, finding = sightings[0]
                commands = *advice(finding), *self._debug_advice(target, finding)
                self.say(["", finding_text(sightings, commands)])
        if not self.quiet:
            self.say(["", *summary_lines(result), *table])
        is_whole = all(proof.complete for run in result.runs for proof in run.proofs or ())
        if not (self.quiet and result.passed and is_whole):
            self.say(["", *verdict_lines(result)])
        return 0 if result.passed else 1

    def _debug_advice(self, target: str, finding: Finding) -> list[tuple[str, str]]:
        """A command that has `--gdb` is repeated with it. A search's saved case is replayed."""
        if "gdb" in self._options:
            return repeat_advice(target, finding)
        if finding.case is None:
            return []
        files = as_argument(self._guest), as_argument(finding.case)
        return [("debug", command_line(["replay", *gdb_flags(target), *files], self._options))]

    def _save(self, result: Result, page: Callable[[str, str], None]) -> None:
        files = self._files
        if "json" in files:
            write_bytes(files["json"], as_json(result))
        if "write_baseline" in files:
            write_baseline(files["write_baseline"], result, update=self._updates_baseline)
        if "junit" in files:
            from brklab._report.junit import as_junit

            write_bytes(files["junit"], as_junit(result, self._guest))
        if "coverage" in files:
            write_bytes(files["coverage"], as_lcov(e for run in result.runs for e in run._coverage))
        if "html" in files and self.trace:
            page(files["html"], self.trace)


def _heap_page(output: str, trace: str) -> None:
    from brklab._report.page import write_page
    from brklab._trace.file import read_trace

    write_page(output, read_trace(trace))
