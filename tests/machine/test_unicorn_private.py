"""The fast engine's use of Unicorn's private switch."""

import pytest

import brklab
from brklab._machine import unicorn_private


@pytest.mark.parametrize("error", [0, -1, 1, 8])
def test_the_trial_knows_the_switch_from_its_neighbours(monkeypatch, error):
    monkeypatch.setattr(unicorn_private, "_SWITCH_OFFSET", unicorn_private._SWITCH_OFFSET + error)
    assert unicorn_private.switch_is_known.__wrapped__() == (error == 0)


@pytest.mark.slow
def test_a_search_is_the_same_without_the_switch(monkeypatch, target):
    def search():
        [run] = brklab.fuzz("arena-unchecked-brk", targets=[target], cases=500, jobs=1).runs
        return run.calls, [(finding.check, finding.steps) for finding in run.findings]

    calls, findings = search()
    monkeypatch.setattr(unicorn_private, "switch_is_known", lambda: False)
    assert findings and search() == (calls, findings)
