import gzip
from dataclasses import replace

import pytest

from brklab._errors import BrklabError
from brklab._profile.model import Frame, Profile, Sample, ValueType
from brklab._profile.proto.schema import new_profile
from brklab._profile.proto.writer import encode_proto


def with_values(heap, *rows):
    return encode_proto(replace(heap, samples=tuple(Sample((Frame(1),), row) for row in rows)))


def counting(*names):
    types = tuple(ValueType(name, "count") for name in names)
    return encode_proto(Profile(types, (Sample((Frame(1),), (3,) * len(types)),), types[-1]))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(4, 256, 3, 160), (5, 0, 5, 0)], []),
        ([(4, 256, 0, 64)], ["warning[bytes-without-objects]"]),
        ([(4, 256, 5, 320)], ["warning[inuse-above-alloc]"]),
        ([(4, 256, 5, 320), (1, 8, -1, -8)], ["note[inuse-above-alloc]", "note[negative]"]),
        ([(1, 8, 1, 8), (0, 0, 0, 0)], ["note[pending]"]),
        ([(0, 0, 0, 0)], ["note[pending]", "warning[all-zero]"]),
        ([], ["note[no-samples]"]),
    ],
)
def test_heap_rules(found, heap, rows, expected):
    assert found(with_values(heap, *rows)) == expected


def test_a_finding_names_the_sample_and_its_function(check, heap):
    faulty = replace(heap.samples[1], values=(4, 256, 3, -768))
    result = check(encode_proto(replace(heap, samples=(heap.samples[0], faulty))))
    [finding] = result.findings
    assert finding.sample == 2
    assert "-768 inuse_space in 'push'" in finding.message
    assert result.totals["inuse_space"] == 3328


@pytest.mark.parametrize(("period", "cause"), [(1, "probably inactive"), (4096, "too short")])
def test_an_empty_profile_is_blamed_on_its_rate_only_if_it_is_sampled(check, heap, period, cause):
    [finding] = check(encode_proto(replace(heap, samples=(), period=period))).findings
    assert cause in finding.cause


def test_cpu_profiles_are_read(check):
    result = check(counting("samples", "instructions"))
    assert (result.findings, result.totals) == ((), {"samples": 3, "instructions": 3})
    assert "CPU" in result.format


@pytest.mark.parametrize("names", [("goroutine",), ("contentions", "delay")])
def test_other_kinds_are_named_and_declined(check, names):
    with pytest.raises(BrklabError, match=names[0].rstrip("s")):
        check(counting(*names))


@pytest.mark.parametrize(
    ("names", "level", "name", "message"),
    [
        (("", ""), "error", "malformed", "the sample types have no names"),
        (("cpu", "cpu"), "error", "malformed", "2 sample types share the name 'cpu'"),
        (("",), "warning", "sample-types", "the sample types have no names"),
        (("cpu", ""), "warning", "sample-types", "no name for 1 of the 2 sample types"),
        (
            ("samples", "cpu", "cpu"),
            "warning",
            "sample-types",
            "2 sample types share the name 'cpu'",
        ),
    ],
)
def test_faulty_type_names_are_an_error_if_pprof_refuses_them(check, names, level, name, message):
    [finding] = check(counting(*names)).findings
    assert (finding.level, finding.check, finding.message) == (level, name, message)


def test_empty_names_are_not_taken_for_a_second_string_table(found):
    profile = new_profile(sample_type=[{"type": 1}] * 2, string_table=[b"", b""])
    assert found(profile.SerializeToString()) == ["error[malformed]"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"sample": [{"value": [1]}]}, "1 value for 4 sample types"),
        ({"sample": [{"value": [1] * 4, "location_id": [99]}]}, "missing location, 99"),
        ({"sample": [{"value": [1] * 4, "label": [{"key": 99}]}]}, "missing string"),
        ({"location": [{"id": 1}]}, "2 locations share the id 1"),
        ({"function": [{"name": 1}]}, "reserved id 0"),
        ({"location": [{"id": 9, "line": [{"function_id": 77}]}]}, "missing function, 77"),
        ({"comment": [99]}, "string 99"),
    ],
)
def test_what_pprof_refuses_is_malformed(check, saved, pprof, heap, fields, words):
    data = gzip.decompress(encode_proto(heap)) + new_profile(**fields).SerializeToString()
    [finding] = check(data).findings
    assert (finding.level, finding.check) == ("error", "malformed")
    assert words in finding.message
    assert pprof(saved(data), "-raw") is None


def test_damage_to_the_file(found, heap):
    whole = encode_proto(heap)
    plain = gzip.decompress(whole)
    unknown_fields = b"\x82\x01\x03abc" * 50
    assert found(plain) == found(plain + unknown_fields) == []
    assert found(gzip.compress(plain[:99]) + gzip.compress(plain[99:])) == []
    assert found(whole[:12]) == found(whole[:-30]) == found(plain[:-3]) == ["error[cut]"]
    assert found(whole + whole) == found(plain + plain) == ["error[concatenated]"]
    assert found(whole[:-8] + bytes(8)) == ["error[malformed]"]
    assert found(plain + b"\x12\x01\x0a") == ["error[malformed]"]
    assert found(plain + b"\x22\x02\x1a\x00") == ["error[malformed]"]
    assert found(whole + b"done\n") == ["error[trailing-data]"]
    assert found(b"HTTP/1.1 200 OK\r\n\r\n" + whole) == ["error[banner]:1"]
