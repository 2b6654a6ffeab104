import json

import pytest

import brklab
from support.paths import BUMP_HEAP, GUESTS

OLDER_FAULTS = {"refused-shrink", "size-wrap", "not-zeroed"}


def verify(before, after, target="386", **options):
    return brklab.verify(before, after, targets=[target], cases=0, jobs=1, **options)


@pytest.mark.slow
def test_the_half_fix_leaves_the_last_block_fault():
    [run] = verify("arena-doubling", "arena-half-fix", "armv5").runs
    assert "last-block-free" in run.remaining
    assert run.fixed == ("live-above-break", "overlap")


@pytest.mark.slow
def test_the_rounded_fix_mends_both_invariants_and_no_more(cli, tmp_path):
    arguments = "verify", "arena-doubling", "arena-rounded", "--target", "386", "--cases", 0
    done = cli(*arguments, "--json", "r.json", "--html", "page.html")
    assert done.returncode == 1
    [run] = json.loads((tmp_path / "r.json").read_text())["runs"]
    assert {"page-rounding", "last-block-free"} <= set(run["fixed"])
    assert (set(run["remaining"]), run["introduced"]) == (OLDER_FAULTS, [])
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["check", "386"] in rows
    assert ["page-rounding", "fixed"] in rows
    assert ["size-wrap", "remaining"] in rows
    assert (tmp_path / "page.html").stat().st_size
    assert cli(*arguments, "--only", "page-rounding,last-block-free").returncode == 0


@pytest.fixture
def case(tmp_path):
    path = tmp_path / "inner.case"
    path.write_text("a = alloc(4096)\nb = alloc(4096)\nfree(a)\n")
    return path


@pytest.mark.sampled
def test_a_sound_fix_passes(case, target):
    result = verify("arena-doubling", "arena-freelist", target, case_files=[case])
    assert result.passed
    assert result.runs[0].fixed == ("live-above-break",)


@pytest.mark.slow
def test_faults_that_were_there_before_are_not_called_new(case):
    [run] = verify("arena-doubling", "arena-rounded", case_files=[case]).runs
    assert "size-wrap" in run.remaining
    assert "size-wrap" not in run.introduced


@pytest.mark.slow
def test_a_fix_that_refuses_everything_fails(case):
    result = verify("arena-doubling", GUESTS / "refuses.c", case_files=[case])
    [run] = result.runs
    assert not result.passed
    assert (run.fixed, run.introduced) == ((), ("no-progress",))
    hidden = verify("arena-doubling", GUESTS / "refuses.c", case_files=[case], skip="no-progress")
    assert not hidden.passed


@pytest.mark.slow
def test_there_must_have_been_something_to_fix(case):
    result = verify("arena-freelist", "arena-freelist", case_files=[case])
    [run] = result.runs
    assert not result.passed
    assert "has no finding" in run.failure
    assert f"{case} does not fail before the change" in run.notes
    assert run.placement_changed is False


@pytest.mark.slow
def test_only_the_comparison_shows_a_worse_fit(target):
    [run] = verify("heap-best-fit", "heap-worse-fit", target).runs
    assert not run.findings
    assert run.placement_changed
    assert any(note.startswith("block placement changed: after `a = ") for note in run.notes)


@pytest.mark.slow
def test_a_heap_places_blocks_as_it_does_itself():
    [run] = verify("heap-best-fit", "heap-best-fit").runs
    assert (run.placement_changed, run.findings) == (False, ())


def test_whole_programs_are_run_and_compared():
    result = brklab.verify("arena-doubling", "arena-freelist", arguments=[], targets=["386"])
    assert result.passed
    assert "live-above-break" in result.runs[0].fixed


@pytest.fixture
def bump(write):
    """Writes the bump heap with some of its faults."""

    def bump(name, *macros):
        return write(name, "".join(f"#define {m}\n" for m in macros) + BUMP_HEAP.read_text())

    return bump


