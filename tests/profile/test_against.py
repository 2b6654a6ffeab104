"""Profiles of many makes, right and wrong, against imagined traces."""

import contextlib
import math
import re
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brklab import BrklabError, check_profile
from brklab._profile.model import (
    HEAP_TYPES,
    INSTRUCTIONS,
    Frame,
    Label,
    Profile,
    Sample,
    SourceLine,
    ValueType,
)
from brklab._profile.proto.writer import encode_proto
from brklab._trace.events import Output, Samples, Ticks

SAMPLES, NANOSECONDS = ValueType("samples", "count"), ValueType("cpu", "nanoseconds")


def text(story, *records, kind="heapprofile"):
    """Each record is its four numbers and then its function names."""
    total = [sum(record[n] for record in records) for n in range(4)]
    lines = ["heap profile: {}: {} [{}: {}] @ ".format(*total) + kind]
    for record in records:
        stack = "".join(f" {site.pc + 1:#x}" for site in story.stack(*record[4:]))
        lines.append("{}: {} [{}: {}] @".format(*record) + stack)
    return "\n".join(lines) + "\n"


def named(*names):
    return tuple(Frame(0, (SourceLine(name),)) for name in names)


def summary(findings):
    return [
        f"{f.level}[{f.check}]" + (f" {n}" if (n := f.call or f.thread) else "") for f in findings
    ]


def at(sites, slip=0):
    return tuple(Frame(site.pc + slip) for site in sites)


# What different profilers keep of the stack (wrapper, site, main).
MAKES = {
    "whole": at,
    "without the wrapper": lambda stack: at(stack[1:]),
    "one address": lambda stack: at(stack[1:2]),
    "its own frames on top": lambda stack: (Frame(0x30000), *at(stack)),
    "return addresses with the Thumb bit": lambda stack: at(stack, 2),
    "names": lambda stack: named(*(site.function for site in stack)),
    "one name": lambda stack: named(stack[1].function),
    "a skipped frame": lambda stack: at(stack[::2]),
    "a hook beside the call": lambda stack: at(stack[1:2], 20),
}


@pytest.mark.parametrize("make", MAKES.values(), ids=MAKES)
def test_any_make_of_stack_is_matched(story, against, make):
    story.malloc(64, "wrapper", "parse", "main")
    story.free(story.malloc(32, "wrapper", "print", "main"))

    def profile(leaked):
        values = {"parse": (1, 64, 1, 64), "print": (1, 32, leaked, 32 * leaked)}
        samples = [Sample(make(story.stack("wrapper", n, "main")), v) for n, v in values.items()]
        return encode_proto(Profile(HEAP_TYPES, tuple(samples)))

    assert against(profile(0)) == ()
    [finding] = against(profile(1))
    assert (finding.check, finding.call) == ("missed-free", 3)
    assert finding.source == f"/src/app.c:{story.site('drop').line}"


def test_without_stacks_the_totals_are_compared(story, against):
    story.malloc(64, "parse", "main")
    story.malloc(32, "print", "main")
    assert summary(against(text(story, (2, 96, 2, 96, "elsewhere")))) == ["warning[unknown-stacks]"]
    assert "error[missed-alloc] 2" in summary(against(text(story, (1, 64, 1, 64))))


def test_blocks_charged_to_the_wrong_stack(story, against):
    story.malloc(64, "parse", "main")
    story.malloc(32, "print", "main")
    found = summary(against(text(story, (2, 96, 2, 96, "parse"))))
    assert found == ["error[missed-alloc] 2", "error[wrong-counts]"]


def test_calls_that_look_alike_are_not_told_apart(story, against):
    for block in [story.malloc(size, "parse", "main") for size in (8, 16, 16)]:
        story.free(block)
    [finding] = against(text(story, (1, 16, 3, 40, "parse")))
    assert finding.call == 5
    assert "missed 1 of 2 frees" in finding.message


@pytest.mark.parametrize(
    ("place", "output", "expected"),
    [
        (2, Output(heading=True), []),
        (2, Output(), []),
        (4, Output(heading=True), ["error[stale-snapshot] 2"]),
        (4, Output(heading=True, buffered=True), ["warning[stale-snapshot] 2"]),
    ],
)
def test_a_profile_is_judged_as_of_when_it_was_written(story, against, place, output, expected):
    for _ in range(3):
        story.malloc(64, "parse", "main")
    story.events.insert(place, output)
    assert summary(against(text(story, (1, 64, 1, 64, "parse")))) == expected


def test_the_c_librarys_own_blocks_may_be_left_out_but_not_a_wrappers(story, against):
    story.malloc(64, "parse", "main")
    story.malloc(1024, "_IO_file_doallocate", "printf", "main")
    profile = text(story, (1, 64, 1, 64, "parse"))
    assert against(profile) == ()
    story.malloc(8, "__wrap_malloc", "print", "main")
    assert summary(against(profile)) == ["error[missed-alloc] 3"]


def test_customs_of_other_profilers_are_not_errors(story, against):
    story.malloc(20, "grow", "main", op="realloc", pointer=story.malloc(10, "parse", "main"))
    rounded = text(story, (0, 0, 1, 16, "parse"), (1, 32, 1, 32, "grow"))
    assert summary(against(rounded)) == ["note[rounded-sizes]"]
    assert {f.level for f in against(text(story, (1, 20, 2, 30, "parse")))} == {"warning"}
    assert against(text(story, (1, 20, 1, 20, "grow"), kind="heap_v2/1")) == ()
    preset = text(story, (0, 0, 101, 1010, "parse"), (1, 20, 1, 20, "grow"))
    assert summary(against(preset)) == ["warning[extra-calls]"]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("seed", range(6))
