"""The cases that reached new code, kept for each built image so that a search can resume."""

import random
from pathlib import Path
from typing import Literal

import msgspec

from brklab._errors import BrklabError
from brklab._files import make_folder, read_text, write_bytes
from brklab._image.compiler import digest
from brklab._search.executor import UnitResult
from brklab._search.plan import SearchPlan
from brklab._trace.case import Case, Conditions
from brklab._trace.script import parse_script
from brklab._trace.steps import format_step
from brklab._words import MIB

CASE_LIMIT = 2000
_PARENTS = 24


class _Entry(msgspec.Struct):
    settings: Conditions
    steps: str


class _Stored(msgspec.Struct):
    """`units` is how many units of random cases have run, and so where the next search starts."""

    version: Literal[1]
    units: int
    cases: list[_Entry]


class Corpus:
    def __init__(self, plan: SearchPlan, folder: Path | None) -> None:
        image = plan.guest.image
        name = f"{image.target.name}-{digest(image.content)}.json"
        self._path = folder / "corpus" / name if folder else None
        self._covered: set[int] = set()
        self.cases: list[Case] = []
        self.units = 0
        stored = self._read(self._path) if self._path and self._path.exists() else []
        # What this search may not try is not run, but it is kept for one that may.
        self.resumed = tuple(case for case in stored if _allowed(case, plan))
        self._stored = stored

    def _read(self, path: Path) -> list[Case]:
        try:
            stored = msgspec.json.decode(read_text(path, 64 * MIB), type=_Stored)
        except (msgspec.DecodeError, RecursionError) as error:
            raise BrklabError(f"{path} is no corpus ({error}); delete it to start afresh") from None
        self.units = max(stored.units, 0)
        return [Case(parse_script(e.steps, str(path)).steps, e.settings) for e in stored.cases]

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

    def save(self) -> None:
        if self._path is None:
            return
        texts = {
            (case.conditions, "\n".join(map(format_step, case.steps))): None
            for case in [*self._stored, *self.cases]
        }
        entries = [_Entry(*entry) for entry in texts][-CASE_LIMIT:]
        make_folder(self._path.parent)
        write_bytes(self._path, msgspec.json.encode(_Stored(1, self.units, entries)), update=True)


def _allowed(case: Case, plan: SearchPlan) -> bool:
    return all(map(plan.can_make, case.steps)) and case.conditions in plan.conditions
