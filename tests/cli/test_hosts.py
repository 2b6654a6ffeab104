"""Pipes, devices, odd names and signals: what the host does to a command."""

import json
import os
import shlex
import signal
import stat
import subprocess

import pytest

import brklab
from support.paths import BUMP_HEAP, BUNDLED, COMMAND, MISBEHAVING, SCRIPT

REPLAY = "replay", "arena-rounded", SCRIPT, "--target", "386"
LATIN_1 = os.fsdecode(b"gr\xf6\xdfe")


@pytest.fixture
def shell(tmp_path):
    """Runs a line in which "$@" is the replay. The status is that of its first command."""

    def run(line):
        words = ["bash", "-o", "pipefail", "-c", line, COMMAND, COMMAND, *REPLAY]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=60)
        assert "Traceback" not in done.stderr and "Exception" not in done.stderr, done.stderr
        return done

    return run


@pytest.mark.sampled
@pytest.mark.parametrize("output", ["/dev/stdout >> log", "/dev/fd/3 3>> log", "log >> log"])
def test_an_output_that_the_shell_opened_is_added_to(shell, write, output):
    log = write("log", "earlier\n")
    assert shell(f'"$@" -q --json {output}').returncode == 1
    assert log.read_text().startswith('earlier\n{\n  "version": 1')


@pytest.mark.sampled
@pytest.mark.parametrize("stream", ["--trace t", "--trace - 2>&1"])
def test_a_reader_that_leaves_loses_no_file(tmp_path, stream):
    reader, writer = os.pipe()
    os.close(reader)
    line = ["bash", "-c", f'"$@" --json r.json {stream}', "-", COMMAND, *REPLAY]
    done = subprocess.run(line, cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
    assert json.loads((tmp_path / "r.json").read_text())["runs"][0]["findings"]
    assert (tmp_path / "t").exists() == (stream == "--trace t")


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("line", "why"),
    [
        ('"$@" --json r.json > /dev/full', "cannot write to standard output: No space left"),
        ('"$@" --json r.json --junit /dev/full', "cannot write /dev/full: No space left"),
        ('"$0" list > /dev/full', "cannot write to standard output"),
        ('"$0" replay heap-base - <&-', "cannot read standard input: it is closed"),
    ],
)
def test_a_stream_that_fails_is_no_finding(shell, tmp_path, line, why):
    done = shell(line)
    assert (done.returncode, why in done.stderr) == (2, True), done.stderr
    assert (tmp_path / "r.json").exists() == ("r.json" in line)


def test_the_longest_names_can_be_written_and_a_mode_is_kept(write):
    trace = write("t" * 255, "old")
    trace.chmod(0o600)
    brklab.replay("arena-rounded", SCRIPT, targets=["386"], trace=trace)
    assert trace.read_text().startswith("{")
    assert stat.S_IMODE(trace.stat().st_mode) == 0o600


@pytest.mark.parametrize(("name", "why"), [("loop", "symbolic links"), ("n" * 300, "too long")])
@pytest.mark.parametrize("use", ["trace", "baseline", "reproducer", "sources", "calls", "guest"])
def test_a_name_that_leads_nowhere_is_bad_input(tmp_path, name, why, use):
    (tmp_path / "loop").symlink_to("loop")
    given = {"guest": "arena-rounded", "calls": SCRIPT, use: tmp_path / name}
    with pytest.raises(brklab.BrklabError, match=f"{why}|exist|is neither a file"):
        brklab.replay(**given, targets=["386"])


@pytest.mark.slow
def test_a_folder_whose_name_is_not_utf_8(cli, write, tmp_path):
    guest = write(f"{LATIN_1}/{LATIN_1}.c", (BUNDLED / "arenas/arena-rounded.c").read_text())
    outputs = "--json r.json --trace t --junit j.xml --html p.html --reproducer c"
    options = "--target", "386", "-I", BUNDLED / "arenas", "--out", LATIN_1, *outputs.split()
    done = cli("explore", guest, "--depth", 3, "--jobs", 1, *options)
    assert done.returncode == 1, done.stderr
    assert "brk_(" in done.stdout
    [finding, *_] = json.loads((tmp_path / "r.json").read_text())["runs"][0]["findings"]
    assert (tmp_path / finding["file"]).samefile(guest) and (tmp_path / finding["case"]).exists()
    assert not brklab.replay("arena-rounded", tmp_path / "t", targets=["386"]).runs[0].failure


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("s", "alloc(1)\nfoo(\x1b[2J", "replay heap-base s"),
        ("s", "free(\x1b[2J, 1)", "replay heap-base s"),
        ("a.toml", '"\\u001b[2J" = 1', "fuzz a.toml"),
        ("a.c", "#error \x1b[2J", "fuzz a.c"),
        ("s", "", "fuzz \x1b[2J"),
        ("s", "", "fuzz --\x1b[2J"),
    ],
)
def test_an_error_cannot_steer_the_terminal(refusal, write, name, text, words):
    write(name, text)
    message = refusal(*words.split())
    assert "[2j" in message.lower() and "\x1b" not in message


def test_termination_keeps_the_trace_and_leaves_no_partial_file(tmp_path):
    words = [COMMAND, "run", "--budget", "1000G", "--trace", "t", MISBEHAVING, "9"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, cwd=tmp_path, **pipes) as child:
        try:
            assert any(b"spinning" in line for line in child.stdout)
            child.terminate()
            child.communicate(timeout=10)
        finally:
            child.kill()
    assert child.returncode == 128 + signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["t"]


@pytest.mark.slow
def test_suggested_commands_run_for_names_like_options(cli, write):
    write("-h.c", f"#define ROUNDING_WRAPS\n{BUMP_HEAP.read_text()}")
    options = "--target", "386", "--cases", 0, "--only", "size-wrap", "--out=-found"
    printed = cli("fuzz", *options, "--", "-h.c").stdout
    [words] = (shlex.split(line)[2:] for line in printed.splitlines() if "replay  brklab" in line)
    replayed = cli(*words, "--target", "386")
    assert (replayed.returncode, "brklab fuzz ./-h.c" in replayed.stdout) == (1, True)
    assert "`brklab fuzz ./-h.c`" in cli("run", "--target", "386", "--", "-h.c").stderr
