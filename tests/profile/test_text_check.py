import gzip

import pytest

from brklab._errors import BrklabError

TRAILER = "\n# runtime.MemStats\n# NumForcedGC = 1\n"
MAPS = "\nMAPPED_LIBRARIES:\n00010000-00020000 r-xp 00000000 00:00 0 /bin/app\n"
SYMBOLS = "--- symbol\nbinary=/bin/app\n0x00000000000001a3 keep\n---\n"


def text(header, *records, kind="heap/2"):
    lines = [f"heap profile: {header} @ {kind}", *(f"{r} @ 0x1a4 0x804" for r in records)]
    return "\n".join(lines) + "\n"


def alone(record, kind="heap/2"):
    return text(record, record, kind=kind)


def gperftools(header, *records):
    return text(header, *records, kind="heapprofile")


def jemalloc(rate, total, *records):
    body = "".join(f"@ 0x1a4 0x804\n  t*: {r}\n  t0: {r}\n" for r in records)
    return f"heap_v2/{rate}\n  t*: {total}\n  t0: {total} main thread\n{body}{MAPS}"


GOOD = text("4: 4288 [5: 4352]", "1: 4096 [1: 4096]", "3: 192 [4: 256]")
TOTALS = {"alloc_objects": 5, "alloc_space": 4352, "inuse_objects": 4, "inuse_space": 4288}


@pytest.mark.parametrize(
    "content",
    [
        GOOD,
        GOOD + TRAILER,
        GOOD + "# heap profile: 1: 1 [1: 1] @ heap/2\n",
        GOOD + f"  # {'was ' * 30} heap profile: 1: 1 [1: 1] @ heap/2\n",
        GOOD.replace("\n", "\n# MAPPED_LIBRARIES: below\n", 1) + MAPS,
        GOOD.replace("heap/2", f"heap/{2**63 - 1}"),
        jemalloc(2**63, "1: 8 [0: 0]", "1: 8 [0: 0]"),
        text("1: 64 [1: 65]", "1: 64 [1: 64]"),
        alone("5: 0 [5: 0]", "heapprofile") + MAPS,
        alone("50: 500 [100: 50500]", "heapprofile"),
        alone("2: 64 [0: 0]", "heap_v2/524288"),
        alone("1: 4096 [1: 4096]", "growthz"),
        jemalloc(1, "3: 96 [0: 0]", "1: 32 [0: 0]", "2: 64 [0: 0]"),
        jemalloc(4096, "590: 9000 [3: 1]", "6: 384 [5: 320]"),
        jemalloc(1, "9001: 172000 [0: 0]", "8997: 71976 [0: 0]", "1: 100000 [0: 0]"),
        jemalloc(1, "4000: 32000 [4000: 32008]", "4000: 32000 [4000: 32008]"),
    ],
)
def test_a_sound_profile_has_no_findings(found, content):
    assert found(content) == []


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            text("4: 3328 [5: 4352]", "1: 4096 [1: 4096]", "3: -768 [4: 256]"),
            ["error[negative]:3", "note[size-ratio]:3"],
        ),
        (alone("-1: -64 [4: 256]"), ["error[negative]:1", "error[negative]:2"]),
        (alone("0: 64 [4: 256]", "heapprofile"), ["error[bytes-without-objects]:2"]),
        (alone("4: 64 [4: 256]", "heapprofile"), ["error[bytes-without-objects]:2"]),
        (alone("3: 0 [4: 256]"), ["error[objects-without-bytes]:2", "note[size-ratio]:2"]),
        (alone("5: 320 [4: 256]"), ["error[inuse-above-alloc]:2"]),
        (alone("1: 320 [4: 256]", "heapprofile"), ["error[inuse-above-alloc]:2"]),
        (alone("3: 160 [4: 256]"), ["note[size-ratio]:2"]),
        (alone("3: 160 [4: 256]") + TRAILER, ["error[size-ratio]:2"]),
        (text("2: 128 [4: 256]", "1: 64 [1: 64]"), ["warning[header-sum]:1"]),
        (gperftools("1: 64 [1: 65]", "1: 64 [1: 64]"), ["warning[header-sum]:1"]),
        (gperftools("1: 8 [1: 8]", "1: 99 [1: 99]", "1: 8 [1: 8]"), ["note[mmap-records]:1"]),
        (
            gperftools("1: 8 [7: 4294967303]", "1: 8 [4294967303: 4294967303]"),
            ["error[wrap-header]:1"],
        ),
        (alone("1: 8 [-9: 80]", "heapprofile"), ["error[wrap-header]:1", "error[wrap-record]:2"]),
        (text("1: 8 [1: 8]", "1: 8 [1: 8]", "0: 0 [0: 0]"), ["note[pending]:3"]),
        (alone("0: 0 [0: 0]"), ["note[pending]:2", "warning[all-zero]:2"]),
        (alone("1: 8 [1: 8]", "heap/0"), ["warning[sampling-off]:1"]),
        (text("0: 0 [0: 0]"), ["note[no-samples]:1"]),
        (GOOD.replace(" 0x1a4 0x804", ""), ["warning[no-stacks]:1"]),
        ("from host 3\n\n" + GOOD, ["error[banner]:1"]),
        (GOOD + MAPS + GOOD, ["error[concatenated]:7"]),
        (GOOD + "killed\n", ["error[bad-line]:4"]),
        (GOOD + "#" * 70_000 + "\n", ["error[bad-line]:4"]),
        (GOOD + f"1: {2**63} [1: 8] @ 0x1\n", ["error[bad-line]:4"]),
        (GOOD + f"1: 8 [1: 8] @ {2**64:#x}\n", ["error[bad-line]:4"]),
        (GOOD.replace("804\n3", "804 3"), ["warning[header-sum]:1", "error[bad-line]:2"]),
        (GOOD.encode() + gzip.compress(b"x", mtime=0), ["error[bad-line]:4"]),
        (GOOD.replace("heap/2", "stack/2"), ["error[bad-line]:1"]),
        (GOOD[:-20], ["warning[header-sum]:1", "error[cut]:3"]),
        (jemalloc(1, "3: 96 [0: 0]", "1: 32 [0: 0]"), ["warning[header-sum]:1"]),
        (jemalloc(1, "2: 64 [1: 32]", "2: 64 [1: 32]"), ["error[inuse-above-alloc]:5"]),
        (jemalloc(64, "1: 8 [0: 0]", "2: 0 [0: 0]"), ["error[objects-without-bytes]:5"]),
        (jemalloc(64, "1: 8 [0: 0]", f"1: {2**64 - 8} [0: 0]"), ["error[negative]:5"]),
        (jemalloc(64, "1: 8 [0: 0]", "1: 8 [0: 0]").removesuffix(MAPS) + "@ 0x1", ["error[cut]:7"]),
    ],
)
def test_each_fault_is_found_on_its_line(found, content, expected):
    assert found(content) == expected


