"""The Go toolchains that tests may use.

BRKLAB_TEST_GO is a PATH-style list of `go` executables, oldest first. Without it, the `go` on
PATH is the only one.
"""

import os
import shutil

import pytest


def find_toolchains():
    """Every toolchain, oldest first; empty when there is none. Safe at collection time."""
    names = [name for name in os.environ.get("BRKLAB_TEST_GO", "").split(os.pathsep) if name]
    if missing := [name for name in names if not shutil.which(name)]:
        raise RuntimeError(f"BRKLAB_TEST_GO names no executable at {', '.join(missing)}")
    return [path for name in names or ["go"] if (path := shutil.which(name))]


def go_toolchains():
    """Every toolchain, oldest first. Skips the calling test or module when there is none."""
    return find_toolchains() or pytest.skip(
        "no Go toolchain: put `go` on PATH or set BRKLAB_TEST_GO", allow_module_level=True
    )


def oldest_go():
    return go_toolchains()[0]


def newest_go():
    return go_toolchains()[-1]
