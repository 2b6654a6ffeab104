"""Baselines: findings that are known, so that only new ones fail a run."""

from typing import Literal

import msgspec
from msgspec.structs import replace

from brklab._checks.findings import Result, Run, identity
from brklab._errors import BrklabError
from brklab._files import PathLike, read_text, write_bytes
from brklab._image.model import demangled
from brklab._words import MIB


class _Known(msgspec.Struct, frozen=True, order=True):
    check: str
    function: str


class Baseline(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: Literal[1] = 1
    known: tuple[_Known, ...] = ()

    def excuse(self, run: Run) -> Run:
        listed = {(each.check, demangled(each.function)) for each in self.known}
        known = tuple(finding for finding in run.findings if identity(finding) in listed)
        return replace(run, findings=tuple(f for f in run.findings if f not in known), known=known)


def read_baseline(path: PathLike) -> Baseline:
    try:
        return msgspec.json.decode(read_text(path, MIB), type=Baseline)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BrklabError(f"{path} is not a baseline from --write-baseline: {error}") from None


def write_baseline(path: PathLike, result: Result, *, update: bool) -> None:
    found = {_Known(*identity(f)) for run in result.runs for f in (*run.findings, *run.known)}
    text = msgspec.json.format(msgspec.json.encode(Baseline(known=tuple(sorted(found)))))
    write_bytes(path, text + b"\n", update=update)
