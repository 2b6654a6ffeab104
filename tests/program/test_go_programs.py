import json
import shlex
import subprocess
from pathlib import Path

import pytest

from support.go_toolchains import toolchain
from support.paths import COMMAND


def go_test(go, package, *options, flags=()):
    runner = shlex.join([str(COMMAND), "run", *options])
    return go("test", "-count=1", "-short", "-vet=off", *flags, "-exec", runner, package)


def events(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.sampled
def test_faults_are_recovered(any_go, run):
    done = run(any_go.build("system"), "recover")
    assert done.returncode == 0
    assert done.stdout.count("nil pointer dereference\n") == 2
    assert done.run["calls"] > 5


@pytest.mark.slow
def test_a_seed_fixes_the_interleaving_and_the_trace(any_go, run, tmp_path):
    def race(seed, trace):
        done = run("--cpus", 4, "--seed", seed, "--trace", trace, any_go.build("system"), "race")
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines(), (tmp_path / trace).read_bytes()

    first, again, other = race(1, "first"), race(1, "again"), race(2, "other")
    assert first == again
    assert first[0][0] == other[0][0] == "4 80000 160"
    assert first[0][1] != other[0][1]


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("use", "output"),
    [
        ("sleep", "1h0m0s\n"),
        ("note", "hello\n"),
        ("pipe", "true <nil>\nwrite |0: i/o on hungup channel\n"),
        ("tcp", "ping <nil>\ndial tcp 127.0.0.1:32768: write /net/tcp/clone: connection refused\n"),
    ],
)
def test_the_system_serves(system, run, use, output):
    done = run(system, use)
    assert (done.returncode, done.stdout) == (0, output)


@pytest.mark.slow
def test_arguments_and_only_the_given_environment(system, run):
    done = run("--env", "COLOUR=a=b", system, "echo", "--flag", "", "é")
    assert done.stdout == '["--flag" "" "é"] "a=b"\n'
    assert run(system, "echo", env={"COLOUR": "host"}).stdout == '[] ""\n'


@pytest.mark.slow
def test_standard_input_passes_through(system, run):
    assert run(system, "cat", input="one\ntwo").stdout == "one\ntwo"


@pytest.mark.slow
def test_a_failed_guest_fails_the_run_without_a_finding(system, run):
    done = run(system, "exit", 3)
    assert (done.returncode, done.checks) == (1, [])
    assert "status '3'" in done.stderr


def test_an_unsupported_call_is_an_error_named_once(system, run):
    done = run(system, "exec")
    assert (done.returncode, done.stdout) == (0, "exec not supported\n" * 2)
    assert done.stderr.count("exec is not supported") == 1
    assert "starting another program is not supported" in done.stderr


@pytest.mark.sampled
def test_a_deadlock_is_seen_though_sysmon_still_wakes(any_go, run):
    done = run(any_go.build("system"), "deadlock")
    assert done.checks == ["hang"]
    for text in "deadlock: ", "from main.deadlock", "from runtime.sysmon":
        assert text in done.stderr


@pytest.mark.slow
def test_a_spent_budget_shows_each_proc(system, run):
    done = run("--budget", "20M", system, "spin")
    assert done.checks == ["hang"]
    assert "proc 100, at main.spin" in done.stderr
    assert "from runtime.sysmon" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("use", "limit"),
    [
        ("open", "1,000 open files"),
        ("fork", "1,000 procs"),
        ("write", "256 MiB of data in files and pipes"),
        ("print", "256 MiB of output"),
        pytest.param("create", "50,000 files", marks=pytest.mark.slow),
    ],
)
def test_endless_use_meets_a_limit(system, use, limit):
    command = [COMMAND, "run", system, "forever", use]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, timeout=300)
    assert done.returncode == 1
    assert f"the guest passed the limit of {limit}" in done.stderr.decode()


@pytest.mark.slow
def test_a_stripped_program_is_checked_like_any_other(any_go, run, tmp_path):
    done = run("--trace", "trace", any_go.build("system", "-ldflags=-s"), "echo")
    whole = run(any_go.build("system"), "echo").run
    assert (done.returncode, done.run["calls"]) == (0, whole["calls"])
    assert done.run["checks"] == whole["checks"]
    assert "lost-memory" in whole["checks"]
    breaks = [event for event in events(tmp_path / "trace") if event["event"] == "brk"]
    assert len(breaks) >= 3
    functions = [site["function"] for site in breaks[0]["stack"]]
    assert functions[0] == "runtime.sbrk"
    assert "runtime.mallocinit" in functions


@pytest.mark.slow
def test_stacks_have_inlined_frames_and_cross_the_system_stack(arena_go, run, tmp_path):
    run("--trace", "trace", arena_go.build("arena", "-ldflags=-checklinkname=0"), "logged")
    moves = [event for event in events(tmp_path / "trace") if event["event"] == "cursor"]
    stack = [move for move in moves if move["new"] > move["old"]][-1]["stack"]
    assert [site["function"] for site in stack][-5:] == [
        "runtime.sysAlloc",
        "main.take",
        "main.main",
        "runtime.main",
        "runtime.goexit",
    ]
    assert "bloc += n" in Path(stack[0]["file"]).read_text().splitlines()[stack[0]["line"] - 1]
    fall = next(move["stack"] for move in moves if move["new"] < move["old"])
    inlined, caller = fall[-5:-3]
    assert (inlined["function"], caller["function"]) == ("runtime.sysFreeOS", "runtime.sysFree")
    assert inlined["pc"] == caller["pc"]


@pytest.mark.slow
def test_go_test_passes(new_go):
    done = go_test(new_go, "container/list")
    assert done.returncode == 0, done.stdout
    assert done.stdout.startswith("ok  \tcontainer/list")


@pytest.mark.slow
def test_go_test_measures_coverage(any_go, tmp_path):
    done = go_test(any_go, "container/list", flags=["-coverprofile", tmp_path / "cover"])
    assert done.returncode == 0, done.stdout
    assert "% of statements" in done.stdout
    assert "container/list/list.go:" in (tmp_path / "cover").read_text()


@pytest.mark.slow
def test_go_test_fails_a_failing_test():
    done = go_test(toolchain("newest", "386"), "./failing")
    assert done.returncode == 1
    assert "--- FAIL: TestSum" in done.stdout


@pytest.mark.slow
def test_sort_passes_its_tests(any_go):
    done = go_test(any_go, "sort")
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("package", ["context", "io/ioutil", "runtime/trace", "sync/atomic"])
def test_more_packages_pass_theirs(new_go, package):
    done = go_test(new_go, package, "--dir", str(new_go.runtime.parent))
    assert done.returncode == 0, done.stdout
