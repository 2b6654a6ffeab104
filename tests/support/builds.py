"""Files that tests build. Each is built once in a test run, by whichever worker needs it first."""

import fcntl
import hashlib
import os
import tempfile
from functools import cache
from pathlib import Path

_FOLDER_VARIABLE = "BRKLAB_TEST_BUILDS"


@cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="brklab-tests-")


def build_folder():
    """Workers that start after the first call inherit the same folder."""
    if _FOLDER_VARIABLE not in os.environ:
        os.environ[_FOLDER_VARIABLE] = _scratch().name
    return Path(os.environ[_FOLDER_VARIABLE])


def built_once(name, key, make):
    """The file or folder `name`, which `make` is asked to write the first time `key` is seen."""
    folder = build_folder() / hashlib.sha256(repr((name, key)).encode()).hexdigest()[:16]
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / name).exists():
            make(folder / name)
    return folder / name
