import json
import math
import os
import signal
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from brklab._cli import main
from support.builds import build_folder
from support.go_toolchains import arena_toolchain, toolchain
from support.paths import COMMAND

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED = Path(__file__).parents[2] / "shared"
NO_SAMPLES = "the third-party sample files are not beside this checkout"


def _forbid_skip(report):
    """With BRKLAB_TEST_NO_SKIPS set, as it is in CI, only the sample files may be missing."""
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and os.environ.get("BRKLAB_TEST_NO_SKIPS") and NO_SAMPLES not in report.longrepr[2]:
        report.outcome, report.longrepr = "failed", f"no test may skip here. {report.longrepr[2]}"
    return report


def pytest_configure():
    build_folder()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A sampled test keeps evenly spaced parameter sets, the last among them."""
    variants = defaultdict(list)
    for item in items:
        if item.get_closest_marker("sampled") and not item.get_closest_marker("slow"):
            variants[item.nodeid.partition("[")[0]].append(item)
    for group in variants.values():
        [count] = group[0].get_closest_marker("sampled").args or [1]
        for item in set(group) - set(group[:: -math.ceil(len(group) / count)]):
            item.add_marker("slow")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


@pytest.fixture
def cli(tmp_path):
    """Runs the installed command in a scratch folder. A traceback fails the test."""

    def run(*args, timeout=300, env=None, **options):
        done = subprocess.run(
            [COMMAND, *map(str, args)],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            env={**os.environ, **(env or {})},
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def shared():
    """Third-party sample files, which are kept beside the checkout and not in it."""
    if not SHARED.is_dir():
        pytest.skip(NO_SAMPLES)
    return SHARED


@pytest.fixture(params=["386", "armv5"])
def target(request):
    return request.param


@pytest.fixture
def dlmalloc():
    """The path of Doug Lea's malloc, which Debian's emscripten package holds."""
    return os.environ.get("BRKLAB_TEST_DLMALLOC") or pytest.skip("BRKLAB_TEST_DLMALLOC is not set")


@pytest.fixture
def write(tmp_path):
    """Writes a file in the scratch folder, and gives its path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(params=["oldest-386", "oldest-arm", "newest-386", "newest-arm"])
def any_go(request):
    return toolchain(*request.param.split("-"))


@pytest.fixture(params=["386", "arm"])
def new_go(request):
    return toolchain("newest", request.param)


@pytest.fixture(params=["386", "arm"])
def arena_go(request):
    return arena_toolchain(request.param)


@pytest.fixture
def go(monkeypatch):
    """The toolchain whose runtime the tests patch, as the `go` on PATH."""
    found = arena_toolchain("386")
    monkeypatch.setenv("PATH", str(Path(found.command).parent), prepend=os.pathsep)
    return found


@pytest.fixture
def system():
    """The Go program that uses the system, for tests in which the CPU plays no part."""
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


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    """The command's own entry point, run in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("brklab._cli._end_on_termination", list)

    def refusal(*words):
        monkeypatch.setattr(sys, "argv", ["brklab", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        assert ended.value.code == 2
        return capsys.readouterr().err

    return refusal
