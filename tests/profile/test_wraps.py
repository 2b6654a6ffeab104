"""Byte counters of 32 bits, as Go keeps them on a 32-bit CPU."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from brklab._api.repair_profile import repair_profile
from brklab._profile.check import check_profile
from brklab._profile.counts import Counts
from brklab._profile.model import HEAP_TYPES, Frame, Label, Profile, Sample, SourceLine
from brklab._profile.proto.writer import encode_proto
from brklab._profile.wraps import WRAP, by_block_size

MIB = 1 << 20
OTHER = Counts(1, 16, 2, 32)
TRAILER = "# NumForcedGC = 1\n"
STACK = (Frame(0x104, (SourceLine("main.fill"),)), Frame(0x804, (SourceLine("runtime.main"),)))


def blocks(live, made, size):
    return Counts(live, live * size, made, made * size)


def as_go_counts(true):
    allocated, freed = true.alloc_size % WRAP, (true.alloc_size - true.size) % WRAP
    return true._replace(size=allocated - freed, alloc_size=allocated)


def signed(true):
    return Counts(*((value + WRAP // 2) % WRAP - WRAP // 2 for value in true))


def text(record, kind="heap/2", *, header=lambda summed: summed):
    top = f"heap profile: {header(record.plus(OTHER))} @ {kind}\n"
    return f"{top}{record} @ 0x104 0x804\n{OTHER} @ 0x204\n"


def go_profile(record, period=1, label=None):
    label = label or record.alloc_size // max(record.alloc_objects, 1)
    sample = Sample(STACK, record.as_values(), (Label("bytes", label),) if label else ())
    return Profile(HEAP_TYPES, (sample,), period=period)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def restores(check, saved, out):
    """Asserts that only wraps are found, and that their repair gives the true file."""

    def restores(wrapped, true, *, exact):
        assert {f.check for f in check(wrapped).findings} <= {"wrap-record", "wrap-header"}
        assert not check(wrapped).ok
        assert repair_profile(saved(wrapped), out).ok == exact
        assert repair_profile(saved(wrapped), out, estimate=True).ok
        after = check_profile(out)
        assert [f.check for f in after.findings] == ([] if exact else ["estimated"])
        assert after.totals == check(true).totals
        assert not exact or out.read_bytes() == saved(true).read_bytes()

    return restores


@pytest.mark.parametrize(
    ("true", "kind", "trailer"),
    [
        (blocks(5, 130, 32 * MIB), "heap/2", ""),  # Only what was allocated has wrapped.
        (blocks(5, 140, 32 * MIB), "heap/2", ""),  # So has what was freed.
        (blocks(5, 128, 32 * MIB), "heap/2", ""),  # To zero.
        (blocks(2, 128, 40 * MIB), "heap/2", ""),  # To another whole block size.
        (blocks(7, 900_000_001, 48), "heap/2", TRAILER),
        (blocks(700, 4200, MIB), "heap/1048576", TRAILER),
        (blocks(0, 131, 32 * MIB), "heap/2", TRAILER),
        (blocks(0, 300_000_002, 48), "heap/2", TRAILER),
        (blocks(0, 128, 32 * MIB), "heap/2", f"# TotalAlloc = {WRAP + MIB}\n{TRAILER}"),
    ],
)
def test_a_go_record_that_fixes_its_block_size_is_restored(restores, true, kind, trailer):
    restores(text(as_go_counts(true), kind) + trailer, text(true, kind) + trailer, exact=True)


def test_the_finding_gives_the_true_record_and_pprof_reads_the_repair(check, saved, out, pprof):
    wrapped = text(as_go_counts(blocks(5, 130, 32 * MIB)))
    finding = check(wrapped).findings[-1]
    assert (finding.check, finding.line) == ("wrap-record", 2)
    assert "wrap of `5: 167772160 [130: 4362076160]`" in finding.message
    assert "--estimate" not in finding.remedy
    assert pprof(saved(wrapped), "-raw") is None
    repair_profile(saved(wrapped), out)
    assert "4362076160" in pprof(out, "-raw")


def test_a_record_that_several_sizes_fit_gets_the_least_as_an_estimate(restores):
    true = blocks(0, 130, 32 * MIB)
    assert as_go_counts(true) == as_go_counts(blocks(0, 130, 2080 * MIB))
    restores(text(as_go_counts(true)) + TRAILER, text(true) + TRAILER, exact=False)


@pytest.mark.parametrize("true", [blocks(5, 70, 32 * MIB), blocks(70, 80, 32 * MIB)])
@pytest.mark.parametrize("kind", ["heap/2", "heapprofile"])
def test_signed_bytes_are_exact_only_where_a_record_has_one_size(restores, true, kind):
    restores(text(signed(true), kind, header=signed), text(true, kind), exact=kind == "heap/2")


def test_signed_bytes_of_mixed_sizes_are_an_estimate(restores):
    true = Counts(3, 100, 77, 3_000_000_001)
    wrapped = text(signed(true), "heapprofile", header=signed)
    restores(wrapped, text(true, "heapprofile"), exact=False)


@pytest.mark.parametrize("kind", ["heap/2", "heapprofile", "heap_v2/4096", "growth"])
@pytest.mark.parametrize("wrap", [signed, lambda true: Counts(*(value % WRAP for value in true))])
def test_a_header_whose_bytes_wrapped_takes_them_from_the_records(restores, kind, wrap):
    record = blocks(40, 60, 32 * MIB)
    body = f" @ {kind}\n" + f"{record} @ 0x104\n" * 6
    true = Counts(*(6 * value for value in record))
    restores(f"heap profile: {wrap(true)}{body}", f"heap profile: {true}{body}", exact=True)


def test_a_wrap_that_only_the_header_shows_is_named_and_not_blamed_on_the_header(check):
    lost = Counts(alloc_size=WRAP)
    [finding] = check(text(Counts(1, 8, 9, 99), "heapprofile", header=lost.plus)).findings
    assert finding.check == "header-sum"
    assert "some record wrapped" in finding.cause


def test_a_wrap_in_a_cut_file_is_not_blamed_on_a_missed_free(check):
    cut = text(as_go_counts(blocks(5, 130, 32 * MIB))).removesuffix(f"{OTHER} @ 0x204\n")
    assert {f.check for f in check(cut).findings} == {"wrap-header", "wrap-record", "header-sum"}


@pytest.mark.parametrize(
    "content",
    [
        text(Counts(0, 0, 3, 32768)),  # An old Go's mixed sizes.
        text(Counts(0, 0, 3, 32768)) + f"# TotalAlloc = 99999\n{TRAILER}",
        text(Counts(1, 8192 - 65536, 65536, 512 * MIB)) + TRAILER,  # A missed free.
        text(blocks(0, 128, 8 * MIB)) + TRAILER,
        text(blocks(200, 300, 32 * MIB)) + TRAILER,
        text(Counts(1, MIB, 4098, 2 * MIB), "heapprofile"),
        encode_proto(go_profile(Counts(9, 4360277, 119958, 4913487275), 524288, label=40960)),
        encode_proto(go_profile(Counts(-5, -160 * MIB, 0, 0), label=32 * MIB)),
        encode_proto(go_profile(Counts(2, -128 * MIB, 2, -128 * MIB), label=64)),
        encode_proto(replace(go_profile(Counts(0, 0, 3, 32768)), comments=("not Go's",))),
    ],
    ids=range(10),
)
def test_other_records_are_not_taken_for_wraps(found, content):
    assert not [finding for finding in found(content) if "wrap" in finding]


@given(st.integers(0, 500), st.integers(1, 2**31), st.integers(1, 500), st.sampled_from([8, 8192]))
def test_an_exact_answer_is_the_truth_and_an_estimate_is_no_more(live, freed, units, unit):
    true = blocks(live, live + freed, units * unit)
    shown = as_go_counts(true)
    wrap = by_block_size(shown, from_go=True)
    if live:
        assert wrap == (None if shown == true else (true, True))
    elif wrap:
        assert wrap.counts == true if wrap.exact else wrap.counts <= true


@pytest.mark.parametrize(
    ("live", "made", "exact"), [(5, 130, True), (5, 140, True), (0, 131, True), (0, 130, False)]
)
def test_profile_proto_is_restored_too(restores, live, made, exact):
    true = blocks(live, made, 32 * MIB)
    wrapped = encode_proto(go_profile(as_go_counts(true)))
    restores(wrapped, encode_proto(go_profile(true)), exact=exact)


@pytest.mark.parametrize(
    "profile",
    [
        go_profile(Counts(0, 0, 207, 107_000_000), 524288, label=64 * MIB // 130),
        go_profile(Counts(5, 160 * MIB - WRAP, 0, 0)),
    ],
)
def test_a_wrap_that_go_scaled_or_dropped_is_found_and_never_guessed(check, saved, out, profile):
    [finding] = check(encode_proto(profile)).findings
    assert (finding.level, finding.check, finding.sample) == ("error", "wrap-record", 1)
    assert "main.fill" in finding.message
    assert not repair_profile(saved(encode_proto(profile)), out, estimate=True).ok


def test_a_wrapped_record_is_compared_with_the_trace_at_its_true_value(story, against):
    for number in range(130):
        block = story.malloc(32 * MIB, "fill", "main")
        if number >= 5:
            story.free(block)
    record = as_go_counts(blocks(5, 130, 32 * MIB))
    stack = " ".join(hex(site.pc + 1) for site in story.stack("fill", "main"))
    findings = against(f"heap profile: {record} @ heap/2\n{record} @ {stack}\n")
    assert {finding.check for finding in findings} == {"wrap-header", "wrap-record"}
