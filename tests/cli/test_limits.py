"""Each stated limit, passed at its real size, under caps on memory and CPU time."""

import gzip
import resource
import struct
from functools import partial

import pytest

import brklab
from support.paths import GUESTS, LOG, SCRIPT

MIB = 1 << 20
PROFILE = b"heap profile: 1: 8 [1: 8] @ heap/2\n1: 8 [1: 8] @ 0x10\n"
SAMPLE_TYPE = b"\x0a\x04\x08\x01\x10\x02"
HEADER = (
    b'{"event":"header","version":1,"guest":"g","target":"386","contract":"arena",'
    b'"segment":"private","start":4096,"top":4096,"capacity":4096,"alignment":8,"driven":true}\n'
)
slow = partial(pytest.param, marks=pytest.mark.slow)


def cap(megabytes, seconds):
    resource.setrlimit(resource.RLIMIT_DATA, (megabytes * MIB,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (seconds,) * 2)


def many_segments():
    identity = b"\x7fELF\1\1\1".ljust(16, b"\0")
    header = struct.pack("<HHIIIIIHHHHHH", 2, 3, 1, 0, 52, 0, 0, 52, 32, 65, 40, 0, 0)
    return identity + header + bytes(65 * 32)


def long_log():
    call = next(line for line in LOG.read_bytes().splitlines(True) if b"sysAlloc" in line)
    return call * 2_000_001


FILES = {
    "tall": lambda: b"\n" * 10_000_001,
    "busy": lambda: b"trim()\n" * 2_000_001,
    "doubled": lambda: b"alloc(1)\n" * 1_999_999 + b"repeat(1)",
    "repeats": lambda: b"trim(); repeat(2000000)",
    "wide": lambda: b"alloc(" + b"0" * 1000 + b")",
    "long.log": long_log,
    "segments": many_segments,
    "entries.toml": lambda: b"define = [" + b'"A",' * 1001 + b"]",
    "wide.jsonl": lambda: HEADER + b" " * MIB + HEADER,
    "runs.jsonl": lambda: HEADER * 1001,
    "events.jsonl": lambda: HEADER + b'{"event":"refusal"}\n' * 5_000_000,
    "bomb.heap": lambda: gzip.compress(bytes(MIB)) * 10_000,
    "members.heap": lambda: gzip.compress(PROFILE) + gzip.compress(b"") * 10_000,
    "lines.heap": lambda: PROFILE + b"\n" * 20_000_000,
    "profiles.heap": lambda: PROFILE * 1001,
    "entries.pb": lambda: SAMPLE_TYPE + b"\x32\x00" * 10_000_001,
    "entry.pb": lambda: SAMPLE_TYPE + b"\x32\x81\x80\x80\x08" + bytes(16 * MIB + 1),
}


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("replay arena-freelist huge", "huge is larger than the limit of 256 MiB"),
        ("replay huge SCRIPT", "huge is larger than the limit of 256 MiB"),
        ("replay huge.c SCRIPT", "larger than the limit of 256 MiB"),
        ("replay huge.toml SCRIPT", "larger than the limit of 1 MiB"),
        ("replay arena-freelist SCRIPT --baseline huge", "larger than the limit of 1 MiB"),
        slow("replay arena-freelist tall", "tall is longer than the limit of 10,000,000 lines"),
        ("replay arena-freelist repeats", "limited to 2,000,000 steps"),
        slow("replay arena-freelist doubled", "doubled: a script is limited to 2,000,000 steps"),
        ("replay arena-freelist wide", "1,000 characters"),
        slow("replay arena-freelist busy", "limited to 2,000,000 steps"),
        slow("replay arena-freelist long.log", "limited to 2,000,000 calls"),
        ("replay segments SCRIPT", "limit of 64 segments"),
        ("replay entries.toml SCRIPT", "1000"),
        ("explore arena-freelist --depth 999999999", "1,000,000,000"),
        ("explore arena-freelist --depth 14 --sizes 1,2,3", "1,000,000,000"),
        ("fuzz arena-freelist --jobs 257", "256"),
        ("run --cpus 65 arena-freelist", "64"),
        ("report wide.jsonl -o page.html", "1 MiB"),
        ("report runs.jsonl -o page.html", "limited to 1,000 runs"),
        slow("report events.jsonl -o page.html", "limited to 5,000,000 events"),
        ("profile check huge", "limit of 256 MiB"),
        slow("profile check bomb.heap", "expands past the limit of 256 MiB"),
        slow("profile check members.heap", "limit of 10,000"),
        slow("profile check lines.heap", "limit of 20,000,000"),
        slow("profile check profiles.heap", "limit of 1,000"),
        slow("profile check entries.pb", "limit of 10,000,000"),
        slow("profile check entry.pb", "limit of 16 MiB"),
    ],
)
def test_input_past_a_limit_is_refused_cheaply(cli, tmp_path, words, why):
    words = [SCRIPT if word == "SCRIPT" else word for word in words.split()]
    for word in map(str, words):
        if word in FILES:
            (tmp_path / word).write_bytes(FILES[word]())
        elif word.startswith("huge"):
            with (tmp_path / word).open("wb") as sparse:
                sparse.truncate(8 << 30)
    brklab.replay("arena-freelist", SCRIPT)  # the compiler is not what is capped
    done = cli(*words, preexec_fn=partial(cap, 600, 10))
    assert done.returncode == 2
    assert why in done.stderr
    assert not (tmp_path / "page.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("use", "why"),
    [("stack", "512 MiB of stack"), ("writes", "1,000,000 writes")],
)
def test_a_greedy_guest_is_stopped(cli, use, why):
    cli("build", GUESTS / "greedy.c", "--target", "386", "-o", "greedy")
    options = "--quiet", "--brk-limit", "1M", "--budget", "100G"
    done = cli("run", *options, "greedy", use, preexec_fn=partial(cap, 1000, 300))
    assert done.returncode == 1
    assert f"the guest passed the limit of {why}" in done.stderr
