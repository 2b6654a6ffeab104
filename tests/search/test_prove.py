"""`prove`: what it proves, what it finds, and what it owns up to."""

import json
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

import brklab
from brklab._api.options import request_for
from brklab._api.searching import plans_of
from brklab._exact.replay import Replayer
from brklab._search.generate.legal import Legaliser
from brklab._search.generate.sweep import sizes_near_boundaries
from brklab._search.proofs.goals import goals_of
from brklab._trace.script import parse_script
from brklab._trace.steps import Step
from support.go_faults import guarded, overlay
from support.paths import BUNDLED, GUESTS
from support.replays import checks, collection, replay
from support.toolchains import arm_elf, glibc_elf, require_version

HARD = GUESTS / "hard_to_prove.c"
TARGETS = "386", "armv5", "cortex-m"
ROWS = {row.guest: row for row in collection()}
RARE = [row for row in ROWS.values() if row.options == "--prove"]


def prove(guest, target="386", **options):
    [run] = brklab.prove(guest, targets=[target] if target else [], **{"jobs": 1} | options).runs
    return run


def proofs(run):
    return {proof.function: proof for proof in run.proofs}


def proved(run):
    return {proof.function for proof in run.proofs if proof.complete}


def faults(run):
    return {(finding.check, finding.function) for finding in run.findings}


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("row", RARE, ids=lambda row: row.guest)
def test_a_fault_in_a_few_sizes_is_found_shrunk_and_saved(row, target, tmp_path):
    run = prove(row.guest, target, out=tmp_path)
    finding = next(each for each in run.findings if each.check == row.check)
    assert len(finding.steps) == row.steps
    assert row.check in checks(replay(row.guest, Path(finding.case).read_text(), target))
    at_fault = "realloc" if row.guest == "heap-growth-wrap" else "malloc"
    assert row.check in proofs(run)[at_fault].failed
    assert at_fault not in proved(run)


@pytest.mark.parametrize("target", [*TARGETS, "armv7", "cortex-m0"])
@pytest.mark.parametrize(
    "guest", ["arena-freelist", "sbrk-base", pytest.param("heap-firstfit", marks=pytest.mark.slow)]
)
def test_a_sound_allocator_is_proved_for_every_function(guest, target):
    run = prove(guest, target)
    [loaded] = request_for(guest, {"targets": [target]}).load()
    assert proved(run) == {function.name for _, function in loaded.allocator.entry_points}
    assert (run.findings, run.failure) == ((), "")
    assert all(proof.paths >= proof.heaps >= 3 for proof in run.proofs)


def test_the_rounded_arena_is_not_proved(target):
    run = prove("arena-rounded", target)
    assert (run.findings[0].check, run.findings[0].function) == ("size-wrap", "sbrk")
    assert proved(run) == {"sysFree"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "guest",
    sorted({path.stem for path in BUNDLED.glob("shapes/*.c*")})
    + [guest for guest, row in ROWS.items() if not row.check and guest != "stack-exclusive"],
)
def test_every_kind_of_guest_can_be_proved(guest):
    run = prove(guest, TARGETS[len(guest) % len(TARGETS)])
    assert run.proofs and all(proof.complete for proof in run.proofs)
    assert (run.findings, run.failure) == ((), "")


def one_call_shows(row, target, options):
    """By plain replays: near each boundary, and with each size of the row's own script."""
    [plan] = plans_of(request_for(row.guest, {"targets": [target], **options}))
    sizes = {step.size for step in parse_script(row.script, "the table").steps}
    sizes |= {*sizes_near_boundaries(plan.reach, 0), *range(1, 120, 7)}
    replayer, legal = (
        Replayer(plan.guest, plan.counted, plan.reach),
        Legaliser(plan.guest.allocator),
    )
    for goal in (each for each in goals_of(plan) if not each.only_searches):
        for size in sorted(sizes) if "size" in goal.call.operation.operands else [0]:
            for refusal in (), (Step("refuse_brk"),):
                steps = *goal.start.steps, *refusal, legal.step(replace(goal.call, size=size))
                if row.check in checks(replayer.replay(replace(goal.start, steps=steps)).run):
                    return steps
    return None


@pytest.mark.slow
@pytest.mark.parametrize(
    "row",
    [row for row in ROWS.values() if row.check not in ("", "race") and row not in RARE],
    ids=lambda row: row.guest,
)
def test_a_planted_fault_is_found_unless_it_takes_more_than_one_call(row):
    target = row.target if "--target" in row.options else TARGETS[len(row.guest) % len(TARGETS)]
    options = {"also": [row.check]} if "--also" in row.options else {}
    run = prove(row.guest, target, **options)
    assert not any("bug in brklab" in proof.unfinished for proof in run.proofs)
    assert row.check in checks(run) or one_call_shows(row, target, options) is None


