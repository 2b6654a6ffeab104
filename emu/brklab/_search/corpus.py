"""The cases that reached new code, kept for each built image so that a search can resume."""

import random
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import astuple

from brklab._allocator.signature import is_built
from brklab._errors import BrklabError
from brklab._files import make_folder, read_text, write_bytes
from brklab._image.build import runtime_digest
from brklab._image.compiler import digest
from brklab._search.executor import UnitResult
from brklab._search.plan import SearchPlan
from brklab._trace.case import Case, Conditions
from brklab._trace.events import Sharing
from brklab._trace.script import parse_script
from brklab._trace.steps import format_step
from brklab._words import MIB

CASE_LIMIT = 2000
_PARENTS, _SAMPLE = 24, 12
_NO_RUNTIME = "none"


class _Settings(msgspec.Struct, omit_defaults=True):
    segment: Sharing
    limit: int | None
    offset: int
    regions: int = 1
    dirty: bool = False


class _Entry(msgspec.Struct):
    settings: _Settings
    steps: str


class _Stored(msgspec.Struct, omit_defaults=True):
    """`units` is how many units of random cases have run, and so where the next search starts.

    For an image built from source, `runtime` tells apart the brklab runtimes that it may hold.
    """

    version: Literal[1]
    units: int
    cases: list[_Entry]
    runtime: str = ""


class Corpus:
    def __init__(self, plan: SearchPlan, folder: Path | None) -> None:
        image = plan.guest.image
        name = f"{image.target.name}-{digest(image.content)}.json"
        self._path = folder / "corpus" / name if folder else None
        self._covered: set[int] = set()
        self.cases: list[Case] = []
        self.units = 0
        self._runtime = runtime_digest() if is_built(image) else _NO_RUNTIME
        stored = []
        for path, content in self._files(image.target.name):
            self.units = max(content.units, self.units)
            stored += [_case(entry, path) for entry in content.cases]
        # What this search may not try is not run, but it is kept for one that may.
        self.resumed = tuple(case for case in stored if _allowed(case, plan))
        self._stored = stored

    def _files(self, target: str) -> list[tuple[Path, _Stored]]:
        """The image's own file; or else those that another release of brklab wrote.

        Each release builds the same source into another image, and so looks for another name.
        """
        if self._path is None:
            return []
        if self._path.exists():
            own = _read(self._path)
            self._runtime = own.runtime
            return [(self._path, own)]
        others = self._path.parent.glob(f"{target}-{'?' * len(digest())}.json")
        current = self._runtime, _NO_RUNTIME
        files = [(path, _read(path)) for path in sorted(others) if self._runtime != _NO_RUNTIME]
        return [(path, stored) for path, stored in files if stored.runtime not in current]

    def learn(self, result: UnitResult) -> None:
        for blocks, case in result.discoveries:
            if not blocks <= self._covered and len(self.cases) < CASE_LIMIT:
                self._covered |= blocks
                self.cases.append(case)

    def parents(self, seed: int, index: int, known: int) -> tuple[Case, ...]:
        """Some of the first `known` cases: the newest, which reach the rarest code, and others."""
        older = self.cases[: max(known - _PARENTS // 2, 0)]
        others = random.Random(f"{seed} {index}").sample(older, min(len(older), _PARENTS // 2))
        return (*self.cases[len(older) : known], *others)

    def sample(self, seed: int, index: int, known: int) -> tuple[Case, ...]:
        """A few of the first `known` cases, old and new alike."""
        chance = random.Random(f"{seed} {index} sample")
        return tuple(chance.sample(self.cases[:known], min(known, _SAMPLE)))

    def save(self) -> None:
        if self._path is None:
            return
        texts = {
            (case.conditions, "\n".join(map(format_step, case.steps))): None
            for case in [*self._stored, *self.cases]
        }
        entries = [_Entry(_Settings(*astuple(each)), steps) for each, steps in texts][-CASE_LIMIT:]
        make_folder(self._path.parent)
        stored = _Stored(1, self.units, entries, self._runtime)
        write_bytes(self._path, msgspec.json.encode(stored), update=True)


def _read(path: Path) -> _Stored:
    try:
        return msgspec.json.decode(read_text(path, 64 * MIB), type=_Stored)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BrklabError(f"{path} is no corpus ({error}); delete it to start afresh") from None


def _case(entry: _Entry, path: Path) -> Case:
    return Case(parse_script(entry.steps, str(path)).steps, Conditions(*astuple(entry.settings)))


def _allowed(case: Case, plan: SearchPlan) -> bool:
    return all(map(plan.can_make, case.steps)) and case.conditions in plan.conditions
