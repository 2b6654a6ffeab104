from dataclasses import replace

import pytest

from brklab._profile.model import Frame, Label, Profile, Sample, SourceLine, ValueType
from brklab._profile.parse import load, parse
from brklab._profile.proto.writer import encode_proto
from brklab._profile.reader import read_profile
from brklab._profile.text.writer import encode_text


def test_proto_keeps_everything_and_has_no_time_stamp(heap, saved):
    profile = replace(heap, comments=("é",), default_sample_type="alloc_space", duration_nanos=5)
    data = encode_proto(profile)
    assert read_profile(parse(load(saved(data)))) == profile
    assert data[4:8] == bytes(4)


def test_text_keeps_all_but_labels(heap, saved):
    read = read_profile(parse(load(saved(encode_text(heap)))))
    assert read == replace(heap, samples=tuple(replace(s, labels=()) for s in heap.samples))
    assert [sample.line for sample in read.samples] == [2, 5]


@pytest.mark.parametrize("encode", [encode_proto, encode_text])
def test_pprof_and_the_checker_agree_with_the_model(heap, saved, check, pprof_totals, encode):
    result = check(encode(heap))
    assert result.findings == ()
    assert result.totals == pprof_totals(saved(encode(heap))) == heap.totals()


def test_pprof_shows_names_and_inlining_without_the_binary(heap, saved, pprof):
    top = pprof(saved(encode_proto(heap)), "-symbolize=local", "-top", "-lines")
    assert "keep main.c:8" in top
    assert "push list.h:4 (inline)" in top


def test_pprof_filters_a_cpu_profile_by_thread(saved, pprof):
    types = (ValueType("samples", "count"), ValueType("instructions", "count"))
    samples = tuple(
        Sample((Frame(n, (SourceLine(name),)),), (n, n * 1000), (Label("thread", name),))
        for n, name in [(3, "spin_a"), (1, "spin_b")]
    )
    path = saved(encode_proto(Profile(types, samples, types[1], 1000)))
    top = pprof(path, "-top", "-tagfocus=thread=spin_b").partition("flat%")[2]
    assert "spin_b" in top
    assert "spin_a" not in top


def test_a_name_cannot_forge_a_line_of_text(heap, check):
    name = "f\n9: 9 [9: 9] @ 0x1\nMAPPED_LIBRARIES: heap profile: 1: 1 [1: 1] @ heap/2"
    forged = Sample((Frame(1, (SourceLine(name, name),)),), (2, 16, 1, 8))
    profile = replace(heap, samples=(forged, forged))
    result = check(encode_text(profile))
    assert (result.findings, result.totals) == ((), profile.totals())
