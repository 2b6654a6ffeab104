"""The note on records that are still zero names their functions."""

import gzip

import pytest

from brklab._profile.model import HEAP_TYPES, Frame, Profile, Sample, SourceLine
from brklab._profile.proto.writer import encode_proto

COUNTED = ["main.early", "main.main"]


def as_text(stacks):
    lines = ["heap profile: 1: 8 [2: 16] @ heap/2"]
    for stack in stacks:
        lines.append(f"{'1: 8 [2: 16]' if stack is COUNTED else '0: 0 [0: 0]'} @ 0x11 0x21")
        lines += [*(f"#\t0x20\t{name}+0x4\t\tapp/main.go:7" for name in stack), ""]
    return "\n".join(lines)


def as_crlf_text(stacks):
    return as_text(stacks).replace("\n", "\r\n")


def as_proto(stacks):
    samples = (
        Sample(
            tuple(Frame(0x20, (SourceLine(name),)) for name in stack),
            (2, 16, 1, 8) if stack is COUNTED else (0, 0, 0, 0),
        )
        for stack in stacks
    )
    return encode_proto(Profile(HEAP_TYPES, tuple(samples)))


@pytest.fixture(params=[as_text, as_crlf_text, as_proto])
def note(request, check):
    def note(*stacks):
        [finding] = check(request.param([*stacks, COUNTED])).findings
        assert finding.check == "pending"
        return finding.message

    return note


def test_the_programs_own_functions_come_first_and_once(note):
    assert note(
        ["runtime.malg", "runtime.newproc1"],
        ["runtime/pprof.writeHeap", "main.dump", "main.main"],
        ["strings.Repeat", "main.pad", "main.main"],
        ["runtime.makeslice", "main.load", "main.main"],
        ["main.load", "main.again"],
        ["example.org/store.(*Table).Put", "main.main"],
    ) == (
        "6 pending records with every count zero, in 'example.org/store.(*Table).Put', "
        "'main.load', 'strings.Repeat < main.pad', 'main.dump', 'runtime.malg'"
    )


def test_a_long_list_is_cut_short(note):
    assert note(*([f"main.f{n:02}"] for n in range(25))).endswith("'main.f09' and 15 more")


def test_a_file_without_names_gives_none(note):
    assert note([]) == "1 pending record with every count zero"


def test_a_damaged_sample_further_on_is_still_only_a_finding(found):
    plain = gzip.decompress(as_proto([["main.load"], COUNTED]))
    assert found(plain + b"\x12\x01\x0a") == ["note[pending]", "error[malformed]"]
