"""The pytest plugin: the fixtures `brklab_heap` and `brklab_fuzz`, and saved cases as tests.

pytest loads this module for every suite, so it imports the rest of brklab only on use, and does
nothing under a pytest that is too old until a test asks for it.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pytest

from brklab._errors import BrklabError

if TYPE_CHECKING:
    from brklab._plugin.fuzzer import Fuzzer
    from brklab._plugin.heap import Heap

__all__: list[str] = []

_Made = TypeVar("_Made")
_NEW_ENOUGH = hasattr(pytest, "version_tuple")  # which came with pytest 7
_TOO_OLD = f"brklab's plugin needs pytest 7 or later, and this is {pytest.__version__}"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("brklab_guest", "the allocator that brklab's fixtures and .case files test")
    parser.addini("brklab_targets", "the CPUs to test it on", type="args")
    parser.addini("brklab_cases", "where .case files are: FOLDER, or FOLDER = GUEST", "linelist")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "brklab(guest, **options): the allocator that brklab's fixtures load"
    )
    if not _NEW_ENOUGH and (config.getini("brklab_guest") or config.getini("brklab_cases")):
        raise pytest.UsageError(_TOO_OLD)
    for folder in _case_folders(config):
        if not folder.is_dir():
            raise pytest.UsageError(f"brklab_cases names {folder}, which is not a folder")


def _case_folders(config: pytest.Config) -> dict[Path, str]:
    """Each with its own guest, if it has one. A suite that has set nothing has no folders."""
    lines = config.getini("brklab_cases") or ["."] * bool(config.getini("brklab_guest"))
    pairs = (line.partition("=") for line in lines)
    return {(config.rootpath / name.strip()).resolve(): guest.strip() for name, _, guest in pairs}


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.File | None:
    if file_path.suffix.lower() != ".case":
        return None
    guests = _case_folders(parent.config)
    for folder in file_path.parent.resolve().joinpath(file_path.name).parents:
        if folder in guests:
            from brklab._plugin.cases import CaseFile

            return CaseFile.from_parent(parent, path=file_path, guest=guests[folder])
    return None


if not _NEW_ENOUGH:
    del pytest_collect_file  # it has other arguments there, and pytest would refuse to start


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if _NEW_ENOUGH and "brklab_heap" in metafunc.fixturenames:
        from brklab._plugin.choice import targets_of

        if targets := targets_of(metafunc.definition):
            metafunc.parametrize("brklab_heap", targets, indirect=True)


def _set_up(make: Callable[[], _Made]) -> _Made:
    """A guest that does not build, or dies as it starts, gets its message and no traceback."""
    if not _NEW_ENOUGH:
        pytest.fail(_TOO_OLD, pytrace=False)
    try:
        return make()
    except (BrklabError, AssertionError) as error:
        problem = str(error)
    pytest.fail(f"brklab: {problem}", pytrace=False)


@pytest.fixture
def brklab_heap(request: pytest.FixtureRequest) -> Heap:
    """A fresh allocator, on each target in turn. Every call that is made to it is checked."""
    from brklab._plugin.choice import choose
    from brklab._plugin.heap import Heap

    guest, options = _set_up(lambda: choose(request.node))
    options["targets"] = [request.param] if hasattr(request, "param") else []
    return _set_up(lambda: Heap(guest, options))


@pytest.fixture
def brklab_fuzz(request: pytest.FixtureRequest) -> Fuzzer:
    """Call it to fuzz the allocator on every target. A finding fails the test."""
    from brklab._plugin.choice import choose
    from brklab._plugin.fuzzer import Fuzzer

    return Fuzzer(*_set_up(lambda: choose(request.node)), request.config.rootpath)
