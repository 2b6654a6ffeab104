"""What a whole program is given when it starts, and how it ends."""

import io
import sys
from pathlib import Path
from typing import BinaryIO, Literal, TextIO

from msgspec import Struct, field

from brklab._errors import BrklabError
from brklab._machine.native import Device
from brklab._trace.events import Fault
from brklab._words import WORD_MAX

CPU_LIMIT = _DEVICE_LIMIT = 64
KILLED = "killed"

SpacingRule = Literal["always", "unless-crowded", "never"]
"""Whether `--memcheck` pads blocks and holds them back. The middle one may raise `Crowded`."""


def _bytes_of(stream: TextIO | None) -> BinaryIO:
    """A stream that is closed, or takes only text, is as good as /dev/null."""
    return getattr(stream, "buffer", None) or io.BytesIO()


class Launch(Struct, frozen=True):
    """`arguments` follow the program's name. `budget` is in instructions; None is the default.

    `directory` is the one host folder that the guest may see. With a `cpu_period`, the CPU is
    sampled after every so many instructions. The allocation with the number `fail_alloc` fails; or
    if it `fails_each`, one in each of several runs. The other fields are the options of `run`.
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
    memcheck: bool = False
    spacing: SpacingRule = "always"
    fail_alloc: int | None = None
    fails_each: bool = False
    devices: tuple[Device, ...] = ()
    stop_after: int | None = None
    gdb: int | None = None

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
        if self.fail_alloc is not None and self.fail_alloc < 1:
            raise BrklabError("--fail-alloc counts allocations from 1")
        if self.stop_after is not None and self.stop_after < 1:
            raise BrklabError("--stop-after must be at least 1 call")
        if self.fails_each and self.gdb is not None:
            raise BrklabError("gdb debugs one run, so give --fail-alloc a number")
        if len(self.devices) > _DEVICE_LIMIT:
            raise BrklabError(f"--mmio may be given at most {_DEVICE_LIMIT} times")


class ProgramEnd(Struct, frozen=True):
    """`status` is the program's own. It is `KILLED` after a `fault`, or on passing a `limit`.

    One that `is_cut_short` was running well. One that `has_given_up` chose to abort or halt.
    """

    status: str = KILLED
    limit: str = ""
    notes: tuple[str, ...] = ()
    fault: Fault | None = None
    has_spent_budget: bool = False
    is_cut_short: bool = False
    has_given_up: bool = False

    @property
    def is_orderly(self) -> bool:
        """Whether the program had no reason to leave its pointers in a mess."""
        return self.is_cut_short or not (self.status.startswith(KILLED) or self.has_given_up)
