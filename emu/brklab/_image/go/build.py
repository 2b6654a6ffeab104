"""Building an empty Go program on a runtime in which the user's files replace Go's own.

An overlay does that for one build, and leaves the Go installation alone. The compiler gets a copy
of each file that starts with a line directive, so errors and the program name the user's file.
"""

import json
import os
import re
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from brklab._errors import BrklabError
from brklab._files import read_text
from brklab._image.cache import cached
from brklab._image.compiler import CompilerError, cache_folder, digest, run_compiler
from brklab._image.plan9_abi import plan9_abi
from brklab._image.target import Target
from brklab._words import MIB

_SIZE_LIMIT, _FILES_LIMIT = 4 * MIB, 50
_SHOWN_LINES = 12
_PROGRAM = "package main\n\nfunc main() {}\n"
# The user's own flags and module must not reach a build of the runtime alone.
_ENVIRONMENT = {"GOOS": "plan9", "CGO_ENABLED": "0", "GOFLAGS": "-buildvcs=false", "GOWORK": "off"}
_PACKAGE = re.compile(r"^package\s+(\w+)", re.MULTILINE)
_DECLARATION = re.compile(r"^(?:func|var|const|type) +(\w+)", re.MULTILINE)
_ERROR_PLACE = re.compile(r"(?<![^\n\t])(\S.*?\.go):\d+", re.IGNORECASE)


class _File(NamedTuple):
    path: Path
    text: str

    def source(self) -> bytes:
        """What the compiler is given."""
        place = os.fsencode(self.path.resolve())
        return b"//line %s:1:1\n%s" % (place, self.text.encode(errors="replace"))


class _Go:
    """The `go` on PATH. `runtime` is the folder of its runtime's source."""

    def __init__(self, wanted_for: Path) -> None:
        if not (command := shutil.which("go")):
            raise BrklabError(
                f"building {wanted_for} needs Go, and there is no `go` on PATH; "
                "install it, or give a Plan 9 program that was built with the file"
            )
        self._command = Path(command).absolute()
        try:
            settings = self.run(None, cache_folder(), "env", "GOROOT", "GOVERSION", "GOEXPERIMENT")
        except CompilerError as error:
            raise BrklabError(f"`{command} env` failed: {error}") from None
        root, self.version, self._experiments, *_ = [*settings.split("\n"), "", ""]
        self.runtime = Path(root, "src", "runtime")
        if not self.runtime.is_dir():
            raise BrklabError(f"{command} has no source of its runtime, at {self.runtime}")

    def run(self, target: Target | None, folder: Path, *arguments: str | Path) -> str:
        settings = _ENVIRONMENT | (
            plan9_abi(target.name).go.environment if target else {"GOOS": ""}
        )
        return run_compiler([self._command, *arguments], settings, folder)

    def identity(self) -> list[str]:
        """A maintainer's own tree keeps its version while its runtime is edited."""
        with os.scandir(self.runtime) as entries:
            files = sorted((each.name, each.stat().st_mtime_ns) for each in entries)
        return [str(self.runtime), self.version, self._experiments, repr(files)]


def build_runtime(paths: Sequence[Path], targets: Sequence[Target]) -> list[bytes]:
    """An a.out file for each target. Some path must stand for one of the runtime's files."""
    for target in targets:
        if not plan9_abi(target.name).go.environment:
            raise BrklabError(f"Go has no Plan 9 port for {target.name}; choose 386 or armv5")
    if len(paths) > _FILES_LIMIT:
        raise BrklabError(
            f"{len(paths)} Go files are more than the limit of {_FILES_LIMIT}; give only those "
            "that the patch changes"
        )
    files = list({path.resolve(): _read(path) for path in paths}.values())
    go = _Go(paths[0])
    key = go.identity() + [digest(file.source()) for file in files]

    def program(target: Target) -> bytes:
        return cached([target.name, *key], [], partial(_make, go, files, target))

    with ThreadPoolExecutor() as pool:
        return list(pool.map(program, targets))


def _read(path: Path) -> _File:
    text = read_text(path, _SIZE_LIMIT)
    if (package := _PACKAGE.search(text)) and package[1] != "runtime":
        raise BrklabError(
            f"{path} is in package {package[1]}, so it is not a file of Go's runtime; "
            "build a program with GOOS=plan9, and give brklab that"
        )
    if "\0" in text or "\n" in str(path.resolve()):
        raise BrklabError(f"Go cannot build {path}: it is not text, or its name has a line break")
    return _File(path, text)


def _replaced(go: _Go, files: Sequence[_File], target: Target, scratch: Path) -> list[str]:
    """The name in the runtime that each file takes: that of the file with most of its names."""
    names = go.run(target, scratch, "list", "-f", '{{join .GoFiles "\\n"}}', "runtime").split()
    declared = {
        name: set(_DECLARATION.findall(read_text(go.runtime / name, _SIZE_LIMIT))) - {"init", "_"}
        for name in names
    }
    taken: dict[str, Path] = {}
    for index, (path, text) in enumerate(files):
        own = set(_DECLARATION.findall(text))
        shared, _, name = max((len(own & declared[n]), n == path.name, n) for n in declared)
        if not shared and path.name in declared:
            name = path.name
        elif not shared:
            name = f"added{index}.go"
        if name in taken:
            raise BrklabError(f"{taken[name]} and {path} would both replace runtime/{name}")
        taken[name] = path
    if taken.keys().isdisjoint(declared):
        raise BrklabError(
            f"{files[0].path} declares nothing that the Plan 9 runtime of {go.version} has, "
            "so it replaces none of its files; give a changed copy of one, such as mem_sbrk.go"
        )
    return list(taken)


def _make(go: _Go, files: Sequence[_File], target: Target, scratch: Path) -> tuple[Path, list[str]]:
    try:
        names = _replaced(go, files, target, scratch)
    except CompilerError as error:
        raise BrklabError(f"{go.version} cannot list its runtime for Plan 9: {error}") from None
    overlay = {}
    for index, (name, file) in enumerate(zip(names, files, strict=True)):
        copy = scratch / f"{index}.txt"
        copy.write_bytes(file.source())
        overlay[str(go.runtime / name)] = str(copy)
    (scratch / "overlay.json").write_text(json.dumps({"Replace": overlay}))
    (scratch / "main.go").write_text(_PROGRAM)
    try:
        go.run(target, scratch, "build", "-overlay", "overlay.json", "-o", "program", "main.go")
    except CompilerError as error:
        raise _explained(go, files, names, str(error), scratch) from None
    return scratch / "program", []


def _explained(
    go: _Go, files: Sequence[_File], names: Sequence[str], output: str, scratch: Path
) -> BrklabError:
    places = {Path(os.path.normpath(scratch / each)) for each in _ERROR_PLACE.findall(output)}
    output = _ERROR_PLACE.sub(lambda place: os.path.normpath(scratch / place[0]), output)
    lines = [line for line in output.splitlines() if not line.startswith("#")][:_SHOWN_LINES]
    paths = [file.path.resolve() for file in files]
    first = next((index for index, path in enumerate(paths) if path in places), 0)
    heading = f"{files[first].path} does not compile with {go.version}, as runtime/{names[first]}:"
    # A slip breaks the file itself. A file from another release does not fit the others.
    if any(place.parent == go.runtime for place in places - set(paths)):
        lines.append(
            f"It does not fit the rest of this runtime, so it may be from another version of Go "
            f"than {go.version}. Put its own version's `go` first on PATH; or, if the change "
            "spans several files, give a folder that holds them all."
        )
    return BrklabError("\n".join([heading, *lines]))
