"""What a whole program is given when it starts."""

import io
import sys
from pathlib import Path
from typing import BinaryIO, TextIO

from msgspec import Struct, field

from brklab._errors import BrklabError
from brklab._words import WORD_MAX

CPU_LIMIT = 64


def _bytes_of(stream: TextIO | None) -> BinaryIO:
    """A stream that is closed, or takes only text, is as good as /dev/null."""
    return getattr(stream, "buffer", None) or io.BytesIO()


class Launch(Struct, frozen=True):
    """`arguments` follow the program's name. `budget` is in instructions; None is the default.

    `directory` is the one host folder that the guest may see. With a `cpu_period`, the CPU is
    sampled after every so many instructions.
    """

    arguments: tuple[str, ...] = ()
    environment: dict[str, str] = {}
    stdin: BinaryIO = field(default_factory=lambda: _bytes_of(sys.stdin))
    stdout: BinaryIO = field(default_factory=lambda: _bytes_of(sys.stdout))
    stderr: BinaryIO = field(default_factory=lambda: _bytes_of(sys.stderr))
    budget: int | None = None
    cpus: int = 1
    seed: int = 0
    directory: Path | None = None
    writable: bool = False
    cpu_period: int | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.cpus <= CPU_LIMIT:
            raise BrklabError(f"--cpus must be from 1 to {CPU_LIMIT}")
        if self.budget is not None and self.budget < 1:
            raise BrklabError("--budget must be at least 1 instruction")
        if self.cpu_period is not None and not 1 <= self.cpu_period <= WORD_MAX:
            raise BrklabError(f"--cpu-period must be from 1 to {WORD_MAX:,} instructions")
        if self.writable and self.directory is None:
            raise BrklabError("--writable needs a folder from --dir")
        if self.directory and not self.directory.is_dir():
            raise BrklabError(f"--dir {self.directory} is not a folder")
