"""CPU time and peak memory of `brklab profile check`, beside `go tool pprof`.

Usage: python bench/profile_check.py [MEGABYTES...]   (default: 10 30 100)

Sizes are those before compression. Start-up, measured on a tiny profile, is left out of the time
per megabyte. The peer is the last `go` in BRKLAB_TEST_GO, or the one on PATH; it is asked for
`-comments`, so it loads the profile and builds no report.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

BRKLAB = str(Path(sys.executable).with_name("brklab"))
MB = 1_000_000
SITES = 4000
GZIP_FORMAT = 16 + zlib.MAX_WBITS


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(command: list[str], status: int = 0) -> Cost:
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, ended, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(ended)
    if child.returncode != status:
        sys.exit(f"{' '.join(command)} exited {child.returncode}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / MB)


def records() -> Iterator[tuple[int, int, int, list[int]]]:
    """Objects in use, objects allocated, their size, and the call sites of their stack."""
    rng = random.Random(1)
    while True:
        allocated = rng.randint(1, 5000)
        stack = rng.choices(range(1, SITES + 1), k=rng.randint(6, 24))
        yield rng.randint(0, allocated), allocated, 16 * rng.randint(1, 256), stack


def write_text(path: Path, size: int, rate: int = 1) -> None:
    sums, body = [0, 0, 0, 0], bytearray()
    for live, allocated, block, stack in records():
        counts = (live, live * block, allocated, allocated * block)
        sums = [total + count for total, count in zip(sums, counts, strict=True)]
        addresses = b"".join([b" %#x" % (0x400000 + 16 * site) for site in stack])
        body += b"%d: %d [%d: %d] @%b\n" % (*counts, addresses)
        if len(body) >= size:
            break
    path.write_bytes(b"heap profile: %d: %d [%d: %d] @ heap/%d\n" % (*sums, 2 * rate) + body)


def write_sampled_text(path: Path, size: int) -> None:
    write_text(path, size, rate=512 * 1024)


def write_proto(path: Path, size: int) -> None:
    from brklab._profile.model import HEAP_TYPES, Frame, Label, Profile, Sample, SourceLine
    from brklab._profile.proto.schema import new_profile
    from brklab._profile.proto.writer import encode_proto

    frames = (Frame(0x400000 + 16 * n, (SourceLine(f"f{n}", "a.c", n),)) for n in range(SITES))
    seed = Sample(tuple(frames), (1, 16, 1, 16), (Label("bytes", 16),))
    data = bytearray(zlib.decompress(encode_proto(Profile(HEAP_TYPES, (seed,))), GZIP_FORMAT))
    key = list(new_profile().FromString(bytes(data)).string_table).index(b"bytes")
    for live, allocated, block, stack in records():
        values = (allocated, allocated * block, live, live * block)
        sample = {"location_id": stack, "value": values, "label": [{"key": key, "num": block}]}
        data += new_profile(sample=[sample]).SerializeToString()
        if len(data) >= size:
            break
    path.write_bytes(zlib.compress(data, 1, GZIP_FORMAT))


def write_bomb(path: Path, size: int) -> None:
    path.write_bytes(zlib.compress(bytes(10 * MB), 9, GZIP_FORMAT) * (size // (10 * MB)))


def generate(writer: Callable[[Path, int], None], path: Path, size: int) -> None:
    # In another process, because a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(writer, path, size).result()


def main() -> None:
    sizes = [int(word) for word in sys.argv[1:]] or [10, 30, 100]
    go = shutil.which(os.environ.get("BRKLAB_TEST_GO", "go").split(os.pathsep)[-1])
    writers = {"exact text": write_text, "sampled text": write_sampled_text, "proto": write_proto}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "profile")
        check = [BRKLAB, "profile", "check", str(path)]
        peer = [go, "tool", "pprof", "-comments", "-symbolize=none", str(path)] if go else None
        print("format          MB  CPU s  ms/MB  peak MB  pprof s  pprof MB  time ratio")
        for name, writer in writers.items():
            generate(writer, path, 1)
            start_up = measure(check).seconds
            if peer:
                measure(peer)  # A recent Go builds pprof on first use.
            for size in sizes:
                generate(writer, path, size * MB)
                ours = measure(check)
                row = f"{name:<13}{size:>5}{ours.seconds:>7.2f}"
                row += f"{(ours.seconds - start_up) / size * 1000:>7.1f}{ours.megabytes:>9.0f}"
                if peer:
                    theirs = measure(peer)
                    row += f"{theirs.seconds:>9.2f}{theirs.megabytes:>10.0f}"
                    row += f"{ours.seconds / theirs.seconds:>12.2f}"
                print(row, flush=True)
        generate(write_bomb, path, 10_000 * MB)
        bomb = measure(check, status=2)
        print(f"gzip of 10 GB refused in {bomb.seconds:.2f} s, peak {bomb.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