@pytest.mark.parametrize("records", [[], ["2250136: 892383061 [2147651246: 188867582594]"]])
def test_a_wrapped_header_gives_the_true_count(check, records):
    wrap = check(gperftools("2250136: 892383061 [-2147316050: 188867582594]", *records)).findings[0]
    assert wrap.check == "wrap-header"
    assert "wrap of 2147651246" in wrap.message


@pytest.mark.parametrize(
    ("content", "cause", "remedy"),
    [
        (jemalloc(1, "0: 0 [0: 0]"), "probably inactive", "prof_active:true"),
        (jemalloc(4096, "0: 0 [0: 0]"), "inactive, or too little", "lg_prof_sample"),
        (text("0: 0 [0: 1]"), "probably inactive", "start the profiler"),
        (gperftools("0: 0 [0: 0]"), "probably inactive", "start the profiler"),
        (text("0: 0 [0: 0]", kind="heap/4096"), "too short", "sample more often"),
    ],
)
def test_an_empty_profile_is_blamed_on_its_rate_only_if_sampled(check, content, cause, remedy):
    [finding] = check(content).findings
    assert finding.check == "no-samples"
    assert cause in finding.cause
    assert remedy in finding.remedy


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        (GOOD.replace("heap/2", f"heap/{2**63}"), 1, "rate '9223372036854775808' is too large"),
        (GOOD.replace("heap/2", "heap_v2/" + "9" * 5000), 1, "is too large"),
        (GOOD.replace("heap/2", f"heapprofile/{2**64}"), 1, "is too large"),
        (jemalloc(2**64, "1: 8 [0: 0]", "1: 8 [0: 0]"), 1, "is too large"),
        (GOOD.replace("\n", "\n# MAPPED_LIBRARIES: below\n", 1) + "junk\n", 5, "'junk'"),
        (GOOD + "  # --- Memory map: ---\njunk\n", 5, "'junk'"),
        (GOOD.replace("heap/2", "heap/2 MAPPED_LIBRARIES:") + "junk\n", 4, "'junk'"),
        (GOOD.replace("heap/2", "heap/2" + " " * 70_000), 1, "64 KiB"),
        (GOOD + MAPS + "x" * 70_000 + "\n", 7, "64 KiB"),
    ],
    ids=range(9),
)
def test_what_pprof_refuses_is_an_error_with_its_cause(check, saved, pprof, content, line, words):
    [finding] = check(content).findings
    assert (finding.level, finding.check, finding.line) == ("error", "bad-line", line)
    assert words in finding.message
    assert pprof(saved(content), "-raw") is None


