"""Whatever is done to a file, the command that reads it gives a result or a refusal."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import brklab
from brklab._checks.baseline import read_baseline
from brklab._report.finding import by_fault, finding_text
from brklab._trace.calls import read_calls
from support.paths import LOG, SCRIPT

PIECES = [
    b"", b"-", b"0", b"9" * 12, b"\n", b"\r", b"\0", b"\xff\xfe", b"(", b")", b";", b'"', b"null",
    b"[" * 3000, b"\\ud800", b"free(a)", b"repeat(3)", b"sbrk return nil",
]  # fmt: skip
TEXT_EDITS = st.lists(
    st.tuples(
        st.integers(0, 9999),
        st.sampled_from([0, 1, 4, 60, 9999]),
        st.sampled_from(PIECES) | st.binary(max_size=3),
    ),
    min_size=1,
    max_size=3,
)
CASE = b"version 1\nlimit 64K\noffset 3\ncheck overlap\na = calloc(2, 8)\nb = realloc(a, 99)\n"
BASELINE = b'{"version": 1, "known": [{"check": "overlap", "function": "sysFree"}]}'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damaged")
    brklab.replay("arena-doubling", LOG, targets=["386"], trace=folder / "trace")
    for target in "386", "armv5":
        brklab.build("arena-doubling", folder / target, targets=[target])
    return folder


def damaged(folder, original, edits):
    data = bytearray(original)
    for place, length, piece in edits:
        start = place % (len(data) + 1)
        data[start : start + length] = piece
    (folder / "damaged").write_bytes(data)
    return folder / "damaged"


@pytest.mark.sampled(2)
@settings(max_examples=150)
@given(edits=TEXT_EDITS)
@pytest.mark.parametrize("kind", ["script", "case", "log", "trace"])
def test_files_of_calls(folder, kind, edits):
    original = {"script": SCRIPT, "log": LOG, "trace": folder / "trace"}.get(kind)
    with suppress(brklab.BrklabError):
        scripts = read_calls(damaged(folder, original.read_bytes() if original else CASE, edits))
        assert scripts
        for script in scripts.values():
            assert script.steps
            assert all(abs(step.size) < 2**32 and step.extra < 2**32 for step in script.steps)


@settings(max_examples=100)
@given(edits=TEXT_EDITS)
def test_baselines(folder, edits):
    with suppress(brklab.BrklabError):
        assert read_baseline(damaged(folder, BASELINE, edits)).version == 1


# The headers are at both ends of the file, with code and debug information between them.
PLACES = st.integers(0, 150) | st.integers(-1500, -4) | st.integers(4096, 16000)
WORDS = st.sampled_from([0, 1, 0x10000, 2**31 - 1, 2**32 - 4096, 2**32 - 1]) | st.integers(0, 2**16)


@pytest.mark.slow
@settings(max_examples=35)
@given(edits=st.lists(st.tuples(PLACES, WORDS), min_size=1, max_size=4))
def test_elf_files(folder, target, edits):
    words = [(place & -4, 4, word.to_bytes(4, "little")) for place, word in edits]
    original = (folder / target).read_bytes()
    path = damaged(folder, original, [(place % len(original), *rest) for place, *rest in words])
    with suppress(brklab.BrklabError):
        for sightings in by_fault(brklab.replay(path, SCRIPT)):
            assert finding_text(sightings).startswith("error[")
