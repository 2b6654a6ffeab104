"""A search's progress: one live line on a terminal, and a plain line now and then elsewhere."""

import time
from typing import Self, TextIO

from brklab._checks.findings import Finding
from brklab._report.text import print_line
from brklab._text import count, printable

_PLAIN_INTERVAL = 3.0
_BAR_WIDTH = 20


class ProgressLine:
    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream
        self._began = self._shown = time.monotonic()
        self._live = None
        if stream and stream.isatty():
            from rich.console import Console
            from rich.live import Live

            console = Console(file=stream, markup=False, highlight=False, emoji=False)
            # No refreshing thread, because workers are forked while the line is up.
            self._live = Live(console=console, transient=True, auto_refresh=False)

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_error: object) -> None:
        if self._live:
            self._live.stop()

    def _print(self, text: str) -> None:
        if self._live:
            self._live.console.print(text, soft_wrap=True)
        elif self._stream:
            print_line(self._stream, text)

    def _stamped(self, text: str) -> str:
        return printable(f"{time.monotonic() - self._began:6.1f}s  {text}")

    def stage(self, title: str) -> None:
        self._print(self._stamped(title))

    def found(self, target: str, finding: Finding) -> None:
        saved = f", saved as {finding.case}" if finding.case else ""
        steps = count(len(finding.steps), "step")
        self._print(self._stamped(f"found {finding.check} on {target} in {steps}{saved}"))

    def update(self, calls: int, findings: int) -> None:
        rate = calls / max(time.monotonic() - self._began, 1e-3)
        self._show(f"{calls:,} calls, {rate:,.0f} a second", findings)

    def advance(self, done: int, total: int, findings: int) -> None:
        """For proofs, whose number is known."""
        bar = "#" * (_BAR_WIDTH * done // total)
        self._show(f"[{bar:.<{_BAR_WIDTH}}] {done:,} of {count(total, 'call')} followed", findings)

    def _show(self, progress: str, findings: int) -> None:
        now, text = time.monotonic(), self._stamped(f"{progress}, {count(findings, 'finding')}")
        if self._live:
            self._live.update(text, refresh=True)
        elif now - self._shown > max(_PLAIN_INTERVAL, (now - self._began) / 4):
            self._shown = now
            self._print(text)
