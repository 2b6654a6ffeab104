import io
import json
import os
import pty
import signal
import subprocess
from xml.etree import ElementTree

import pytest
from elftools.elf.elffile import ELFFile

from brklab._checks.catalog import CHECKS
from support.paths import BUNDLED, COMMAND, LOG, MISBEHAVING, SCRIPT

FOUND = ["page-rounding", "live-above-break", "refused-shrink"]


def without_sections(elf, *prefixes):
    """The file with these sections blanked out of its table, which is all that stripping shows."""
    data, parsed = bytearray(elf), ELFFile(io.BytesIO(elf))
    for index, section in enumerate(parsed.iter_sections()):
        if section.name.startswith(prefixes):
            start = parsed["e_shoff"] + index * parsed["e_shentsize"]
            data[start : start + parsed["e_shentsize"]] = bytes(parsed["e_shentsize"])
    return data


def test_replay_explains_a_log_on_both_targets(cli):
    done = cli("replay", "arena-doubling", LOG)
    assert (done.returncode, done.stderr) == (1, "")
    assert "5 of 5 results match the log" in done.stdout
    assert "Memory was not exhausted" in done.stdout
    assert done.stdout.count("error[live-above-break]") == 1
    verdicts = [line.split() for line in done.stdout.splitlines()[-3:]]
    assert [(words[1], *words[-2:]) for words in verdicts] == [(c, "386,", "armv5") for c in FOUND]


@pytest.mark.slow
def test_a_pass_states_its_bounds_unless_quiet(cli):
    done = cli("replay", "arena-freelist", "-", "--skip", "hang", input=SCRIPT.read_text())
    verdict = done.stdout.splitlines()[-1]
    assert done.returncode == 0
    assert verdict.startswith("PASSED on 386, armv5; checked abort, ") and "hang" not in verdict
    assert cli("replay", "-q", "arena-freelist", SCRIPT).stdout == ""


@pytest.mark.slow
def test_a_built_binary_runs_with_and_without_symbols(cli, tmp_path, target):
    assert cli("build", "arena-doubling", "--target", target, "-o", "a.elf").returncode == 0
    elf = (tmp_path / "a.elf").read_bytes()
    (tmp_path / "no-lines.elf").write_bytes(without_sections(elf, ".debug"))
    (tmp_path / "stripped.elf").write_bytes(without_sections(elf, ".debug", ".symtab"))

    done = cli("run", "a.elf")
    assert done.returncode == 1
    assert done.stdout.startswith("the new trace buffer is at 0x") and done.stdout.count("\n") == 1
    assert "sysReserve(806363136) = 0x" in done.stderr
    assert "FAILED live-above-break in sysFree (arena-doubling.c:" in done.stderr

    done = cli("run", "no-lines.elf")
    assert "FAILED live-above-break in sysFree+0x" in done.stderr
    assert "| > 0x" in done.stderr

    done = cli("run", "stripped.elf")
    assert (done.returncode, done.stderr.count(") break 0x")) == (0, 8)
    assert "live-above-break" in done.stderr.partition("these checks need symbols:")[2]


def test_a_program_on_a_shared_segment_runs_out_of_memory(cli):
    done = cli("run", "--segment", "shared", "--target", "386", "arena-doubling")
    assert (done.returncode, done.stdout) == (1, "out of memory\n")
    assert "error[refused-shrink]" in done.stderr


def test_json_has_standard_output_to_itself(cli):
    result = json.loads(cli("replay", "arena-doubling", LOG, "--json", "-").stdout)
    assert (result["version"], result["passed"]) == (1, False)
    assert [run["target"] for run in result["runs"]] == ["386", "armv5"]
    for run in result["runs"]:
        assert (run["calls"], run["matched"]) == (6, 5)
        assert run["results"] == [0x1C4000, 0x201C4000, 0x201CE000, 0x201D6000, 0]
        assert [finding["check"] for finding in run["findings"]] == FOUND
        finding = run["findings"][1]
        assert list(finding) == ["check", "message", "function", "file", "line", "steps", "case"]
        assert (finding["function"], finding["steps"][-1]) == ("sysFree", "free(c)")


