"""Standard output and error, whose failure must not end a command that has files to write."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO, cast

from brklab._errors import BrklabError


class _Tolerant:
    """A text stream that keeps its first `failure`, and drops what it cannot write."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.failure: OSError | None = None
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._dropping():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._dropping():
            self._stream.flush()

    @contextmanager
    def _dropping(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error

    def finish(self) -> None:
        """Python would try the held text again on its way out, and complain."""
        self.flush()
        if self.failure:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


@contextmanager
def standard_streams() -> Iterator[None]:
    """A closed stream is as good as /dev/null, and a reader that has left is no error."""
    with Path(os.devnull).open("w") as nowhere:
        out, err = _Tolerant(sys.stdout or nowhere), _Tolerant(sys.stderr or nowhere)
        with redirect_stdout(cast(TextIO, out)), redirect_stderr(cast(TextIO, err)):
            try:
                yield
            finally:
                out.finish()
                err.finish()
    if out.failure and not isinstance(out.failure, BrokenPipeError):
        raise BrklabError(f"cannot write to standard output: {out.failure.strerror}")
