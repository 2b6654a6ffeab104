import gzip
from pathlib import Path

import pytest

from brklab._api.repair_profile import repair_profile
from brklab._errors import BrklabError
from brklab._profile.check import check_profile
from brklab._profile.proto.writer import encode_proto

GOOD = """\
heap profile: 4: 4288 [5: 4352] @ heap/2
1: 4096 [1: 4096] @ 0x1a4 0x804
#\t0x1a3\tkeep+0x3\tmain.go:8

3: 192 [4: 256] @ 0x204 0x804
"""
TRAILER = "# NumForcedGC = 1\n"
LARGE = """\
heap profile: 10: 320 [2200000010: 35200000320] @ heapprofile
   0:   0 [1100000000: 17600000000] @ 0x104
10: 320 [1100000010: 17600000320] @ 0x204

MAPPED_LIBRARIES:
00000000-00001000 r-xp 00000000 00:00 0 /bin/app
"""
ONE_SITE = "heap profile: 1: 8 [{0}: 99999999999] @ heapprofile\n1: 8 [{0}: 99999999999] @ 0x1\n"
JEMALLOC = "heap_v2/64\n  t*: 9: 99 [0: 0]\n@ 0x1\n  t*: 1: 8 [0: 0]\n"


def stale(size):
    return GOOD.replace("4: 4288", f"4: {4096 + size}").replace("3: 192", f"3: {size}")


MIXED_SIZES = stale(-768).replace("[5: 4352]", "[7: 4363]") + "0: 0 [2: 11] @ 0x1\n"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.heap"


@pytest.mark.parametrize(
    ("broken", "fixed"),
    [
        (LARGE.replace("2200000010", str(2200000010 - 2**32)), LARGE),
        ("a title\n" + GOOD, GOOD),
        (stale(-768), GOOD),
        (stale(-7936).replace("\n", "\r\n"), GOOD.replace("\n", "\r\n")),
        (stale(0), GOOD),
        (stale(160) + TRAILER, GOOD + TRAILER),
        (GOOD.replace("\n\n", "\nlog: started\n\n"), GOOD),
        (GOOD.encode("utf-16"), GOOD),
        (GOOD.replace("heap", "HEAP").replace("0x1a4", "0x1A4"), GOOD),
    ],
)
def test_an_exact_repair_restores_the_file_and_opens_in_pprof(saved, out, pprof, broken, fixed):
    source = saved(broken)
    before = source.read_bytes()
    result = repair_profile(source, out)
    assert {repair.exact for repair in result.repairs} == {True}
    assert out.read_bytes() == fixed.encode()
    assert source.read_bytes() == before
    assert pprof(out, "-top")


@pytest.mark.parametrize(
    ("broken", "total", "value"),
    [
        (ONE_SITE.format(-5), "alloc_objects", 2**32 - 5),
        (GOOD[:-20], "inuse_space", 4096),
        (GOOD.partition("3: 192")[0], "inuse_space", 4096),
        (gzip.compress(GOOD.encode(), mtime=0)[:-8], "inuse_space", 4288),
        (MIXED_SIZES, "inuse_space", 4288),
        (JEMALLOC + "@ 0x2\n  t*: 1", "inuse_space", 68),
    ],
)
def test_an_estimate_is_made_only_on_request_and_is_marked(saved, out, broken, total, value):
    refused = repair_profile(saved(broken), out)
    assert (refused.ok, out.exists()) == (False, False)
    assert refused.withheld
    assert repair_profile(saved(broken), out, estimate=True).ok
    after = check_profile(out)
    assert after.totals[total] == value
    assert {finding.level for finding in after.findings} == {"note"}
    assert "estimated" in {finding.check for finding in after.findings}


def test_jeprofs_symbol_section_is_kept(saved, out):
    raw = "--- symbol\n0x01 keep\n---\n--- heap\n" + JEMALLOC
    assert repair_profile(saved(raw), out).repairs == ()
    assert out.read_text() == raw


def test_a_record_that_may_mix_sizes_is_left_alone(saved, out):
    assert repair_profile(saved(stale(160)), out).repairs == ()
    assert out.read_text() == stale(160)


@pytest.mark.parametrize(
    ("broken", "check"),
    [
        ("title\n" + GOOD.replace("3: 192", "-1: -64"), "negative"),
        (GOOD.replace("3: 192", "5: 320"), "inuse-above-alloc"),
        (stale(-768).replace("heap/2", "heapprofile"), "negative"),
        ("heap profile: 1: 8 [1: 8] @ heap/2\n1: 8 [1: 8] @\n", "no-stacks"),
    ],
)
def test_lost_data_cannot_be_repaired_even_by_estimate(saved, out, broken, check):
    result = repair_profile(saved(broken), out, estimate=True)
    assert (result.ok, out.exists()) == (False, False)
    assert check in {finding.check for finding in result.remaining}


def test_joined_profiles_are_split_and_never_added(saved, tmp_path, heap):
    text, proto = GOOD.encode(), encode_proto(heap)
    plain = gzip.decompress(proto)
    joins = [(text, LARGE.encode(), text), (proto, proto), (plain, plain), (text, proto, text)]
    for number, parts in enumerate(joins):
        result = repair_profile(saved(b"".join(parts)), tmp_path / f"{number}.pb.gz")
        assert [Path(name).read_bytes() for name in result.outputs] == list(parts)
        assert result.outputs[1].endswith(f"{number}.2.pb.gz")


def test_a_proto_cut_among_its_names_keeps_its_samples(saved, out, heap, pprof_totals):
    plain = gzip.decompress(encode_proto(heap))
    source = saved(plain[: plain.index(b"list.h") + 2])
    assert not repair_profile(source, out).ok
    assert repair_profile(source, out, estimate=True).ok
    assert [finding.check for finding in check_profile(out).findings] == ["estimated"]
    assert pprof_totals(out) == heap.totals()


def test_a_proto_cut_among_its_samples_offers_no_estimate(saved, out, heap):
    result = repair_profile(saved(gzip.decompress(encode_proto(heap))[:50]), out)
    assert (result.ok, result.withheld) == (False, ())


def test_no_output_replaces_the_input_or_a_file_that_was_not_named(saved, out):
    source = saved(GOOD + GOOD, "out.2.heap")
    for output in source, out:
        with pytest.raises(BrklabError, match="is an input"):
            repair_profile(source, output)
    with pytest.raises(BrklabError, match=r"out\.2\.heap exists"):
        repair_profile(saved(GOOD + GOOD), out)
    assert (source.read_text(), out.exists()) == (GOOD + GOOD, False)
