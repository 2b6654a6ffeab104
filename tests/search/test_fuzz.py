import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

import brklab
from brklab._api.options import request_for
from brklab._api.searching import plans_of
from brklab._fast.batch import batch_of
from brklab._search.executor import Executor
from brklab._trace.steps import Step
from support.paths import BUMP_HEAP, COMMAND, GUESTS
from support.replays import blamed_line


def steps_by_check(run):
    return {finding.check: list(finding.steps) for finding in run.findings}


@pytest.mark.slow
def test_the_doubling_arena_shrinks_to_the_fewest_and_smallest_steps(target, tmp_path):
    [run] = brklab.fuzz("arena-doubling", targets=[target], cases=0, jobs=1, out=tmp_path).runs
    found = steps_by_check(run)
    start = ["a = alloc(1)", "b = alloc(1)", "free(a)"]
    assert found.pop("page-rounding") == ["a = alloc(1)"]
    assert found.pop("last-block-free") == ["a = alloc(1)", "free(a)"]
    assert found.pop("live-above-break") == start
    assert found.pop("overlap") == [*start, "c = alloc(4097)"]
    assert set(found) == {"refused-shrink", "size-wrap", "not-zeroed"}
    for finding in run.findings:
        [again] = brklab.replay("arena-doubling", finding.case, targets=[target]).runs
        assert finding.check in steps_by_check(again)


@pytest.mark.slow
def test_the_rounded_arena_has_just_its_three_faults_each_on_its_line(target):
    [run] = brklab.fuzz("arena-rounded", targets=[target], cases=2048, jobs=1).runs
    blamed = {f.check: Path(f.file).read_text().splitlines()[f.line - 1] for f in run.findings}
    assert len(run.findings) == 3
    assert "brk_(" in blamed["refused-shrink"]
    assert "block + n" in blamed["size-wrap"] or "n + PAGE" in blamed["size-wrap"]
    assert "sbrk(n)" in blamed["not-zeroed"]


@pytest.mark.slow
def test_a_sound_arena_passes_and_states_its_bounds(cli, tmp_path):
    done = cli("fuzz", "arena-freelist", "--target", "armv5", "--cases", 300, "--json", "r.json")
    assert done.returncode == 0
    [run] = json.loads((tmp_path / "r.json").read_text())["runs"]
    assert run["calls"] > run["succeeded"] > 50_000
    assert f"{run['calls']:,} calls" in done.stdout
    assert "tested sysAlloc, sysReserve, sysFree" in done.stdout
    assert "PASSED on armv5; checked abort," in done.stdout


@pytest.mark.slow
def test_seed_and_cases_fix_the_result_for_any_number_of_workers():
    def search(seed, jobs):
        options = {"targets": ["386"], "cases": 15_000}
        return brklab.fuzz("heap-dirty-calloc", seed=seed, jobs=jobs, **options).runs[0]

    alone = search(seed=5, jobs=1)
    assert alone.findings
    assert search(seed=5, jobs=3) == alone
    assert search(seed=6, jobs=2).calls != alone.calls


@pytest.mark.slow
def test_a_search_resumes_from_its_corpus(tmp_path):
    def search():
        return brklab.fuzz("heap-base", targets=["386"], cases=200, jobs=1, out=tmp_path).runs[0]

    first, second = search(), search()
    [corpus] = (tmp_path / "corpus").iterdir()
    stored = json.loads(corpus.read_text())
    assert (stored["version"], stored["units"]) == (1, 2)
    assert "resumed" not in first.notes[0]
    assert "resumed from a corpus of" in second.notes[0]
    corpus.write_text("{")
    with pytest.raises(brklab.BrklabError, match="delete it to start afresh"):
        search()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "check"), [("HANGS", "hang"), ("HITS_DRIVER", "crash"), ("SMASHES_STACK", "crash")]
)
def test_a_hostile_guest_is_a_finding_and_the_search_goes_on(target, fault, check):
    tool = {"386": "0xE8600000", "armv5": "0x9E600000"}[target]
    options = {"targets": [target], "define": [fault, f"DRIVER_DATA={tool}"]}
    [run] = brklab.fuzz(GUESTS / "hostile.c", cases=0, jobs=1, **options).runs
    found = steps_by_check(run)
    assert found[check] == ["a = alloc(4100)"]
    assert "size-wrap" in found


def test_a_search_that_allocates_nothing_does_not_pass():
    options = {"targets": ["386"], "skip": ["no-progress"]}
    result = brklab.fuzz(GUESTS / "refuses.c", cases=0, jobs=1, **options)
    assert not result.findings
    assert not result.passed
    assert "nothing was ever allocated" in result.runs[0].failure


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--time", "0"], "--time must be"),
        (["--time", "nan"], "--time must be"),
        (["--cases", "-1"], "cannot be negative"),
        (["--jobs", "0"], "--jobs must be"),
        (["--only", "overlapp"], "did you mean overlap"),
        (["--only", "bad-free"], "none of the chosen checks applies"),
        (["--foreign-sbrk"], "needs a heap over sbrk"),
    ],
)
def test_bad_options_name_their_cause(cli, options, message):
    done = cli("fuzz", "arena-freelist", "--target", "386", *options)
    assert done.returncode == 2
    assert message in done.stderr


def start_search(folder, *options):
    command = [COMMAND, "fuzz", "arena-rounded", "--target", "386", "--jobs", "2", *options]
    search = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    assert "saved as findings/" in search.stderr.readline()
    return search


