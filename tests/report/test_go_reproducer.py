"""A Go reproducer fails on the runtime that has the fault, and passes on one that has not."""

import pytest

import brklab
from support.go_faults import FAULTS, guarded, overlay
from support.go_toolchains import arena_toolchain

pytestmark = pytest.mark.slow


def output_of(go, source, cli, *flags):
    program = source.with_suffix("")
    built = go("build", "-ldflags=-checklinkname=0", *flags, "-o", program, source)
    assert built.returncode == 0, built.stderr
    # With brklab's checks off, the verdict is the program's own.
    done = cli("run", "--quiet", "--only", "hang", program)
    return done.returncode, done.stderr


def test_each_stock_fault(arena_go, cli, tmp_path):
    brklab.fuzz(arena_go.build("system"), cases=0, reproducer=tmp_path / "out")
    sources = list((tmp_path / "out").iterdir())
    assert len(sources) >= 3
    for source in sources:
        status, output = output_of(arena_go, source, cli)
        assert status == 1
        assert "FAULT: " in output or "fatal error: unexpected signal" in output
        mended = overlay(arena_go, guarded(arena_go))
        assert output_of(arena_go, source, cli, *mended) == (0, "ok\n")


@pytest.mark.parametrize("name", ["merge-drops-rest", "unlocks-twice"])
def test_a_planted_fault(go, name, cli, tmp_path):
    check, edit = FAULTS[name]
    faulty = guarded(go, edit)
    brklab.fuzz(faulty, only=[check], targets=["386"], cases=2000, reproducer=tmp_path / "out")
    source = next((tmp_path / "out").iterdir())
    assert output_of(go, source, cli, *overlay(go, faulty))[0] == 1
    assert output_of(go, source, cli, *overlay(go, guarded(go))) == (0, "ok\n")


def test_a_whole_program_gets_one_beside_its_other_outputs(run, tmp_path):
    program = arena_toolchain("386").build("system")
    done = run("--reproducer", "out", "--trace", "t", "--html", "p.html", program, "huge", 28, 4088)
    assert done.checks[0] == "size-wrap"
    assert (tmp_path / "p.html").exists()
    assert "sysReserveAlignedSbrk(0xff800000, " in next((tmp_path / "out").iterdir()).read_text()