def test_a_faulty_mmap_record_is_blamed_on_munmap(check):
    result = check(gperftools("1: 8 [2: 16]", "0: 99 [1: 100]", "0: 8 [1: 8]", "1: 0 [1: 8]"))
    causes = {finding.line: finding.cause for finding in result.findings}
    assert "munmap" in causes[2]
    assert "munmap" not in causes[3]


@pytest.mark.parametrize(
    "content",
    [
        GOOD,
        GOOD + MAPS + GOOD,
        GOOD.replace("\n", "\n# MAPPED_LIBRARIES: below\n", 1),
        GOOD.replace("heap/2", f"heap/{4096:030}"),
        text("3: 9 [4: 9]", "2: 4096 [10: 20480]", "1: 524288 [1: 524288]", kind="heap/1048576"),
        text("2: 2000 [2: 2000]", "1: 1000 [1: 1000]", "1: 1000 [1: 1000]", kind="heap_v2/4096"),
        text("1: 8 [2: 16]", "1: 8 [2: 16]", kind="growth"),
        text("4: 0 [8: 9]", "3: 0 [4: 256]", "1: -80000 [4: 256]", kind="heap/200"),
        gperftools("1: 8 [2: 16]", "1: 99 [1: 99]", "5: 0 [5: 0]"),
    ],
)
def test_totals_are_those_of_pprof(check, saved, pprof_totals, content):
    assert check(content).totals == pprof_totals(saved(content))


def test_a_second_header_counts_as_a_record_as_in_a_recent_pprof(check):
    assert check(GOOD + GOOD).totals == {name: 3 * total for name, total in TOTALS.items()}


def test_jemalloc_totals_are_truncated_once(check):
    record = "4: 4230078 [0: 0]"
    totals = check(jemalloc(524288, record, record, record)).totals
    assert totals == {"inuse_objects": 9, "inuse_space": 9758486}


@pytest.mark.parametrize(
    ("content", "faults"),
    [
        (GOOD.replace("\n", "\r\n"), set()),
        (GOOD.encode("utf-8-sig"), set()),
        (GOOD.rstrip(), set()),
        (GOOD.replace("\n", " \n\n"), set()),
        ("".join(f"app[7] {line}\n" for line in GOOD.splitlines()), set()),
        (gzip.compress(GOOD.encode(), mtime=0), set()),
        (GOOD.encode("utf-16"), {"encoding"}),
        (GOOD.encode("utf-16-be"), {"encoding"}),
        (GOOD.replace("\n", "\r"), {"encoding"}),
        (GOOD.upper(), {"spelling"}),
        (GOOD.replace("0x1a4", "0x1A4"), {"spelling"}),
        (GOOD.replace(" ", "\t"), {"spelling"}),
    ],
)
def test_saved_another_way_it_has_the_same_totals_and_fails_only_if_pprof_would(
    check, content, faults
):
    result = check(content)
    assert result.totals == TOTALS
    assert {finding.check for finding in result.findings} == faults


def test_a_symbol_section_is_a_banner_only_where_go_tool_pprof_is_the_reader(check):
    heap = jemalloc(1, "1: 32 [0: 0]", "1: 32 [0: 0]")
    raw = check(f"{SYMBOLS}--- heap\n{heap}")
    assert (raw.findings, raw.totals) == ((), check(heap).totals)
    assert not check(f"{SYMBOLS}--- heap\nstarted\n{heap}").ok
    [finding] = check(f"{SYMBOLS}--- heap\n{GOOD}").findings
    assert finding.check == "banner"
    assert "symbol section" in finding.cause


def test_a_flood_of_one_finding_is_counted_and_hides_no_other(check):
    result = check(GOOD + "junk\n" * 500 + "1: 64 [0: 0] @ 0x1\n")
    assert result.omitted == {"bad-line": 480}
    assert result.findings[-1].check == "inuse-above-alloc"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"hello\n", "not a profile"),
        (b"heap profile: 4: 42", "header is missing, cut or damaged"),
        (GOOD.partition("\n")[2], "header is missing"),
        (b"goroutine profile: total 3\n", "a goroutine profile"),
        (b"--- mutex:\ncycles/second=1\n", "a contention profile"),
        (bytes(8) + b"\3" + bytes(31), "legacy binary CPU profile"),
        (f"{SYMBOLS}--- profile\n".encode() + bytes(8) + b"\3", "symbolized profile.*google-pprof"),
        (f"%warn slow\n{SYMBOLS}--- contention\n", "symbolized profile"),
        (b"--- profile\n" + bytes(8) + b"\3", "legacy binary CPU profile.*google-pprof"),
        (b"<!DOCTYPE html>", "an HTML page"),
        (gzip.compress(gzip.compress(GOOD.encode(), mtime=0), mtime=0), "gzipped twice"),
    ],
)
def test_other_files_are_named_and_declined(check, content, words):
    with pytest.raises(BrklabError, match=words):
        check(content)
