"""Which guest a test is about, and with which options.

Marks override the configuration file, and closer marks override farther ones. A relative path is
looked for beside the test, then in pytest's root folder, so it does not matter where pytest starts.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import pytest

from brklab._api.options import Options, as_list, request_for
from brklab._errors import BrklabError
from brklab._loader.images import default_targets, planned_targets

_PATH_LISTS = ("sources", "include", "preinclude")


class Choice(NamedTuple):
    guest: str
    options: Options


def _found(name: str, folders: Sequence[Path]) -> str:
    """A name that is no file stays as it is: it may be a bundled guest's."""
    paths = (folder / name for folder in folders)
    return next((os.path.relpath(path) for path in paths if path.exists()), name)


def choose(node: pytest.Item, guest: str = "") -> Choice:
    """`guest` overrides the configuration file's."""
    config = node.config
    if guest := guest or config.getini("brklab_guest"):
        guest = _found(guest, [config.rootpath])
    options: dict[str, Any] = {"targets": config.getini("brklab_targets")}
    folders = [node.path.parent, config.rootpath]
    for mark in reversed(list(node.iter_markers("brklab"))):
        if len(mark.args) > 1 or mark.kwargs.keys() - Options.__optional_keys__:
            names = ", ".join(sorted(Options.__optional_keys__))
            raise BrklabError(f"the brklab mark takes one guest, and these keywords: {names}")
        guest = _found(str(mark.args[0]), folders) if mark.args else guest
        options |= mark.kwargs
    if not guest:
        raise BrklabError(
            'which allocator? Mark the test with @pytest.mark.brklab("heap.c"), '
            "or set brklab_guest in pytest's configuration file"
        )
    for key in options.keys() & _PATH_LISTS:
        options[key] = [_found(name, folders) for name in as_list(options[key])]
    for key in filter(options.get, ("baseline", "compile_commands")):
        options[key] = _found(str(options[key]), folders)
    return Choice(guest, cast(Options, options))


def targets_of(node: pytest.Item) -> list[str]:
    """Empty for a binary, which has its own. Nothing is built while tests are collected."""
    try:
        return planned_targets(request_for(*choose(node)).spec)
    except BrklabError:
        # A mark on one parameter may yet name the guest. If not, the fixture says what is wrong.
        return [target.name for target in default_targets()]
