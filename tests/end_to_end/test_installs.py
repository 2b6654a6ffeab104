"""brklab as users get it: from the wheel or a git URL, in a clean environment, far from here."""

import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest

from support.installs import clean_environment, copy_checkout, succeed, tracked_files
from support.paths import ROOT
from support.sample_project import copy_sample, fix_sample

pytestmark = pytest.mark.slow

FOLDERS = {"emu/brklab/": "brklab/", "targets/": "brklab/targets/", "guest/": "brklab/guest/"}
NOT_SHIPPED = ("README.md", "expected.tsv")


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)


def do_the_main_job(folder, variables):
    shutil.copy(ROOT / "guest/examples/out-of-memory.log", folder)
    here = {"cwd": folder, "env": variables}
    assert "site-packages" in succeed("python", "-c", "import brklab; print(brklab)", **here)
    faulty = run("brklab", "replay", "arena-doubling", "out-of-memory.log", **here)
    assert faulty.returncode == 1, faulty.stderr
    assert "FAILED live-above-break in sysFree" in faulty.stdout
    assert "FAILED refused-shrink" in faulty.stdout
    fixed = succeed(
        "brklab", "replay", "arena-freelist", "out-of-memory.log", "--html", "heap.html", **here
    )
    assert "PASSED on 386, armv5" in fixed


def use_the_plugin(folder, variables):
    here = {"cwd": copy_sample(folder), "env": variables}
    faulty = run("python", "-m", "pytest", **here)
    assert faulty.returncode == 1, faulty.stdout + faulty.stderr
    assert "error[out-of-bounds]" in faulty.stdout
    assert " 4 failed in " in faulty.stdout
    fix_sample(folder)
    assert " 4 passed in " in succeed("python", "-m", "pytest", **here)


def check_files(wheel):
    expected = {
        name.replace(folder, package, 1)
        for name in tracked_files()
        for folder, package in FOLDERS.items()
        if name.startswith(folder) and not name.endswith(NOT_SHIPPED)
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_the_wheel(tmp_path):
    """The wheel is built from the source archive, so that must be whole too."""
    succeed(sys.executable, "-m", "build", cwd=copy_checkout(tmp_path / "clone"))
    [wheel] = tmp_path.glob("clone/dist/*.whl")
    check_files(wheel)
    variables = clean_environment(tmp_path / "venv")
    succeed("pip", "install", wheel, "pytest", env=variables)
    shutil.rmtree(tmp_path / "clone")
    do_the_main_job(tmp_path, variables)
    use_the_plugin(tmp_path / "project", variables)


def test_a_git_url(tmp_path):
    variables = clean_environment(tmp_path / "venv")
    succeed("pip", "install", f"git+{ROOT.as_uri()}", cwd=tmp_path, env=variables)
    do_the_main_job(tmp_path, variables)


def lowest_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [wanted.split(",")[0].replace(">=", "==") for wanted in project["dependencies"]]


def test_the_lowest_versions_that_are_allowed(tmp_path):
    variables = clean_environment(tmp_path / "venv")
    clone, here = copy_checkout(tmp_path / "clone"), {"cwd": tmp_path, "env": variables}
    succeed("pip", "install", clone, *lowest_versions(), "pytest==7.0.0", **here)
    # Python 3.12 brings no setuptools, so nothing may count on it.
    succeed("pip", "uninstall", "--yes", "setuptools", **here)
    do_the_main_job(tmp_path, variables)
    for command in (
        "fuzz heap-base --target 386 --cases 10 --brk-limit 64K --json r.json --junit r.xml",
        "explore arena-freelist --target 386 --depth 3 --sizes 1,4K",
        "verify arena-doubling arena-freelist --target 386 --case out-of-memory.log",
        "build arena-freelist --target armv5 -o arena",
        "run --trace t.jsonl --heap-profile heap.pb.gz arena",
        "profile check heap.pb.gz --against t.jsonl",
        "report t.jsonl -o t.html",
        "init arena",
        "list guests",
        "explain overlap",
        "fuzz --help",
    ):
        succeed("brklab", *command.split(), **here)
    faulty = run(
        "brklab",
        "replay",
        "heap-header-wrap",
        "-",
        "--reproducer",
        "c",
        input="alloc(0xffffffff)",
        **here,
    )
    assert "C reproducer in c/" in faulty.stdout
    use_the_plugin(tmp_path / "project", variables)

    succeed("pip", "install", "pytest==6.2.5", **here)
    (tmp_path / "test_old.py").write_text("def test_a(): pass\ndef test_b(brklab_heap): pass\n")
    printed = run("pytest", "test_old.py", **here).stdout
    assert "1 passed, 1 error" in printed
    assert "needs pytest 7 or later" in printed
