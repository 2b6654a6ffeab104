"""Searches on Go's own arena: as it is released, with guards, and with faults planted in it."""

from pathlib import Path

import pytest

import brklab
from support.go_faults import DOUBLING, FAULTS, GUARDS, SBRK, UNLOCKED_ALLOC, edited, guarded
from support.go_toolchains import arena_toolchain, toolchain
from support.replays import replay

STOCK_FAULTS = {
    ("size-wrap", "runtime.sbrk"),
    ("size-wrap", "runtime.sysReserveAlignedSbrk.func1"),
    ("corruption", "runtime.memAllocNoGrow"),
}
# These changes leave no wrong instruction of their own, so the blame falls on what they mislead.
BLAMED_ELSEWHERE = {
    "alloc-unrounded": "p.size -= n",
    "sbrk-unrounded": "bloc += n",
    "extra-page": "bloc += n",
    "fit-keeps-header": "memFreelist = p.next",
    "last-block-assumed": "bloc -= n",
    "gap-lost": "alignUp(bloc, align)",
    "unlocks-twice": "unlock(&memlock)",
}


def faults(run):
    return {(finding.check, finding.function) for finding in run.findings}


def text_of(finding):
    return Path(finding.file).read_text().splitlines()[finding.line - 1]


@pytest.mark.slow
def test_the_sweep_finds_the_three_faults_of_a_stock_binary(arena_go):
    [run] = brklab.fuzz(arena_go.build("system"), cases=0).runs
    assert faults(run) >= STOCK_FAULTS
    assert max(len(finding.steps) for finding in run.findings) <= 5


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("-ldflags=-s",)], ids=["symbols", "stripped"])
def test_any_binary_can_be_searched(any_go, flags):
    program = any_go.build("system", *flags)
    [run] = brklab.explore(program, 4, [0, 1]).runs
    [zero] = [finding for finding in run.findings if finding.check == "corruption"]
    assert zero.steps[-1].endswith("alloc(0)")
    assert "= memHdr{}" in text_of(zero)
    assert brklab.explore(program, 5).passed
    [run] = brklab.fuzz(program, cases=0, only=["size-wrap"]).runs
    assert run.findings


@pytest.mark.slow
def test_the_guards_are_a_fix(go):
    result = brklab.verify(edited(go) / SBRK, guarded(go), cases=2000)
    assert result.passed
    assert [run.target for run in result.runs] == ["386", "armv5"]
    assert all(run.interleavings for run in result.runs)
    assert all({"corruption", "size-wrap"} <= set(run.fixed) for run in result.runs)


@pytest.mark.slow
def test_two_guards_are_not(go):
    half = edited(go, GUARDS["zero"], GUARDS["aligned"]) / SBRK
    [run] = brklab.verify(edited(go) / SBRK, half, cases=0, targets=["386"]).runs
    assert faults(run) == {("size-wrap", "runtime.sbrk")}
    assert (run.remaining, run.introduced) == (("size-wrap",), ())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target"), [(name, ("386", "armv5")[i % 2]) for i, name in enumerate(FAULTS)]
)
def test_a_planted_fault_is_found_and_blamed(go, name, target, tmp_path):
    check, edit = FAULTS[name]
    options = {"only": [check], "targets": [target], "cases": 2000, "out": tmp_path}
    [run] = brklab.fuzz(guarded(go, edit), **options).runs
    changed = edit.line((go.runtime / edit.file).read_text())
    if statement := BLAMED_ELSEWHERE.get(name):
        blamed = [finding for finding in run.findings if statement in text_of(finding)]
    else:
        blamed = [
            f for f in run.findings if f.file.endswith(edit.file) and abs(f.line - changed) <= 3
        ]
    assert blamed, [(finding.line, text_of(finding)) for finding in run.findings]
    assert len(blamed[0].steps) <= 10
    assert brklab.replay(guarded(go), blamed[0].case, targets=[target]).passed


@pytest.mark.slow
def test_an_allocation_without_the_lock_is_a_race(go, tmp_path):
    for run in brklab.fuzz(guarded(go, UNLOCKED_ALLOC), only=["race"], cases=0, out=tmp_path).runs:
        assert min(len(finding.steps) for finding in run.findings) == 2
        assert brklab.replay(guarded(go), run.findings[0].case).passed


@pytest.mark.slow
def test_the_doubled_size_of_2015_replays_from_its_case(go, tmp_path):
    doubling = edited(go, DOUBLING) / SBRK
    for run in brklab.fuzz(doubling, only=["live-above-break"], cases=0, out=tmp_path).runs:
        finding = run.findings[0]
        assert len(finding.steps) <= 4
        assert text_of(finding).strip() == "bloc -= n"
        for again in brklab.replay(doubling, finding.case).runs:
            assert ("live-above-break", finding.function) in faults(again)
        assert brklab.replay(edited(go) / SBRK, finding.case).passed


@pytest.mark.sampled
@pytest.mark.parametrize("age", ["oldest", "newest"])
def test_a_script_can_make_each_kind_of_call(age):
    script = """
        a = reserve_at(cursor, 16K); b = split(a, 4K); c = split(b, 4K); free(b)
        d = alloc(1)
        reserve_at(cursor+4K, 4K)
        refuse_brk(); alloc(1M)
        e = reserve_aligned(8K, 64K)
    """
    run = replay(toolchain(age, "386").build("system"), script)
    assert not run.findings
    a, d, _, refused, e = run.results
    assert (d - a, refused, e % (64 << 10)) == (4096, 0, 0)
    assert e > a


def test_a_finding_shows_the_free_list_before_and_after(cli, write):
    script = write("zero.calls", "a = alloc(1); b = alloc(1); free(a); alloc(0)")
    output = cli("replay", arena_toolchain("arm").build("system"), script).stdout
    assert "free list before: 0x" in output
    assert "free list after:  0x" in output
