import contextlib
import gzip
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brklab._api.repair_profile import repair_profile
from brklab._errors import BrklabError
from brklab._profile import content
from brklab._profile.check import check_profile
from brklab._profile.proto import reader as proto_reader
from brklab._profile.proto.writer import encode_proto
from brklab._profile.text import reader as text_reader
from brklab._profile.text.writer import encode_text

GO = b"heap profile: 4: 3328 [5: 4352] @ heap/64\n1: 4096 [1: 4096] @ 0x1\n3: -768 [4: 256] @ 0x2\n"
JEMALLOC = b"heap_v2/1\n  t*: 1: 8 [2: 16]\n@ 0x1 0x2\n  t*: 1: 8 [2: 16]\n  t0: 1: 8 [2: 16]\n"
PIECES = [b"", b"-", b"0", b"\n", b"9" * 19, b"\xff" * 9, b"\x1f\x8b\x08", b"MAPPED_LIBRARIES:", GO]
EDITS = st.tuples(
    st.integers(0, 400),
    st.sampled_from([0, 1, 5, 999]),
    st.sampled_from(PIECES) | st.binary(max_size=3),
)


@pytest.fixture(scope="module")
def trace(tmp_path_factory, new_story):
    story = new_story()
    story.free(story.malloc(64, "keep", "main"))
    story.malloc(4096, "keep", "main")
    return story.save(tmp_path_factory.mktemp("trace") / "t.jsonl")


@pytest.mark.slow
@settings(max_examples=600)
@given(seed=st.integers(0, 4), edits=st.lists(EDITS, min_size=1, max_size=3), zipped=st.booleans())
def test_damage_gives_a_result_or_a_refusal(tmp_path_factory, heap, trace, seed, edits, zipped):
    proto = encode_proto(heap)
    data = bytearray([GO, JEMALLOC, encode_text(heap), proto, gzip.decompress(proto)][seed])
    for place, length, piece in edits:
        start = place % (len(data) + 1)
        data[start : start + length] = piece
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(gzip.compress(data, mtime=0) if zipped else data)
    with contextlib.suppress(BrklabError):
        check_profile(path, against=trace)
    for estimate in False, True:
        try:
            outputs = repair_profile(path, path.with_name("repaired"), estimate=estimate).outputs
        except BrklabError:
            continue
        for output in outputs:
            assert check_profile(output).ok
            Path(output).unlink()


def test_a_gzip_bomb_is_refused_without_being_held(check):
    bomb = gzip.compress(bytes(1 << 20)) * 300
    tracemalloc.start()
    try:
        with pytest.raises(BrklabError, match="expands past the limit of 256 MiB"):
            check(bomb)
        assert tracemalloc.get_traced_memory()[1] < 32 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("module", "limit", "make"),
    [
        (content, "MEMBER_LIMIT", lambda _: gzip.compress(GO) + gzip.compress(b"") * 5),
        (text_reader, "LINE_LIMIT", lambda _: GO + b"\n" * 5),
        (text_reader, "PROFILE_LIMIT", lambda _: GO * 6),
        (proto_reader, "ENTRY_LIMIT", encode_proto),
        (proto_reader, "ENTRY_SIZE_LIMIT", encode_proto),
    ],
)
def test_each_limit_refuses(check, heap, monkeypatch, module, limit, make):
    assert check(make(heap)).totals
    monkeypatch.setattr(module, limit, 5)
    with pytest.raises(BrklabError, match="the limit of"):
        check(make(heap))
