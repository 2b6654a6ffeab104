import json
import os
import subprocess
from functools import cache
from pathlib import Path

import pytest

from go_toolchains import newest_go, oldest_go

PROGRAMS = Path(__file__).with_name("programs")


class Go:
    """One toolchain, set to build for Plan 9 on one CPU."""

    def __init__(self, command, arch, folder):
        self.command, self.arch, self._folder = command, arch, folder
        self._built = {}

    def __call__(self, *arguments):
        target = {"GOOS": "plan9", "GOARCH": self.arch, "GOARM": "5", "GOFLAGS": "-buildvcs=false"}
        return subprocess.run(
            [self.command, *map(str, arguments)],
            cwd=PROGRAMS,
            env=os.environ | target,
            capture_output=True,
            text=True,
            timeout=600,
        )

    def build(self, program, *flags):
        if (key := (program, *flags)) not in self._built:
            output = self._folder / str(len(self._built)) / program
            done = self("build", *flags, "-o", output, f"./{program}")
            assert done.returncode == 0, done.stderr
            self._built[key] = output
        return self._built[key]

    @property
    def runtime(self):
        return Path(self("env", "GOROOT").stdout.strip(), "src", "runtime")


@pytest.fixture(scope="session")
def toolchain(tmp_path_factory):
    @cache
    def find(age, arch):
        command = {"oldest": oldest_go, "newest": newest_go}[age]()
        return Go(command, arch, tmp_path_factory.mktemp("go"))

    return find


@pytest.fixture(params=["oldest-386", "oldest-arm", "newest-386", "newest-arm"])
def any_go(request, toolchain):
    return toolchain(*request.param.split("-"))


@pytest.fixture(params=["386", "arm"])
def new_go(request, toolchain):
    return toolchain("newest", request.param)


@pytest.fixture
def system(toolchain):
    """The program that uses the system, for tests in which the CPU plays no part."""
    return toolchain("newest", "arm").build("system")


@pytest.fixture
def run(cli, tmp_path):
    """`brklab run`, with its one run from the JSON result as `.run`, and that run's `.checks`."""

    def call(*arguments, **options):
        done = cli("run", "--json", "result.json", *arguments, **options)
        assert done.returncode in (0, 1), done.stderr
        (done.run,) = json.loads((tmp_path / "result.json").read_text())["runs"]
        done.checks = [finding["check"] for finding in done.run["findings"]]
        return done

    return call