@pytest.mark.parametrize(
    ("macro", "check", "step"),
    [
        ("BORROWS=4321", "corruption", "b = alloc(4321)"),
        ("ASSERTS", "abort", "a = alloc(1234)"),
        ("SHORT", "overlap", "a = alloc(1237)"),
    ],
)
def test_one_size_among_all(macro, check, step):
    [finding] = prove(HARD, "armv5", define=[macro], skip=["over-read"]).findings
    assert finding.check == check
    assert step in finding.steps


def test_a_loop_through_a_trusted_routine_ends():
    [finding] = prove(HARD, "armv5", define=["RETURNS_TO_MEMSET"]).findings
    assert finding.steps == ("a = alloc(777)",)


@pytest.mark.slow
def test_a_size_that_only_the_allocators_own_check_objects_to(write):
    source = (BUNDLED / "shapes/shape-tlsf.c").read_text()
    write(
        "pool.h",
        (BUNDLED / "shapes/pool.h")
        .read_text()
        .replace("TAG + ALIGN - 1) & -ALIGN; }", "TAG + ALIGN) & -ALIGN; }"),
    )
    run = prove(write("heap.c", source), "armv5")
    assert proofs(run)["tlsf_realloc"].failed == ("abort",)


def test_a_live_byte_that_is_put_back_is_no_fault():
    assert proved(prove(HARD, define=["BORROWS=1 << 30"], skip=["over-read"])) == {"malloc", "free"}


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_a_product_that_is_guarded_by_a_division(target):
    assert "calloc" in proved(prove(HARD, target, define=["DIVIDES=0"]))
    assert checks(prove(HARD, target, define=["DIVIDES=(size > 1)"])) == ["size-wrap"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("macro", "reason"),
    [
        (
            "LOOP",
            "a loop that depends on the open numbers, in malloc (tests/guests/hard_to_prove.c:",
        ),
        ("FLOAT", "which is not modelled, in malloc"),
        ("LYING_MEMSET", "a bug in brklab's prover: after `"),
    ],
)
def test_what_cannot_be_followed_is_neither_proved_nor_a_finding(macro, reason, monkeypatch):
    monkeypatch.chdir(GUESTS.parents[1])
    run = prove(HARD, define=[macro])
    assert (run.findings, run.failure, proved(run)) == ((), "", {"free"})
    assert reason in proofs(run)["malloc"].unfinished


@pytest.mark.slow
@pytest.mark.parametrize("guest", ["arena-freelist", "shape-freertos", "heap-last-only"])
def test_a_limit_far_above_the_usual(guest):
    assert all(proof.paths for proof in prove(guest, brk_limit=80 << 20, effort=200).proofs)
    assert brklab.fuzz(guest, targets=["386"], brk_limit=80 << 20, seconds=1, jobs=1).runs[0].calls


@pytest.mark.slow
def test_a_function_that_no_heap_has_a_block_for_is_not_proved():
    run = prove("heap-base", brk_limit=0)
    assert proofs(run)["realloc"].unfinished == "no heap had a block to pass to it"
    assert "nothing was ever allocated" in run.failure


def test_a_skipped_fault_is_still_no_proof():
    run = prove("heap-header-wrap", skip=["size-wrap"], effort=500)
    assert "size-wrap" not in checks(run)
    assert "a check which was left out" in proofs(run)["malloc"].unfinished


def test_effort_bounds_a_proof_and_time_raises_it():
    short = proofs(prove("arena-freelist", effort=40))["sysAlloc"]
    assert not short.complete and short.paths
    assert short.unfinished.startswith("the budget ran out")
    assert "sysAlloc" in proved(prove("arena-freelist", effort=40, seconds=600))


def test_with_no_effort_to_speak_of_nothing_passes():
    assert "give more --effort" in prove("arena-freelist", effort=1, seconds=1e-9).failure


@pytest.mark.slow
def test_the_result_is_the_same_for_any_jobs():
    one, two = (brklab.prove("heap-calloc-wrap", effort=120, jobs=jobs) for jobs in (1, 2))
    assert any(proof.unfinished for proof in one.runs[0].proofs) and one.findings
    assert one == two


