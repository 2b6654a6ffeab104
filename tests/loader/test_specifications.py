"""Binaries that lean on a corner of their CPU's, their linker's or their kernel's rules."""

import struct
import subprocess

import pytest

import brklab
from brklab._image.dwarf import _path
from support.replays import checks, replay
from support.toolchains import arm_elf, glibc_elf, tool

TRAILER = """
static _Alignas(8) char heap[4096];
void *malloc(unsigned n) { *(volatile %s *)(heap + n) = 7; return heap; }
int main(void) { return !malloc(1); }
"""
SWAP_64 = """
void _start(void)
{
    long long old = 1LL << 40, new = 5, word = old;
    int (*swap)(long long *, long long *, long long *) = (void *)0xffff0f60;
    int first = swap(&old, &new, &word), second = swap(&old, &old, &word);
    register int status __asm__("r0") = first || !second || word != 5 || *(int *)0xffff0ffc < 5;
    __asm__ volatile("mov r7, #1; svc 0" : : "r"(status) : "r7");
}
"""
GLIBC = """
#include <pthread.h>
#include <sys/mman.h>
static int runs;
static void count(void) { runs++; }
int main(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count), pthread_once(&once, count);
    volatile char *page = mmap(0, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *page = 1;
    mprotect((void *)page, 4096, PROT_NONE);
    int failed = madvise((void *)page, 4096, MADV_DONTNEED);
    mprotect((void *)page, 4096, PROT_READ);
    return failed || *page || runs != 1;
}
"""


def bare(write, source, *flags):
    path = write("bare.c", source)
    command = [tool("arm-none-eabi-gcc"), "-g", "-O2", "-w", "-fno-builtin", "-nostdlib", *flags]
    subprocess.run(
        [*command, path, "-o", path.with_suffix(".elf")], check=True, capture_output=True
    )
    return path.with_suffix(".elf")


@pytest.mark.parametrize(
    ("cpu", "target", "kind", "found"),
    [
        ("cortex-m4", "cortex-m", "long long", ["alignment"]),
        ("cortex-m4", "cortex-m", "int", []),
        ("cortex-a9", "armv7", "long long", ["alignment"]),
        ("cortex-m23", "cortex-m", "int", ["alignment"]),
        ("cortex-m33", "cortex-m", "int", []),
    ],
)
def test_each_core_allows_its_own_misaligned_accesses(write, cpu, target, kind, found):
    elf = bare(write, TRAILER % kind, "-mthumb", f"-mcpu={cpu}", "-Wl,-e,main")
    assert checks(replay(elf, "alloc(1)", target)) == found
    assert checks(replay(elf, "alloc(8)", target)) == []


def test_a_keil_file_is_loaded_by_its_sections(write):
    content = bytearray(arm_elf("newlib-nano", "cortex-m3", board=True).read_bytes())
    [headers] = struct.unpack_from("<I", content, 28)
    assert struct.unpack_from("<I", content, headers) == (1,)  # the first segment is loaded
    struct.pack_into("<I", content, headers + 24, 7)  # with every right
    struct.pack_into("<H", content, 44, 1)  # and is the only one
    run = replay(
        write("keil.elf", bytes(content)), "a = alloc(8); b = alloc(9); free(a)", "cortex-m"
    )
    assert (run.succeeded, checks(run)) == (2, [])


def test_a_windows_path_is_joined_once():
    assert _path(b"C:\\work", b"C:\\work\\src", b"heap.c") == "C:/work/src/heap.c"
    assert _path(b"C:\\work\\out", b"..\\src", b"heap.c") == "C:/work/src/heap.c"
    assert _path(b"/work", b"a\\b", b"heap.c") == "/work/a\\b/heap.c"


def test_glibc_finds_futex_and_madvise_as_linux_has_them(write):
    assert brklab.run(glibc_elf([write("main.c", GLIBC)])).passed


def test_arm_linux_has_a_64_bit_compare_and_swap(write):
    assert brklab.run(bare(write, SWAP_64, "-mcpu=arm926ej-s")).passed


@pytest.mark.parametrize("mode", ["-marm", "-mthumb"])
def test_semihosting_by_hlt(write, cli, mode):
    source = write("hello.c", '#include <stdio.h>\nint main(void) { puts("hello"); }')
    command = [tool("arm-none-eabi-gcc"), "--specs=rdimon-v2m.specs", "-march=armv7-a", mode]
    subprocess.run([*command, source, "-o", source.with_suffix(".elf")], check=True)
    done = cli("run", "-q", "hello.elf")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "hello")


def test_a_loop_of_hlt_is_bounded(write):
    source = 'int main(void) { for (;;) __asm__ volatile("mov r0, #0x10; .inst 0xe10f0070"); }'
    elf = bare(write, source, "-march=armv7-a", "-Wl,-e,main")
    assert checks(brklab.run(elf, budget=3000).runs[0]) == ["hang"]


def test_glibc_on_the_386_promises_16_bytes(write):
    source = "static _Alignas(16) char heap[65536]; static unsigned used = 8;"
    source += "void *malloc(unsigned n) { return heap + (used += n + 15 & ~15) - (n + 15 & ~15); }"
    source += "void free(void *p) {} void *calloc(unsigned a, unsigned b) { return malloc(a * b); }"
    source += "void *realloc(void *p, unsigned n) { return 0; } int main(void) { return 0; }"
    run = replay(glibc_elf([write("heap.c", source)], keep=()), "alloc(16)")
    assert "is not 16-byte aligned" in run.findings[0].message
