"""A saved case as a regression test: it passes when it replays with no finding."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from brklab._api.replay import replay
from brklab._errors import BrklabError
from brklab._plugin.choice import choose
from brklab._plugin.failures import failure_text


class CaseFile(pytest.File):
    def __init__(self, *, guest: str, **others: Any) -> None:
        super().__init__(**others)
        self.guest = guest

    def collect(self) -> Iterator[pytest.Item]:
        item = _Replay.from_parent(self, name="replay")
        item.add_marker("brklab")
        yield item


class _Replay(pytest.Item):
    def runtest(self) -> None:
        assert isinstance(self.parent, CaseFile)
        try:
            guest, options = choose(self, self.parent.guest)
            result = replay(guest, self.path, **options)
            problem = "" if result.passed else failure_text(result)
        except BrklabError as error:
            problem = f"brklab: {error}"
        if problem:
            pytest.fail(problem, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name
