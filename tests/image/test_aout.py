import io
import random
import struct
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from brklab import BrklabError
from brklab._allocator.model import Allocator
from brklab._checks.catalog import Selection
from brklab._image.aout import read_aout
from brklab._loader.guest import guest_of
from brklab._program.launch import Launch
from brklab._program.run import run_program
from brklab._trace.case import Conditions

EXITS = bytes.fromhex("6a00 6a00 b808000000 cd40")  # push 0; push 0; mov eax, 8; int 64
SYMBOLS = b"\0\0\x10\x20\xd4start\0" + b"\0\0\0\x01\xfa\0\0\x01\0\x02\0\0" + b"\0\0\x20\0\xe4x\0"


def aout(text=EXITS, magic=0x1EB, bss=8, entry=0x1020, symbols=SYMBOLS):
    header = struct.pack(">8I", magic, len(text), 4, bss, len(symbols), entry, 0, 0)
    return header + text + b"data" + symbols


def run_bytes(content, *arguments, budget=200_000):
    image = read_aout("a.out", content)
    guest = guest_of(image, Allocator())
    launch = Launch(arguments, {}, io.BytesIO(), io.BytesIO(), io.BytesIO(), budget)
    return run_program(guest, Conditions(), launch, Selection(), None)


def test_segments_and_symbols():
    image = read_aout("a.out", aout())
    assert [(load.address, load.size) for load in image.loads] == [(0x1000, 43), (0x2000, 12)]
    assert [(s.name, s.address, s.kind) for s in image.symbol_table] == [
        ("start", 0x1020, "function"),
        ("x", 0x2000, "object"),
    ]
    assert not run_bytes(aout()).failure


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (aout()[:20], "20 bytes of a 32-byte a.out header"),
        (aout()[:40], "the text ends at byte 43 of 40"),
        (aout()[:45], "the data ends"),
        (aout()[:-1], "the symbol table ends"),
        (aout(symbols=SYMBOLS[:-1]), "symbol table is damaged"),
        (aout(entry=0x9000), "entry point 0x9000 is outside the text"),
        (aout(bss=0xF0000000), "runs into the stack"),
        (aout(magic=0x8A97), "for amd64; build with GOARCH=386"),
        (aout(magic=0x647, text=b"build\tGOARM=7\n"), "build with GOARM=5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_the_cause(cli, tmp_path, content, cause):
    (tmp_path / "a.out").write_bytes(content)
    done = cli("run", "a.out")
    assert done.returncode == 2
    assert cause in done.stderr


@given(st.lists(st.tuples(st.integers(0, len(aout()) - 1), st.integers(0, 255)), max_size=3))
def test_a_damaged_file_gives_a_result_or_an_error(changes):
    content = bytearray(aout())
    for at, byte in changes:
        content[at] = byte
    with suppress(BrklabError):
        assert run_bytes(bytes(content)).target == "386"


WORDS = [0, 1, 2, 3, 0x30, 0x1000, 0x2000, 0x2004, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF]


@given(st.lists(st.tuples(st.integers(0, 54), st.lists(st.sampled_from(WORDS), max_size=5))))
def test_any_system_calls_give_a_result(calls):
    text = b""
    for number, words in calls:
        text += b"".join(b"\x68" + struct.pack("<I", word) for word in [*words, 0])
        text += b"\xb8" + struct.pack("<I", number) + b"\xcd\x40"
    run = run_bytes(aout(text + EXITS))
    assert {finding.check for finding in run.findings} <= {"crash", "hang"}


@pytest.mark.slow
def test_a_damaged_function_table_gives_a_result(system):
    content, chance = system.read_bytes(), random.Random(1)
    table = content.index(b"\xf1\xff\xff\xff\0\0\x04\x04")
    text_end = 32 + int.from_bytes(content[4:8], "big")
    for reach, count in [(table + 40, 2)] * 4 + [(text_end, 20_000)] * 4:
        damaged = bytearray(content)
        for _ in range(count):
            damaged[chance.randrange(table + 8, reach)] = chance.randrange(256)
        assert run_bytes(bytes(damaged), "echo", budget=2_000_000).target == "armv5"
