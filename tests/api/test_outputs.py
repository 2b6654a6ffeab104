"""No output replaces a file that the same command reads."""

import json
import os
from pathlib import Path

import pytest

import brklab

HEAP = """\
#include <unistd.h>
#include "limit.h"
void *malloc(size_t n) { return n > LIMIT ? 0 : sbrk(n); }
void free(void *block) {}
int main(void) { return !malloc(FIRST); }
"""
FILES = {
    "heap.c": HEAP,
    "limit.h": "#define LIMIT 4096\n",
    "first.h": "#define FIRST 8\n",
    "more.c": "int more;\n",
    "a.toml": 'sources = "heap.c"\n',
    "known.json": '{"version": 1, "known": []}',
    "s.calls": "alloc(1); alloc(8)",
}
OPTIONS = {
    "targets": ["386"],
    "sources": ["more.c"],
    "preinclude": ["first.h"],
    "baseline": "known.json",
}
FLAGS = "--target 386 --source more.c --preinclude first.h"
WRITERS = {
    "run": lambda output: brklab.run("a.toml", trace=output, **OPTIONS),
    "heap profile": lambda output: brklab.run("a.toml", heap_profile=output, **OPTIONS),
    "cpu profile": lambda output: brklab.run("a.toml", cpu_profile=output, **OPTIONS),
    "replay": lambda output: brklab.replay("a.toml", "s.calls", trace=output, **OPTIONS),
    "fuzz": lambda output: brklab.fuzz("a.toml", trace=output, out="found", **OPTIONS),
    "explore": lambda output: brklab.explore("a.toml", 3, trace=output, out="found", **OPTIONS),
    "verify": lambda output: brklab.verify("a.toml", "a.toml", trace=output, **OPTIONS),
    "programs": lambda output: brklab.verify(
        "a.toml", "a.toml", arguments=[], trace=output, **OPTIONS
    ),
    "build": lambda output: brklab.build("a.toml", output, **OPTIONS),
}


@pytest.fixture
def project(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        write(name, text)


def contents():
    return {path.name: path.read_text() for path in Path().iterdir()}


@pytest.mark.parametrize("writer", WRITERS)
def test_no_function_replaces_any_of_its_inputs(project, writer):
    """The first header is met in a fresh build, and the others in the cached one."""
    for name in "limit.h", "first.h", "heap.c", "more.c", "a.toml", "known.json":
        with pytest.raises(brklab.BrklabError, match=f"{name} is an input"):
            WRITERS[writer](name)
        assert contents() == FILES


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    "words",
    [
        "replay heap.c s.calls --json limit.h",
        "replay heap.c s.calls --junit first.h",
        "replay heap.c s.calls --html s.calls",
        "replay heap.c s.calls --write-baseline heap.c",
        "replay heap.c s.calls --baseline known.json --json known.json",
        "verify heap.c heap.c --case s.calls --json s.calls",
        "build a.toml -o heap.c",
    ],
)
def test_no_command_replaces_an_input(project, refusal, words):
    assert "is an input" in refusal(*words.split(), *FLAGS.split())
    assert contents() == FILES


@pytest.mark.sampled
@pytest.mark.parametrize(
    "words", ["replay heap-base - --trace s.calls", "run --json s.calls arena-rounded"]
)
def test_standard_input_is_an_input(project, cli, words):
    with Path("s.calls").open() as calls:
        done = cli(*words.split(), stdin=calls)
    assert (done.returncode, contents()) == (2, FILES)
    assert "s.calls is an input" in done.stderr


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_to_an_input_is_that_input(project, link):
    link("limit.h", "other")
    with pytest.raises(brklab.BrklabError, match="other is an input"):
        WRITERS["replay"]("other")


def test_the_source_of_a_binary_is_an_input_once_a_finding_quotes_it(project, refusal):
    WRITERS["build"]("a.elf")
    assert "heap.c is an input" in refusal("replay", "a.elf", "s.calls", "--json", "heap.c")
    assert Path("heap.c").read_text() == HEAP


def test_a_file_that_the_guest_opens_is_an_input(project, system):
    with pytest.raises(brklab.BrklabError, match=r"s\.calls is an input"):
        brklab.run(system, ["files", "read:s.calls"], directory=".", trace="s.calls")
    assert contents() == FILES


def test_one_call_leaves_no_guard_on_the_next(project):
    WRITERS["replay"]("t.jsonl")
    brklab.replay("heap-base", "t.jsonl", targets=["386"])
    WRITERS["replay"]("t.jsonl")
    assert json.loads(Path("t.jsonl").read_text().splitlines()[0])["guest"] == "a.toml"


@pytest.mark.slow
def test_a_saved_case_that_was_edited_is_kept(project):
    def saved():
        result = brklab.explore("a.toml", 2, [1, 8], jobs=1, out="found", **OPTIONS)
        return Path(result.findings[0].case)

    first = saved()
    assert saved() == first
    first.write_text("# mine\nalloc(1)\n")
    assert saved() != first
    assert first.read_text() == "# mine\nalloc(1)\n"


def test_a_reproducer_never_replaces_a_source(project):
    brklab.replay("a.toml", "s.calls", reproducer=".", **OPTIONS)
    [program] = Path().glob("alignment-*.c")
    program.write_text("int mine;\n")
    options = OPTIONS | {"sources": [program]}
    [finding] = brklab.replay("a.toml", "s.calls", reproducer=".", **options).findings
    assert f"no C reproducer: {program} is an input" in finding._evidence.notes[-1]
    assert program.read_text() == "int mine;\n"