@pytest.mark.slow
def test_the_command_says_what_is_unfinished_and_exits_0(cli, tmp_path):
    outputs = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html", "--coverage", "r.info"]
    done = cli("prove", HARD, "-DFLOAT", "--target", "386", *outputs)
    assert done.returncode == 0
    assert "free: proved on 4 heaps and 5 paths" in done.stdout
    assert "malloc: unfinished after 5 heaps" in done.stdout
    assert "on these heaps only: fresh, " in done.stdout
    assert "UNFINISHED on 386, and so not proved: malloc\n" in done.stdout
    [run] = json.loads((tmp_path / "r.json").read_text())["runs"]
    assert [(each["function"], each["heaps"], each["complete"]) for each in run["proofs"]] == [
        ("malloc", 5, False),
        ("free", 4, True),
    ]
    skipped = ElementTree.parse(tmp_path / "r.xml").findall(".//testcase[skipped]")
    assert [case.get("name") for case in skipped] == ["proof of malloc"]
    assert (
        "hard_to_prove.c" in (tmp_path / "r.html").read_text() + (tmp_path / "r.info").read_text()
    )
    assert "UNFINISHED" in cli("prove", HARD, "-DFLOAT", "--target", "386", "-q").stdout


def test_ctrl_c_stops_the_solver():
    """The signal comes from inside the solver's callback, where an exception would be lost."""
    script = """
import signal, brklab
from brklab._symbolic.effort import Effort
must_stop, sent = Effort.must_stop, []
def interrupt_once(self, *amount):
    if not amount and not sent:
        sent.append(True)
        signal.raise_signal(signal.SIGINT)
    return must_stop(self, *amount)
Effort.must_stop = interrupt_once
brklab.prove("heap-base", targets=["386"], jobs=1)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == -signal.SIGINT


@pytest.mark.slow
def test_verify_proves_both_sides(write):
    before = write("before.c", f'#define ASSERTS\n#include "{HARD}"\n')
    options = {"targets": ["386"], "cases": 0, "jobs": 1}
    assert "no fix to verify" in brklab.verify(before, HARD, **options).runs[0].failure
    [run] = brklab.verify(before, HARD, prove=True, **options).runs
    assert (run.fixed, run.failure, proved(run)) == (("abort",), "", {"malloc", "free"})
    [run] = brklab.verify(HARD, before, prove=True, refactor=True, **options).runs
    assert run.introduced == ("abort",)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("prove heap-base --effort 0", "--effort must be at least 1"),
        ("prove heap-base --effort much", "is not a count"),
        ("prove heap-base --time 0", "--time must be"),
        ("verify heap-base heap-base --effort 5", "--prove"),
        ("verify heap-base heap-base --prove --program", "--prove is for allocators"),
    ],
)
def test_bad_options(words, cause, refusal):
    assert cause in refusal(*words.split())


@pytest.mark.slow
def test_other_commands_do_not_import_the_solver():
    script = """
import sys, brklab
brklab.verify("arena-doubling", "arena-freelist", targets=["386"], cases=0, jobs=1)
[getattr(brklab, name) for name in brklab.__all__]
assert not {"bitwuzla", "pypcode"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("core", ["arm926", "arm926-thumb", "cortex-m0", "cortex-a9", "cortex-m3"])
def test_the_wraps_in_newlib_nano(core):
    require_version("newlib-nano", "3.3.0")
    run = prove(arm_elf("newlib-nano", core), None)
    assert faults(run) >= {("size-wrap", "_calloc_r"), ("size-wrap", "_memalign_r")}
    assert proved(run) == {"malloc", "free"}


@pytest.mark.slow
def test_picolibc_with_its_own_sbrk():
    run = prove(arm_elf("picolibc", "cortex-m3"), None, sbrk="own")
    assert not run.findings and all(proof.complete for proof in run.proofs)
    assert proved(run) >= {"malloc", "calloc", "realloc", "memalign", "sbrk"}


@pytest.mark.slow
def test_glibc_with_its_mappings():
    run = prove(glibc_elf(keep=("malloc", "free", "realloc")), None, effort=600)
    assert not run.findings and run.peak_live > 1 << 17
    assert all(proof.complete or "the budget ran out" in proof.unfinished for proof in run.proofs)


@pytest.mark.slow
def test_both_wraps_in_stock_go(arena_go):
    assert faults(prove(arena_go.build("system"), None)) >= {
        ("size-wrap", "runtime.sbrk"),
        ("size-wrap", "runtime.sysReserveAlignedSbrk.func1"),
    }


@pytest.mark.slow
def test_go_with_its_guards_is_proved(arena_go):
    run = prove(arena_go.build("system", *overlay(arena_go, guarded(arena_go))), None)
    names = "sysAllocOS", "sysReserveOS", "sysReserveAlignedSbrk", "sysFree"
    assert (run.findings, proved(run)) == ((), {f"runtime.{name}" for name in names})