@pytest.mark.slow
def test_a_case_is_read_as_replay_reads_it(bump, write):
    before = bump("before.c", "SIGNED_ADDRESS", "USABLE_SIZE_CUT")
    cases = [write("high.case", "base 0x80000000\nalloc(8)"), write("big.case", "alloc(64K)")]
    options = {"case_files": cases, "only": ["out-of-bounds"]}
    [half] = verify(before, bump("half.c", "SIGNED_ADDRESS"), **options).runs
    assert (half.remaining, steps_of(half)) == (("out-of-bounds",), [("a = alloc(1)",)])
    assert not any("does not fail" in note for note in half.notes)
    assert verify(before, BUMP_HEAP, **options).passed


def steps_of(run):
    return [finding.steps for finding in run.findings]


@pytest.mark.slow
def test_each_case_keeps_its_own_base(bump, write):
    faulty = bump("faulty.c", "SIGNED_ADDRESS")
    cases = [write(f"{n}.case", f"base {n}0000000\nalloc(8)") for n in ("0x2", "0x8")]
    [run] = verify(faulty, faulty, case_files=cases, only=["out-of-bounds"]).runs
    assert (run.remaining, steps_of(run)) == (("out-of-bounds",), [("alloc(8)",)])
    assert f"{cases[0]} does not fail before the change" in run.notes


@pytest.mark.slow
def test_a_case_opts_in_to_its_check(write):
    case = write("pages.case", "check page-rounding\nalloc(8)")
    [run] = verify("heap-base", "heap-base", case_files=[case]).runs
    assert run.remaining == ("page-rounding",)
    assert "page-rounding" in run.checks


@pytest.mark.slow
def test_one_wrap_is_fixed_while_another_remains(bump, cli, tmp_path):
    files = bump("two.c", "ROUNDING_WRAPS", "PRODUCT_WRAPS"), bump("one.c", "PRODUCT_WRAPS")
    options = "--target", "386", "--cases", 0, "--only", "size-wrap", "--json", "r.json"
    done = cli("verify", *files, *options)
    [run] = json.loads((tmp_path / "r.json").read_text())["runs"]
    assert (done.returncode, run["fixed"], run["remaining"]) == (1, ["size-wrap"], ["size-wrap"])
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert {"size-wrap in with_header fixed", "size-wrap in calloc remaining"} <= set(rows)


@pytest.mark.slow
def test_a_fault_that_moved_to_another_function_is_not_fixed(bump, write):
    before = bump("before.c", "ROUNDING_WRAPS")
    after = write("after.c", before.read_text().replace("with_header", "padded"))
    [run] = verify(before, after, only=["size-wrap"]).runs
    assert (run.fixed, run.remaining) == ((), ("size-wrap",))


def test_the_programs_run_with_the_seed(write, capfd):
    program = write(
        "turns.c",
        """#include <plan9.h>
        #include <stdio.h>
        int main(void) {
            int child = plan9_rfork(1 << 4 | 1 << 5) == 0;
            for (int turn = 0; turn < 20; turn++)
                plan9_pwrite(1, child ? "c" : "p", 1, -1, -1);
            if (child)
                plan9_exits(NULL);
            plan9_sleep(1000);
            puts("");
        }""",
    )
    for seed in 0, 7:
        brklab.run(program, targets=["386"], seed=seed)
    usual, seeded = capfd.readouterr().out.split()
    brklab.verify(program, program, arguments=[], targets=["386"], seed=7)
    assert capfd.readouterr().out.split() == [seeded, seeded] != [usual, usual]


def refactored(before, after):
    return brklab.verify(before, after, refactor=True, targets=["386"], cases=0, jobs=1)


@pytest.mark.slow
def test_a_refactor_of_a_sound_allocator_passes_unless_it_brings_a_fault():
    assert refactored("heap-best-fit", "heap-worse-fit").passed
    [run] = refactored("heap-base", "heap-calloc-wrap").runs
    assert run.introduced == ("size-wrap",) and run.findings


@pytest.mark.slow
def test_a_refactor_may_keep_an_old_fault_but_not_add_one_of_its_kind():
    kept = refactored("heap-calloc-wrap", "heap-calloc-wrap")
    assert kept.passed and kept.runs[0].remaining == ("size-wrap",)
    assert not refactored("heap-calloc-wrap", "heap-header-wrap").passed