def workers_of(search):
    children = Path(f"/proc/{search.pid}/task/{search.pid}/children")
    if not children.exists():
        search.kill()
        pytest.skip("this host does not list a process's children")
    return [int(pid) for pid in children.read_text().split()]


@pytest.mark.slow
def test_ctrl_c_keeps_what_was_found_and_leaves_no_worker(tmp_path):
    with start_search(tmp_path, "--time", "600") as search:
        workers = workers_of(search)
        search.send_signal(signal.SIGINT)
        _, errors = search.communicate(timeout=60)
    assert search.returncode == 130
    assert "Traceback" not in errors
    assert not any(Path(f"/proc/{pid}").exists() for pid in workers)
    for case in [*(tmp_path / "findings").glob("*.case")] or [None]:
        assert not brklab.replay("arena-rounded", case, targets=["386"]).passed


@pytest.mark.slow
def test_a_killed_worker_changes_nothing(tmp_path):
    with start_search(tmp_path, "--cases", "3000", "--json", "-") as search:
        os.kill(workers_of(search)[0], signal.SIGKILL)
        output, _ = search.communicate(timeout=300)
    [run] = json.loads(output)["runs"]
    [calm] = brklab.fuzz("arena-rounded", targets=["386"], cases=3000, jobs=1).runs
    assert run["calls"] == calm.calls
    assert {f["check"]: f["steps"] for f in run["findings"]} == steps_by_check(calm)


@pytest.mark.slow
def test_a_static_heap_is_held_to_one_variable_or_to_its_declared_array(write, target):
    def search(guest, slack):
        options = {"targets": [target], "define": [f"SLACK={slack}"]}
        return brklab.fuzz(guest, cases=0, jobs=1, **options).runs[0]

    source = GUESTS / "array_overrun.c"
    sound = search(source, 0)
    assert not sound.findings
    assert 0 < sound.peak_live <= sound.peak_break <= 8192
    [finding] = (each for each in search(source, 1).findings if each.check == "out-of-bounds")
    assert "The nearest that it has is memory, " in finding._evidence.details[0]
    run = search(write("a.toml", f'sources = "{source}"\narray = "memory"'), 1)
    assert steps_by_check(run) == {"out-of-bounds": ["a = alloc(8185)", "b = alloc(1)"]}


def test_clearing_through_the_whole_heap_is_given_up_like_a_hang():
    [plan] = plans_of(request_for("heap-header-wrap", {"targets": ["386"]}))
    executor, wrapping = Executor(plan), Step("calloc", 0xFFFFFFFF, "a", extra=1)
    executor.fast(batch_of([[wrapping]] * 50), plan.usual)
    assert (executor.result.cases, executor.result.skipped) == (2, 48)


def sweep(guest, *macros, target="386", **options):
    [run] = brklab.fuzz(guest, define=macros, targets=[target], cases=0, jobs=1, **options).runs
    return run


@pytest.mark.slow
def test_a_search_asks_for_the_usable_size_of_large_blocks_too():
    run = sweep(BUMP_HEAP, "USABLE_SIZE_CUT", only=["out-of-bounds"])
    assert steps_by_check(run) == {"out-of-bounds": ["a = alloc(65536)"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("macros", "found"), [([], {}), (["UNSOUND_AT_ONE_SIZE"], {"abort": ["a = alloc(1021)"]})]
)
def test_a_search_runs_the_self_check_on_every_size(write, macros, found):
    adapter = write("a.toml", f'sources = "{BUMP_HEAP}"\nfunctions.self_check = "heap_is_sound()"')
    assert steps_by_check(sweep(adapter, *macros, target="armv5", skip=["no-progress"])) == found


@pytest.mark.slow
def test_one_wrap_does_not_hide_another(write, target):
    known = {"known": [{"check": "size-wrap", "function": "with_header"}]}
    options = {"only": ["size-wrap"], "baseline": write("b.json", json.dumps(known))}
    run = sweep(BUMP_HEAP, "ROUNDING_WRAPS", "PRODUCT_WRAPS", target=target, **options)
    [rounding], [product] = run.known, run.findings
    assert rounding.steps == ("a = alloc(0xfffffff1)",)
    assert (product.function, len(product.steps)) == ("calloc", 1)
    assert blamed_line(run, "size-wrap") == "size_t product = count * size;"


@pytest.mark.slow
def test_a_slow_first_target_leaves_time_for_the_second():
    result = brklab.fuzz(BUMP_HEAP, define=["SLOW_START"], skip=["no-progress"], seconds=2, jobs=1)
    assert result.passed
    for run in result.runs:
        assert run.succeeded
        assert any("time ran out" in note and "--time" in note for note in run.notes)


def test_a_batch_stops_at_the_deadline_and_accuses_nobody():
    [plan] = plans_of(request_for(BUMP_HEAP, {"targets": ["386"], "define": ["SLOW_START"]}))
    executor = Executor(plan)
    executor.fast(batch_of([[Step("alloc", 8, "a")]]), plan.usual)
    executor.begin(time.time() + 0.1)
    executor.fast(batch_of([[Step("alloc", 8, "a")]] * 10_000), plan.usual)
    result = executor.result
    assert (result.timed_out, result.suspects, result.cases + result.skipped) == (True, {}, 10_000)
    assert result.skipped


def test_too_little_time_is_named_as_the_cause():
    [run] = brklab.fuzz("heap-base", targets=["386"], seconds=1e-6, jobs=1).runs
    assert run.failure == "time ran out before anything was allocated; give more with --time"