def test_sampling_noise_is_allowed_for_and_a_bias_is_not(story, against, seed):
    random, rate, records = Random(seed), 4096, []
    for name, sizes in ("small", [24]), ("large", [9000]), ("mixed", [500] * 30 + [60000]):
        counts = [0] * 4
        for size in random.choices(sizes, k=800):
            block, kept = story.malloc(size, name, "main"), random.random() < 0.5
            if not kept:
                story.free(block)
            if random.random() > math.exp(-size / rate):
                counts = list(map(sum, zip(counts, (kept, kept * size, 1, size), strict=True)))
        records += [(*counts, name)] * any(counts)
    assert [f for f in against(text(story, *records, kind="heap/8192")) if f.level != "note"] == []
    halved = [record for record in records if record[4] != "large"]
    assert "error[wrong-counts]" in summary(against(text(story, *halved, kind="heap/8192")))


def cpu(*rows, period_type=INSTRUCTIONS, period=1000):
    """Each row is a function, its samples and perhaps a thread."""
    samples = tuple(
        Sample(named(name), (count,), tuple(Label("tid", tid) for tid in thread))
        for name, count, *thread in rows
    )
    return encode_proto(Profile((SAMPLES,), samples, period_type, period))


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        (cpu(("a", 310), ("b", 90)), []),
        (cpu(("a", 30), ("b", 10), period=10_000), []),
        (cpu(("task one", 300, 101), ("task two", 100, 102)), []),
        (cpu(("a", 3), ("b", 1), period_type=NANOSECONDS), []),
        (cpu(("a", 150)), ["warning[few-samples]"]),
        (cpu(("a", 400)), ["error[wrong-thread] 102"]),
        (cpu(("a", 300, 101), ("b", 100, 101)), ["error[wrong-thread] 102"]),
        (cpu(("work", 400, 1)), ["error[wrong-thread] 102"]),
        (cpu(("a", 600), ("b", 200)), ["error[wrong-samples]"]),
        (cpu(("a", 400), period_type=NANOSECONDS), ["warning[wrong-thread] 102"]),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else "".join(value),
)
def test_cpu_profiles_against_samples(story, against, profile, expected):
    for pid, name, count in (101, "a", 600), (102, "b", 200):
        story.events.append(Samples(pid, count, 500, story.stack(name, "work")))
    assert summary(against(profile)) == expected


def test_a_thread_whose_ticks_reached_no_handler(story, against):
    story.events += [Ticks(101, 30, 1000, story.stack("a"), 101)]
    story.events += [Ticks(102, 10, 1000, story.stack("b"), 0)]
    [finding] = against(cpu(("a", 30)))
    assert (finding.level, finding.thread) == ("error", 102)
    assert "10 of its ticks reached no handler" in finding.message


@pytest.mark.parametrize(
    ("contract", "profile", "words"),
    [
        ("heap", cpu(("a", 1)), "--cpu-period"),
        ("go", "heap profile: 1: 8 [1: 8] @ heap/2\n1: 8 [1: 8] @ 0x1\n", "inside its arena"),
        ("none", "heap profile: 1: 8 [1: 8] @ heap/2\n1: 8 [1: 8] @ 0x1\n", "no allocator"),
        ("heap", "heap profile: 1: 8 [1: 8] @ growth\n1: 8 [1: 8] @ 0x1\n", "does not count"),
    ],
    ids=["no samples", "go", "no calls", "growth"],
)
def test_what_cannot_be_compared_is_declined(new_story, saved, tmp_path, contract, profile, words):
    with pytest.raises(BrklabError, match=words):
        check_profile(saved(profile), against=new_story(contract).save(tmp_path / "t"))


def test_a_cut_profile_is_not_compared(against):
    assert summary(against(cpu(("a", 1))[:-20])) == ["note[not-compared]", "error[cut]"]


@settings(max_examples=100)
@given(
    contract=st.sampled_from(["heap", "go"]),
    edits=st.dictionaries(st.integers(0, 90), st.sampled_from([0, -1, 1, 2**32, 10**400])),
)
def test_a_damaged_trace_gives_a_result_or_a_refusal(tmp_path_factory, new_story, contract, edits):
    story, folder = new_story(contract), tmp_path_factory.getbasetemp()
    story.free(story.malloc(8192, "a"), 4096)
    story.malloc(64, "b", op="realloc", pointer=story.malloc(32, "a"))
    story.events += [Samples(1, 9, 100, story.stack("a")), Ticks(2, 9, 100, story.stack("b"), 1)]
    trace, places = story.save(folder / "damaged.jsonl"), iter(range(1000))
    damaged = re.sub(r'(?<=":)\d+', lambda m: str(edits.get(next(places), m[0])), trace.read_text())
    trace.write_text(damaged)
    heaps = (text(story, (1, 8, 3, 24, "a"), kind=kind) for kind in ("heap/2", "heap/64"))
    marked = [f"{heap}# brklab: the heap after call 3\n".encode() for heap in heaps]
    for profile in *marked, cpu(("a", 50, 1)):
        (folder / "profile").write_bytes(profile)
        with contextlib.suppress(BrklabError):
            assert check_profile(folder / "profile", against=trace).against
