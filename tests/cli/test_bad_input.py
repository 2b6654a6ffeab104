"""Bad input gets exit status 2, and a message with the cause and the place."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import brklab
from brklab._trace import calls, golog
from support.paths import LOG, SCRIPT


def patched(offset, *values):
    return lambda elf: elf[:offset] + bytes(values) + elf[offset + len(values) :]


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (lambda elf: b"", "is empty"),
        (lambda elf: elf[:20], "cut short"),
        (lambda elf: elf[: len(elf) // 2], r"cut short: .* end at byte [\d,]+ of"),
        (patched(4, 2), "64-bit"),
        (patched(18, 8, 0), "an ELF file for MIPS"),
        (patched(16, 3), "a shared library"),
        (patched(44, 65), "limit of 64 segments"),
        (lambda elf: b"MZ" + elf, "is not an ELF file"),
    ],
    ids=["empty", "no header", "cut", "64-bit", "foreign", "shared", "segments", "not ELF"],
)
def test_a_bad_binary(refusal, tmp_path, target, damage, why):
    path = tmp_path / "a.elf"
    brklab.build("arena-doubling", path, targets=[target])
    path.write_bytes(damage(path.read_bytes()))
    assert re.match(rf"brklab: a\.elf.*{why}", refusal("run", "a.elf"))


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("\nvoid *sysAlloc(int n) { return n +; }", r"does not compile(?s:.*)my\.c:2:\d+: error"),
        ('#include "config.h"', r"config\.h(?s:.*)with -I"),
        ("int lock(void);\nvoid *sysAlloc(void) { lock(); }", r"uses lock, .*my\.c:2"),
        ("int unrelated;", "no allocator that brklab knows"),
    ],
    ids=["syntax", "header", "symbol", "no allocator"],
)
def test_bad_c(refusal, tmp_path, source, why):
    (tmp_path / "my.c").write_text(source)
    assert re.search(why, refusal("replay", "my.c", SCRIPT, "--target", "386"))


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("a = alloc(1)\nb = alloc(one)", "s:2: 'one' is not a size"),
        ("a = alloc(1)\nfree(b)", "s:2: free of unknown block 'b'"),
        ("check overlop\nalloc(1)", "did you mean overlap?"),
        ("\x7fELF\1\1\1\0\0\0", "s is not text; the guest comes first"),
        ("alloc(1)\nalloc(" + "0" * 1000 + ")", "s:2: a line is limited to 1,000 characters"),
        ("alloc(1)\nrepeat(2000000)", "s:2: a script is limited to 2,000,000 steps"),
        ("{" + " " * (1 << 20), "s:1: a trace line is limited to 1 MiB"),
    ],
    ids=["size", "stranger", "check", "binary", "long line", "many steps", "long trace line"],
)
def test_a_bad_file_of_calls(refusal, tmp_path, text, why):
    (tmp_path / "s").write_text(text)
    assert why in refusal("replay", "arena-freelist", "s")


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("replay arena-dubling s", "arena-dubling is neither a file nor a bundled guest"),
        ("replay . s", ". is a folder"),
        ("replay arena-freelist gone", "cannot read gone: No such file"),
        ("replay arena-freelist s --target mips", "mips"),
        ("replay arena-freelist s --only overlop", "did you mean overlap?"),
        ("replay arena-freelist s --only hang --skip hang", "leave no check"),
        ("replay arena-freelist s --brk-limit lots", "'lots' is not a size"),
        ("replay arena-freelist s --brk-base 0x1000", "cannot start at 0x1000"),
        ("replay arena-freelist s --baseline s", "s is not a baseline"),
        ("replay arena-freelist s --trace s", "s is an input"),
        ("replay arena-freelist s --json a --junit a", "two outputs have the same name"),
        ("replay arena-freelist s --json gone/a", "its folder does not exist"),
        ("replay arena-freelist s -I gone", "gone does not exist"),
        ("run heap-base", "has no main"),
        ("build arena-freelist -o a.elf", "give one --target"),
        ("explain nothing", "unknown check 'nothing'"),
        ("list things", "'things' is not one of"),
    ],
)
def test_bad_usage_writes_nothing(refusal, tmp_path, words, why):
    (tmp_path / "s").write_text("alloc(1)")
    assert why in refusal(*words.split())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("s", "alloc(1)")]


def test_the_api_does_not_replace_its_input_either(tmp_path):
    (tmp_path / "s").write_text("alloc(1)")
    with pytest.raises(brklab.BrklabError, match="is an input"):
        brklab.replay("arena-freelist", tmp_path / "s", trace=tmp_path / "s")


def test_logs_and_traces_have_the_step_limit_too(refusal, monkeypatch):
    brklab.replay("arena-freelist", LOG, trace="t")
    monkeypatch.setattr(golog, "STEP_LIMIT", 5)
    monkeypatch.setattr(calls, "STEP_LIMIT", 5)
    Path("lower.log").write_text(LOG.read_text().lower())
    assert ":19: a log is limited to 5 calls" in refusal("replay", "arena-freelist", "lower.log")
    assert "t: a replay is limited to 5 steps" in refusal("replay", "arena-freelist", "t")


@pytest.mark.slow
def test_a_huge_reservation_takes_no_memory():
    # A child's peak starts from its parent's, so a small process stands between.
    between = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    replay = (
        f"import brklab; print(brklab.replay('arena-doubling', {str(LOG)!r}).runs[1].peak_live)"
    )
    brklab.replay("arena-doubling", LOG)
    output = subprocess.check_output([sys.executable, "-c", between, sys.executable, "-c", replay])
    live, kilobytes = map(int, output.split())
    assert live > 512 << 20
    assert kilobytes < 150_000
