"""How long Go programs take under brklab, and what tracing and checking the arena adds.

    python bench/go_speed.py [GO]

The peer is the same command, kept from finding the arena, so that it traces only the break.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKED = "from brklab._cli import main; main()"
UNCHECKED = f"import brklab._allocator.go as go; go.find_go_arena = lambda image: None; {CHECKED}"
REPEATS = 3
PROGRAMS = {
    "hello": ('"fmt"', 'fmt.Println("hello")'),
    "200 MiB of garbage": (
        '"strings"',
        "var kept [64]string\n"
        'for i := 0; i < 3200; i++ { kept[i%64] = strings.Repeat("x", 64<<10) }',
    ),
    "50 runtime/trace starts": (
        '"io"; "runtime/trace"',
        "for i := 0; i < 50; i++ { trace.Start(io.Discard); trace.Stop() }",
    ),
}


def cpu_seconds(*command: str | Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def seconds(go: str, arch: str, source: Path, command: str) -> float:
    binary = source.with_suffix("")
    target = {"GOOS": "plan9", "GOARCH": arch, "GOARM": "5"}
    subprocess.run([go, "build", "-o", binary, source], env=os.environ | target, check=True)
    return min(cpu_seconds(sys.executable, "-c", command, "run", binary) for _ in range(REPEATS))


def main() -> None:
    go = sys.argv[1] if len(sys.argv) > 1 else "go"
    print(f"{'CPU seconds':24} {'':4} {'checked':>8} {'unchecked':>9} {'ratio':>6}")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "main.go")
        for name, (imports, body) in PROGRAMS.items():
            source.write_text(f"package main\nimport ({imports})\nfunc main() {{\n{body}\n}}\n")
            for arch in "386", "arm":
                checked, plain = (seconds(go, arch, source, each) for each in (CHECKED, UNCHECKED))
                print(f"{name:24} {arch:4} {checked:8.2f} {plain:9.2f} {checked / plain:6.2f}")


if __name__ == "__main__":
    main()
