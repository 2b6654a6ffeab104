import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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

COMMAND = Path(sys.executable).with_name("brklab")
SHARED = Path(__file__).parents[2] / "shared"
NO_SAMPLES = "the third-party sample files are not beside this checkout"


def _forbid_skip(report):
    """With BRKLAB_TEST_NO_SKIPS set, as it is in CI, only the sample files may be missing."""
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and os.environ.get("BRKLAB_TEST_NO_SKIPS") and NO_SAMPLES not in report.longrepr[2]:
        report.outcome, report.longrepr = "failed", f"no test may skip here. {report.longrepr[2]}"
    return report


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
