import signal
import subprocess

import pytest
from unicorn.unicorn_py3.unicorn import UcContext

import brklab
from support.paths import COMMAND, GUESTS

PROGRAM = GUESTS / "procs.c"


@pytest.fixture
def procs(run, target):
    return lambda use, *options: run("--target", target, *options, PROGRAM, use)


@pytest.mark.sampled
@pytest.mark.parametrize("cpu", ["386", "armv5", "cortex-m"])
def test_procs_share_the_bss_and_not_the_stack(run, cpu):
    done = run("--target", cpu, PROGRAM, "stacks")
    assert (done.returncode, done.stdout) == (0, "private 1 shared 2\n")


@pytest.mark.sampled
def test_the_break_cannot_shrink_while_another_proc_lives(procs):
    assert procs("breaks").stdout.splitlines() == [
        "alone: shrunk",
        "together: device or object already in use",
        "alone again: shrunk",
    ]


@pytest.mark.sampled
def test_a_shared_segment_stands_for_an_unseen_proc(procs):
    assert "shrunk" not in procs("breaks", "--segment", "shared").stdout


@pytest.mark.sampled
def test_a_spinning_proc_is_preempted(procs):
    assert procs("wait").stdout == "released\n"


@pytest.mark.sampled
def test_a_fault_without_a_handler_is_a_crash(procs):
    (finding,) = procs("crash").run["findings"]
    assert (finding["check"], finding["function"]) == ("crash", "main")
    assert "null pointer" in finding["message"]


@pytest.mark.sampled
def test_a_handler_can_resume_or_give_up(procs):
    done = procs("handle")
    assert done.stdout.count("sys: trap: fault read") == 3
    assert [(f["check"], f["function"]) for f in done.run["findings"]] == [("crash", "main")]


def test_every_divide_error_reaches_the_handler(run):
    done = run("--target", "386", PROGRAM, "quotient")
    assert done.stdout.count("sys: trap: divide error") == 3
    assert done.run["findings"][0]["message"] == "divide error"


@pytest.mark.sampled
def test_a_bad_address_in_a_call_is_a_crash(procs):
    assert procs("address").checks == ["crash"]


@pytest.mark.sampled
def test_a_deadlock_shows_each_proc(procs):
    done = procs("deadlock")
    assert done.checks == ["hang"]
    assert "deadlock" in done.stderr
    for pid in 100, 101:
        assert f"proc {pid}, at plan9_semacquire" in done.stderr


@pytest.mark.sampled
def test_an_endless_loop_spends_the_budget(procs):
    (finding,) = procs("loop", "--budget", "2M").run["findings"]
    assert finding["message"] == "still running after 2,000,000 instructions"


@pytest.mark.sampled
def test_endless_forking_meets_a_limit(procs):
    done = procs("fork")
    assert done.returncode == 1
    assert "limit of 1,000 procs" in done.stderr


@pytest.mark.sampled
@pytest.mark.parametrize("state", ["waiting for input", "spinning"])
def test_ctrl_c_ends_a_run(state, system):
    arguments = [system, "spin"] if state == "spinning" else ["--target", "386", PROGRAM, "input"]
    with subprocess.Popen(
        [COMMAND, "run", "--quiet", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        try:
            assert child.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.2)
            child.send_signal(signal.SIGINT)
            assert child.wait(30) == 130
            assert child.stderr.read().strip() == b"brklab: interrupted"
        finally:
            child.kill()


def test_changing_procs_runs_no_finaliser_that_could_swallow_ctrl_c(monkeypatch, capfd):
    made, make = [], UcContext.__init__
    monkeypatch.setattr(UcContext, "__init__", lambda *arguments: made.append(make(*arguments)))
    brklab.run(PROGRAM, ["wait"], targets=["386"])
    assert capfd.readouterr().out == "released\n"
    assert len(made) == 1


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--cpus", "0"], "--cpus"),
        (["--budget", "0"], "--budget"),
        (["--budget", "lots"], "not a count"),
        (["--env", "COLOUR"], "NAME=VALUE"),
        (["--env", "a/b=1"], "environment variable"),
        (["--writable"], "--dir"),
        (["--dir", "nowhere"], "not a folder"),
    ],
)
def test_bad_options_are_named(cli, options, cause):
    done = cli("run", "--target", "386", *options, PROGRAM)
    assert done.returncode == 2
    assert cause in done.stderr
