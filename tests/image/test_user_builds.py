"""What a user's own build leaves: object files, archives, compile commands and single headers."""

import json
import subprocess

import pytest

import brklab
from brklab import BrklabError
from support.replays import checks, replay
from support.toolchains import CORES, library_version, tool

THREAD_LOCAL = """
#include <stddef.h>
static __thread _Alignas(8) char heap[512];
static __thread size_t used;
static _Thread_local size_t step = STEP;
void *malloc(size_t size) { return size > 16 || used > 400 ? 0 : heap + (used += step) - step; }
"""
TWO = "a = alloc(16); b = alloc(16)"
COMPILERS = {
    "386": ("gcc", "-m32", "-fPIC", "-fstack-protector-all"),
    "armv5": ("arm-none-eabi-gcc", *CORES["arm926-thumb"]),
    "armv7": ("arm-none-eabi-gcc", *CORES["cortex-a9"]),
    "cortex-m": ("arm-none-eabi-gcc", *CORES["cortex-m4f"]),
    "cortex-m0": ("arm-none-eabi-gcc", *CORES["cortex-m0"]),
}
CONFIGURED = """
#include "settings.h"
static _Alignas(8) char heap[64];
void *malloc(unsigned size) { return size > LARGEST - TAKEN ? 0 : heap; }
"""


def compiled(source, target, *flags):
    library_version("glibc")
    compiler, *options = COMPILERS[target]
    output = source.with_suffix(".o")
    subprocess.run(
        [tool(compiler), *options, "-O2", "-g", *flags, "-c", source, "-o", output], check=True
    )
    return output


@pytest.mark.sampled(2)
@pytest.mark.parametrize("target", list(reversed(COMPILERS)))
def test_thread_locals_in_source(write, target):
    path = write("heap.c", THREAD_LOCAL)
    assert checks(replay(path, TWO, target, define=["STEP=16"])) == []
    assert checks(replay(path, TWO, target, define=["STEP=8"])) == ["overlap"]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("target", COMPILERS)
def test_an_object_file_chooses_its_target(write, target):
    path = compiled(write("heap.c", THREAD_LOCAL), target, "-DSTEP=8")
    [run] = brklab.replay(path, write("s.calls", TWO)).runs
    assert (run.target, checks(run), run.findings[0].line) == (target, ["overlap"], 6)


def test_an_archive_gives_only_the_members_that_the_allocator_needs(write, tmp_path):
    heap = compiled(write("heap.c", THREAD_LOCAL), "armv5", "-DSTEP=16")
    other = compiled(write("uart.c", "void send(void); void greet(void) { send(); }"), "armv5")
    subprocess.run([tool("ar"), "rcs", library := tmp_path / "libboard.a", other, heap], check=True)
    assert replay(library, TWO, "armv5").succeeded == 2
    assert replay(write("board.c", "int unused;"), TWO, "armv5", sources=[library]).succeeded == 2
    with pytest.raises(BrklabError, match="is code for armv5, not for 386"):
        replay(library, TWO, "386")


@pytest.mark.parametrize(
    ("content", "why"),
    [(b"!<arch>\n", "holds no ELF object file"), (b"\x7fELF\1\1" + bytes(10) + b"\1\0", "damaged")],
)
def test_a_bad_object_file_is_named(write, content, why):
    with pytest.raises(BrklabError, match=why):
        replay(write("bad.a", content), TWO)


def test_cortex_m0_from_source_allows_no_misaligned_access(write):
    source = "int heap[8], *p = heap; void *malloc(int n) { *(int *)((char *)p + n) = 1; }"
    path = write("heap.c", source.replace("= 1;", "= 1; return 0;"))
    assert (
        "misaligned"
        in replay(path, "alloc(1)", "cortex-m0", skip=["no-progress"]).findings[0].message
    )
    assert not replay(path, "alloc(1)", "cortex-m", skip=["no-progress"]).findings


def test_what_the_allocator_cannot_reach_need_not_link(write):
    source = f"{THREAD_LOCAL}void send(void); void report(void) {{ send(); }}"
    assert replay(write("heap.c", source), TWO, define=["STEP=16"]).succeeded == 2


@pytest.mark.parametrize("style", ["command", "arguments", "response file"])
def test_compile_commands_give_the_flags_and_the_target(write, tmp_path, style):
    source, flags = write("src/heap.c", CONFIGURED), ["-I", "../my config", "-DLARGEST=(40)"]
    write("my config/settings.h", "#define TAKEN 8\n")
    write("build/flags.rsp", "-I '../my config' '-DLARGEST=(40)'")
    words = [
        "arm-none-eabi-gcc",
        "-mcpu=cortex-m0plus",
        "-Os",
        "-fstack-usage",
        "-c",
        "../src/heap.c",
    ]
    entry = {
        "command": {"command": f"{' '.join(words)} -I\"../my config\" -D 'LARGEST=(40)'"},
        "arguments": {"arguments": words + flags},
        "response file": {"arguments": [*words, "@flags.rsp"]},
    }[style] | {"directory": str(tmp_path / "build"), "file": "../src/heap.c"}
    write("build/compile_commands.json", json.dumps([entry]))
    script, options = (
        write("s.calls", "alloc(33); alloc(32)"),
        {"compile_commands": tmp_path / "build"},
    )
    [run] = brklab.replay(source, script, **options).runs
    assert (run.target, [bool(each) for each in run.results]) == ("cortex-m0", [False, True])
    assert not brklab.replay(source, script, define=["LARGEST=24"], **options).runs[0].succeeded


@pytest.mark.parametrize(
    ("text", "why"),
    [("[]", "has no command for .*heap.c"), ("{}", "is not a list of compile commands")],
)
def test_unusable_compile_commands_are_named(write, text, why):
    with pytest.raises(BrklabError, match=why):
        replay(write("heap.c", CONFIGURED), TWO, compile_commands=write("commands.json", text))


@pytest.mark.parametrize(
    "header",
    [
        "#ifdef TINY_IMPLEMENTATION\nlong long heap[8]; void *take(int n) { return heap; }\n#endif",
        "static long long heap[8];\nstatic inline void *take(unsigned n) { return n ? heap : 0; }",
    ],
    ids=["implementation macro", "static functions"],
)
def test_a_header_alone_is_an_allocator(write, header, target):
    write("tiny.h", header)
    adapter = write("a.toml", 'sources = "tiny.h"\nfunctions.alloc = "take(size)"')
    assert checks(replay(adapter, TWO, target)) == ["overlap"]
