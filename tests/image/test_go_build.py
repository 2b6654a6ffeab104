"""A file of Go's runtime as the guest."""

from pathlib import Path

import pytest

import brklab
from support.go_faults import SBRK, edited
from support.go_toolchains import toolchain
from support.paths import GUESTS

ZERO = "a = alloc(1); b = alloc(1); free(a); alloc(0)"


@pytest.mark.slow
def test_a_renamed_file_from_windows_is_matched_and_blamed(go, write):
    source = "// A patch.\n\n" + (go.runtime / SBRK).read_text()
    patch = write("my patch.go", source.replace("\n", "\r\n").encode("utf-8-sig"))
    [run] = brklab.replay(patch, write("zero.calls", ZERO), targets=["386"]).runs
    [finding] = run.findings
    assert Path(finding.file).resolve() == patch
    assert source.splitlines()[finding.line - 1].strip() == "*p = memHdr{}"


@pytest.mark.slow
def test_accents_in_an_ascii_locale(go, cli, write):
    patch = write("patch.go", ("// Café.\n".encode() + (go.runtime / SBRK).read_bytes()))
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = cli("replay", patch, write("zero.calls", ZERO), "--target=386", env=ascii_only)
    assert "FAILED corruption in runtime.memAllocNoGrow" in done.stdout


@pytest.mark.slow
def test_a_build_is_kept(go, write, monkeypatch):
    guest, script = edited(go) / SBRK, write("zero.calls", ZERO)
    first = brklab.replay(guest, script)
    monkeypatch.delattr("brklab._image.go.build._replaced")
    assert brklab.replay(guest, script).runs[0].results == first.runs[0].results


def test_no_go(refusal, write, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "there is no `go` on PATH" in refusal("fuzz", write("a.go", "package runtime"))


def test_a_program_is_no_part_of_the_runtime(refusal):
    assert "is in package main" in refusal("fuzz", GUESTS / "go" / "arena")


def test_a_folder_of_too_many_files(refusal, write):
    for number in range(51):
        write(f"runtime/{number}.go", "package runtime")
    assert "more than the limit of 50" in refusal("fuzz", "runtime")


def test_a_cpu_without_a_port(refusal, write):
    assert "no Plan 9 port" in refusal("fuzz", write("a.go", "package runtime"), "--target=armv7")


def test_a_file_that_replaces_nothing(go, refusal, write):
    message = refusal("fuzz", write("a.go", "package runtime\nfunc mine() {}"), "--target=386")
    assert "replaces none of its files" in message


def test_go_needs_no_adapter(refusal, system):
    assert "needs no adapter" in refusal("init", system)


@pytest.mark.slow
def test_a_compile_error_names_the_users_line(go, refusal, write):
    lines = [*(go.runtime / SBRK).read_text().splitlines(), "var wrong = missing"]
    message = refusal("fuzz", write("slip.go", "\n".join(lines)), "--target=386")
    assert f"slip.go:{len(lines)}:13: undefined: missing" in message
    assert "another version" not in message


@pytest.mark.slow
def test_a_file_from_another_release(go, refusal):
    if (old := toolchain("oldest", "386")).release != "go1.19":
        pytest.skip("Go 1.19 is not installed")
    message = refusal("fuzz", old.runtime / "mem_plan9.go", "--target=386")
    assert f"may be from another version of Go than {go.release}" in message
