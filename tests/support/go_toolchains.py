"""The Go toolchains that tests may use, and the Plan 9 programs that they build.

BRKLAB_TEST_GO is a PATH-style list of `go` executables, oldest first. Without it, the `go` on
PATH is the only one.
"""

import os
import shutil
import subprocess
from functools import cache, cached_property
from pathlib import Path

import pytest

from support.builds import built_once
from support.paths import GUESTS

RUNTIME_RELEASE = "go1.26"
"""The release whose runtime the arena tests call into and patch."""


def _commands():
    """Skips the calling test when there is none."""
    names = [name for name in os.environ.get("BRKLAB_TEST_GO", "").split(os.pathsep) if name]
    if missing := [name for name in names if not shutil.which(name)]:
        raise RuntimeError(f"BRKLAB_TEST_GO names no executable at {', '.join(missing)}")
    found = [path for name in names or ["go"] if (path := shutil.which(name))]
    return found or pytest.skip("no Go toolchain: put `go` on PATH or set BRKLAB_TEST_GO")


def oldest_go():
    return _commands()[0]


class Go:
    """One toolchain, set to build for Plan 9 on one CPU."""

    def __init__(self, command, arch):
        self.command, self.arch = command, arch

    def __call__(self, *arguments):
        target = {"GOOS": "plan9", "GOARCH": self.arch, "GOARM": "5", "GOFLAGS": "-buildvcs=false"}
        return subprocess.run(
            [self.command, *map(str, arguments)],
            cwd=GUESTS / "go",
            env=os.environ | target,
            capture_output=True,
            text=True,
            timeout=600,
        )

    def build(self, program, *flags):
        def make(output):
            done = self("build", *flags, "-o", output, f"./{program}")
            assert done.returncode == 0, done.stderr

        return built_once(program, (self.command, self.arch, *flags), make)

    @cached_property
    def runtime(self):
        return Path(self("env", "GOROOT").stdout.strip(), "src", "runtime")

    @cached_property
    def release(self):
        return ".".join(self("env", "GOVERSION").stdout.strip().split(".")[:2])


_toolchain = cache(Go)


def toolchain(age, arch):
    return _toolchain(_commands()[{"oldest": 0, "newest": -1}[age]], arch)


def arena_toolchain(arch):
    """For tests that reach into the runtime, whose private functions change with each release."""
    for command in _commands():
        if (go := _toolchain(command, arch)).release == RUNTIME_RELEASE:
            return go
    pytest.skip(f"this test reaches into the runtime of {RUNTIME_RELEASE}, which is not installed")
