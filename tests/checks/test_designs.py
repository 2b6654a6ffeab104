"""A limit that an allocator has by design is no fault, and must hide none."""

import pytest

import brklab
from support.paths import GUESTS
from support.replays import checks, replay

DESIGNS = GUESTS / "designs.c"
ALL_TARGETS = ["386", "armv5", "cortex-m"]
SOUND = """
    c11-aligned-alloc.c classes.toml narrow-size.toml quadratic.c quarantine.c slow-start.c
    slow-start-memset.c small-blocks.c thread-local.c two-memories.c
""".split()  # noqa: SIM905
SPOILED = {
    "sound/small-blocks.c": "no-progress",
    "sound/two-memories.c": "out-of-bounds",
    "sound/classes.toml": "no-progress",
    "missed/fixed-stride.toml": "out-of-bounds",
    "missed/posix-memalign.c": "alignment",
    "missed/new-aligned.cpp": "alignment",
    "missed/regions-gap.c": "out-of-bounds",
    "missed/count-live.c": "overlap",
    "missed/dirty-pool.toml": "crash",
    "missed/init-misaligned.toml": "out-of-bounds",
    "missed/layout-lost.toml": "lost-memory",
    "missed/lost-list.c": "lost-memory",
    "missed/lost-merge.toml": "lost-memory",
    "missed/past-array.toml": "stray-write",
    "missed/stats-crash.c": "crash",
    "missed/stats-free.c": "statistics",
    "missed/usable-over.c": "out-of-bounds",
}


def search(design, *more, target="386"):
    define = [f"DESIGN={design}", *more]
    # Without it, a first fit whose free is empty passes for a heap that never frees.
    options = {"define": define, "targets": [target], "also": ["no-progress"]}
    return brklab.fuzz(DESIGNS, cases=500, jobs=1, **options).runs[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("design", "check", "steps"),
    [
        ("QUARANTINE", "no-progress", "a = alloc(1); free(a); repeat(24)"),
        ("CLASSES", "no-progress", ""),
        ("SLOTS", "no-progress", "a = alloc(1); free(a); repeat(99); b = alloc(1)"),
        ("TWO_ARRAYS", "out-of-bounds|overlap", "; repeat(104)"),
    ],
)
def test_a_design_passes_and_its_faulty_twin_does_not(design, check, steps):
    sound = search(design)
    assert (sound.findings, sound.failure) == ((), "")
    finding = search(design, "FAULTY=1").findings[0]
    assert finding.check in check.split("|")
    assert "; ".join(finding.steps).endswith(steps)


def test_classes_may_refuse_a_size_that_others_have_used_up(write):
    script = "a = alloc(1024); b = alloc(1024); c = alloc(1024); d = alloc(512); e = alloc(256); "
    script += "f = alloc(128); g = alloc(64); " + "; ".join(f"free({n})" for n in "abcdefg")
    run = replay(DESIGNS, f"{script}; alloc(16)", define=["DESIGN=CLASSES"])
    assert (run.results[-1], checks(run)) == (0, [])
    adapter = write("a.toml", f'sources = "{DESIGNS}"\ndefine = "DESIGN=CLASSES"\nmerges = true')
    assert checks(replay(adapter, f"{script}; alloc(16)")) == ["no-progress"]


def test_a_quarantine_levels_off_late():
    script = "a = alloc(4K); free(a); repeat(300)"
    assert not replay(DESIGNS, script, define=["DESIGN=QUARANTINE"]).findings


def test_a_gap_in_the_sizes_served_is_no_design(write):
    source = DESIGNS.read_text().replace(
        "size > 16 || idle[0]", "size > 16 || size == 9 || idle[0]"
    )
    path = write("gap.c", source)
    assert checks(replay(path, "alloc(9)", define=["DESIGN=SLOTS"])) == ["no-progress"]
    assert checks(replay(path, "alloc(17)", define=["DESIGN=SLOTS"])) == []


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("design", "script"), [("PAIRWISE", "alloc(1); repeat(850)"), ("PAINTED", "alloc(1)")]
)
def test_a_slow_call_is_no_hang_unless_the_user_says_so(design, script):
    options = {"define": [f"DESIGN={design}"], "target": "armv5"}
    assert checks(replay(DESIGNS, script, **options)) == []
    assert checks(replay(DESIGNS, script, call_budget=3_000_000, **options)) == ["hang"]


@pytest.mark.slow
def test_the_call_budget_can_be_raised(write, cli):
    write(
        "slow.c",
        "void *malloc(unsigned n) { for (volatile int i = 0; i < 3000000; i++); return 0; }",
    )
    write("s.calls", "alloc(1M)")
    assert "FAILED hang" in cli("replay", "slow.c", "s.calls").stdout
    assert cli("replay", "slow.c", "s.calls", "--call-budget", "50M").returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", SOUND)
def test_the_sound_samples_pass(shared, name):
    budget = {"seconds": 6} if name.startswith("slow") else {"cases": 2000}
    assert brklab.fuzz(shared / "inputs/sound" / name, targets=ALL_TARGETS, **budget).passed


@pytest.mark.slow
@pytest.mark.parametrize("name", SPOILED)
def test_the_samples_fail_only_when_spoiled(shared, name):
    path, options = shared / "inputs" / name, {"targets": ["armv5"], "cases": 500, "jobs": 1}
    assert brklab.fuzz(path, **options).passed
    assert checks(brklab.fuzz(path, define=["BUG=1"], **options).runs[0])[0] == SPOILED[name]


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("n > 8 ? 0 : a < 2 ? malloc(n) : 0", ["no-progress"]),
        ("0", []),
        ("a > 8 ? 0 : malloc(n)", []),
    ],
)
def test_a_memalign_that_serves_nothing_is_no_design_unless_it_is_a_stub(write, body, found):
    more = f"void *memalign(size_t a, size_t n) {{ return {body}; }}"
    path = write("aligned.c", DESIGNS.read_text() + more)
    assert checks(replay(path, "memalign(64, 8)", define=["DESIGN=CLASSES"])) == found
