"""Copies of the checkout and clean environments, for tests of what users install."""

import os
import shutil
import subprocess
import sys

from support.paths import ROOT


def succeed(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def tracked_files():
    """With the files that are not committed yet, and without what git ignores."""
    listing = succeed("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
    return [name for name in listing.split("\0") if (ROOT / name).is_file()]


def copy_checkout(folder):
    """What a fresh clone would hold. A leftover build/ could put stale files into a wheel."""
    for name in tracked_files():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    return folder


def activated(programs):
    """The variables of a shell that finds the folder `programs` first, and is not in our tests."""
    ours = ("PYTEST_", "PYTHONPATH", "MAKE", "MFLAGS")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return variables | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}


def clean_environment(folder):
    """The variables of a shell in a new virtual environment, with an empty build cache."""
    succeed(sys.executable, "-m", "venv", folder)
    return activated(folder / "bin") | {"BRKLAB_CACHE": str(folder / "cache")}
