"""Runs the -short tests of Go's standard packages under brklab, with the arena checks on.

    python bench/go_packages.py [--go GO] [--cache DIR] [--arch 386|arm] [PACKAGE...]

Each verdict is kept in the cache folder, so an interrupted sweep goes on where it stopped.
"""

import argparse
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import msgspec

BRKLAB = Path(sys.executable).with_name("brklab")
# The first line that says what went wrong: brklab's own, or else Go's.
CAUSES = (r"error\[.*", r".* is not supported", r"panic: .*", r"--- FAIL.*\n.*", r"FAILED.*", ".*")


class Verdict(msgspec.Struct):
    passed: bool
    seconds: float
    cause: str


def go(options: argparse.Namespace, arch: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    target = {"GOOS": "plan9", "GOARCH": arch, "GOARM": "5"}
    command = [options.go, *arguments]
    return subprocess.run(command, env=os.environ | target, capture_output=True, text=True)


def tested_packages(options: argparse.Namespace) -> list[str]:
    template = "{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}"
    return go(options, "386", "list", "-f", template, "std").stdout.split()


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_tests(options: argparse.Namespace, arch: str, package: str, stem: Path) -> Verdict:
    root = Path(go(options, arch, "env", "GOROOT").stdout.strip())
    binary = stem.with_suffix(".test")
    built = go(options, arch, "test", "-c", "-vet=off", "-o", str(binary), package)
    if built.returncode or not binary.exists():
        return Verdict(False, 0, f"does not build: {built.stderr.strip()[-200:]}")
    start = children_seconds()
    done = subprocess.run(
        [BRKLAB, "run", "--dir", root, "--budget", options.budget, binary, "-test.short"],
        cwd=root / "src" / package,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    seconds = children_seconds() - start
    binary.unlink()
    stem.with_suffix(".log").write_bytes(done.stdout)
    output = done.stdout.decode(errors="replace")
    if done.returncode == 0 and "free-list" in output.rpartition("PASSED")[2]:
        return Verdict(True, seconds, "")
    cause = next(match[0] for pattern in CAUSES if (match := re.search(pattern, output)))
    return Verdict(False, seconds, " ".join(cause.split())[:200])


def verdict(options: argparse.Namespace, arch: str, package: str) -> Verdict:
    stem = options.cache.resolve() / arch / re.sub(r"\W", "-", package)
    saved = stem.with_suffix(".json")
    if not saved.exists():
        stem.parent.mkdir(parents=True, exist_ok=True)
        saved.write_bytes(msgspec.json.encode(run_tests(options, arch, package, stem)))
    return msgspec.json.decode(saved.read_bytes(), type=Verdict)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--go", default="go")
    parser.add_argument("--cache", type=Path, default=Path("build/go-packages"))
    parser.add_argument("--arch", action="append", choices=["386", "arm"])
    parser.add_argument("--budget", default="100G")
    parser.add_argument("packages", nargs="*")
    options = parser.parse_args()
    packages = options.packages or tested_packages(options)
    passed = dict.fromkeys(options.arch or ["386", "arm"], 0)
    for package in packages:
        for arch in passed:
            result = verdict(options, arch, package)
            passed[arch] += result.passed
            word = "ok" if result.passed else "FAIL"
            print(
                f"{word:4} {arch:3} {package:40} {result.seconds:6.1f} s  {result.cause}",
                flush=True,
            )
    for arch, count in passed.items():
        print(f"{arch}: {count} of {len(packages)} packages pass")


if __name__ == "__main__":
    main()
