"""Users' suites, each run by a pytest of its own."""

import pytest

import brklab
from brklab._image.compiler import cache_folder
from support.sample_project import copy_sample, fix_sample

CACHE = str(cache_folder())
DOUBLING = "a = alloc(4096)\nb = alloc(4096)\nfree(a)\n"


@pytest.fixture
def run(pytester, monkeypatch):
    """pytester moves HOME, which would leave every guest to be built from nothing."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("BRKLAB_CACHE", CACHE)
    return lambda *words: pytester.runpytest_subprocess("-p", "brklab.pytest_plugin", *words)


def write(pytester, files):
    for name, text in files.items():
        (pytester.path / name).parent.mkdir(parents=True, exist_ok=True)
        (pytester.path / name).write_text(text)


@pytest.mark.slow
def test_the_sample_fails_with_the_finding_and_passes_once_fixed(pytester, run, monkeypatch):
    copy_sample(pytester.path)
    faulty = run("-o", "brklab_targets=386", "--strict-markers", "--strict-config")
    faulty.assert_outcomes(failed=3)
    output = faulty.stdout.str()
    assert ">       block = brklab_heap.alloc(9)" in output
    assert output.count("--> src/heap.c:") >= 3
    assert "_plugin" not in output and "_exact" not in output and "During handling" not in output
    fix_sample(pytester.path)
    monkeypatch.chdir(pytester.path / "tests")
    run("-o", "brklab_targets=386").assert_outcomes(passed=3)


def test_marks_choose_the_guest_its_targets_and_its_options(pytester, run):
    brklab.build("arena-freelist", pytester.path / "arena.elf", targets=["armv5"])
    pytester.makepyfile("""
        import pytest
        pytestmark = pytest.mark.brklab("arena-rounded", skip="not-zeroed")

        def test_default(brklab_heap):
            brklab_heap.free(brklab_heap.alloc(1))
            assert brklab_heap.alloc(1)

        @pytest.mark.brklab(targets="cortex-m", brk_limit=8192)
        def test_closer(brklab_heap):
            assert (brklab_heap.target, brklab_heap.alloc(1 << 20)) == ("cortex-m", 0)

        @pytest.mark.brklab("arena.elf")
        def test_binary(brklab_heap):
            assert brklab_heap.target == "armv5"
    """)
    result = run("-v")
    result.assert_outcomes(passed=4)
    for name in "default[386]", "default[armv5]", "closer[cortex-m]", "binary":
        assert f"::test_{name} PASSED" in result.stdout.str()


def test_bad_input_gets_a_message_and_leaves_other_tests_alone(pytester, run):
    write(pytester, {"broken.c": "void *malloc(", "cases/bad.case": "a = alloc(1)\nfree(b)\n"})
    pytester.makeini("[pytest]\nbrklab_targets = 386\nbrklab_cases = cases = heap-base")
    pytester.makepyfile("""
        import pytest
        def test_unrelated(): pass
        def test_no_guest(brklab_heap): pass
        @pytest.mark.brklab("absent.c")
        def test_absent(brklab_heap): pass
        @pytest.mark.brklab("broken.c", targets="386")
        def test_broken(brklab_heap): pass
        @pytest.mark.brklab("heap-base", target="386")
        def test_keyword(brklab_fuzz): pass
        @pytest.mark.brklab("arena-freelist")
        def test_no_realloc(brklab_heap): brklab_heap.realloc(0, 1)
    """)
    result = run()
    output = result.stdout.str()
    for message in (
        "which allocator?", "absent.c is neither", "broken.c:1", "these keywords: ",
        "has no realloc", "bad.case:2: free of unknown block",
    ):  # fmt: skip
        assert message in output
    assert "_plugin/" not in output and "_exact/" not in output
    result.assert_outcomes(passed=1, failed=2, errors=6)


@pytest.mark.slow
def test_each_folder_of_cases_has_its_guest(pytester, run):
    write(pytester, {f"{folder}/x.case": DOUBLING for folder in ("cases", "cases/old", "other")})
    pytester.makepyprojecttoml("""
        [tool.pytest.ini_options]
        brklab_guest = "arena-freelist"
        brklab_cases = ["cases", "cases/old = arena-doubling"]
    """)
    result = run("-m", "brklab")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["FAILED live-above-break * on 386, armv5", "FAILED cases/old/*"])
    run("-o", "brklab_cases=typo").stderr.fnmatch_lines(["*typo, which is not a folder"])


def test_a_suite_that_does_not_use_brklab_keeps_its_cases_and_imports_nothing(pytester, run):
    write(pytester, {"court.case": DOUBLING})
    pytester.makepyfile("""
        import sys
        def test_modules():
            roots = ("brklab", "msgspec", "numpy", "unicorn", "elftools", "click")
            loaded = {name for name in sys.modules if name.startswith(roots)}
            assert loaded == {"brklab", "brklab._errors", "brklab.pytest_plugin"}
    """)
    run().assert_outcomes(passed=1)