@pytest.mark.slow
def test_junit_and_a_baseline_tell_new_findings_from_known(cli, tmp_path):
    replay = "replay", "arena-doubling", LOG, "--target", "386"
    assert cli(*replay, "--skip", "refused-shrink", "--write-baseline", "b.json").returncode == 1
    done = cli(*replay, "--baseline", "b.json", "--write-baseline", "b.json", "--junit", "j.xml")
    assert (done.returncode, done.stdout.count("error[")) == (1, 1)
    [suite] = ElementTree.parse(tmp_path / "j.xml").getroot()
    assert (suite.get("failures"), suite.get("skipped")) == ("1", "2")
    assert int(suite.get("tests")) == len(suite)
    assert "Memory was not exhausted" in suite.find("*[@name='refused-shrink']/failure").text
    done = cli("replay", "arena-doubling", LOG, "--baseline", "b.json")
    assert done.returncode == 0
    assert "known from the baseline: live-above-break in sysFree" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("words", [["replay", "heap-base", SCRIPT], ["run", "arena-doubling"]])
def test_the_same_command_gives_the_same_trace(cli, tmp_path, words):
    for seed in "12":
        cli(words[0], "--trace", seed, *words[1:], env={"PYTHONHASHSEED": seed})
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes() != b""


def test_list_and_explain(cli):
    names = {line.split()[0] for line in cli("list").stdout.splitlines()}
    assert names >= {*CHECKS, "386", "armv5", *(c.stem for c in BUNDLED.glob("[af]*s/*.c"))}
    assert "sysFree doubles the size" in cli("list", "guests").stdout
    assert "high-water mark" in cli("explain", "Refused_Shrink").stdout


@pytest.mark.sampled
@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(no_color, coloured):
    screen, terminal = pty.openpty()
    words = [COMMAND, "replay", "-q", "arena-rounded", SCRIPT, "--target", "386"]
    subprocess.run(words, stdout=terminal, env=os.environ | {"NO_COLOR": no_color}, timeout=60)
    shown = os.read(screen, 4096)
    os.close(screen), os.close(terminal)
    assert b"error[not-zeroed]" in shown
    assert (b"\x1b[" in shown) == coloured


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("exp", {"explore", "explain"}),
        ("replay arena-do", {"arena-doubling"}),
        ("replay --target 3", {"386"}),
        ("run --only hang,over", {"hang,overlap", "hang,over-read", "hang,overrun"}),
    ],
)
def test_shell_completion(cli, typed, offered):
    words = {"COMP_WORDS": f"brklab {typed}", "COMP_CWORD": str(len(typed.split()))}
    done = cli(env={"_BRKLAB_COMPLETE": "bash_complete", **words})
    assert {line.removeprefix("plain,") for line in done.stdout.split()} == offered


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("words", "sign"),
    [
        (["run", "--budget", "1000000000000", "--trace", "t", MISBEHAVING, "9"], b"spinning"),
        (["replay", "--trace", "t", "arena-freelist", "long.calls"], b"sysAlloc"),
    ],
    ids=["in a guest's loop", "between calls"],
)
def test_ctrl_c_stops_a_run_and_keeps_its_trace(tmp_path, words, sign):
    (tmp_path / "long.calls").write_text("a = alloc(1); free(a); repeat(900000)")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([COMMAND, *words], cwd=tmp_path, **pipes) as child:
        try:
            assert any(sign in line for line in child.stdout)
            child.send_signal(signal.SIGINT)
            errors = child.communicate(timeout=10)[1]
        finally:
            child.kill()
    assert child.returncode == 130
    assert errors.endswith(b"brklab: interrupted\n") and b"Traceback" not in errors
    assert (tmp_path / "t").read_text().startswith('{"event":"header"')
