import pytest

import brklab
from brklab import BrklabError
from brklab._image import build
from support.paths import BUNDLED
from support.replays import checks, replay

BUMP = """\
#include <assert.h>
#include <unistd.h>
#include "limit.h"
void *malloc(size_t n)
{
    assert(n != 13);
    return n > LIMIT ? 0 : sbrk((n + 7) & -8);
}
"""
LIBC_USER = r"""
#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>
static int by_value(const void *a, const void *b) { return *(int *)a - *(int *)b; }
int main(void)
{
    int *numbers = calloc(50, sizeof *numbers);
    for (int i = 0; i < 50; i++)
        numbers[i] = rand() % 1000;
    qsort(numbers, 50, sizeof *numbers, by_value);
    for (int i = 1; i < 50; i++)
        assert(numbers[i - 1] <= numbers[i]);
    char *rest, *text = strdup(" -0x1f/a/b");
    assert(strtol(text, &rest, 0) == -31 && !strcmp(rest, "/a/b") && atoi("42x") == 42);
    assert(strrchr(text, '/') == strstr(text, "/b") && toupper('q') == 'Q');
    void *page;
    assert(!posix_memalign(&page, 4096, 10) && (uintptr_t)page % 4096 == 0);
    assert(!malloc(-1) && errno == ENOMEM);
    free(numbers), free(text), free(page);
    char *top = sbrk(0);
    assert(malloc_trim(0) && (char *)sbrk(0) < top);
    assert(!brk(top + 3) && sbrk(0) == top + 3);
    static atomic_uint count = 1;
    static volatile char lock;
    unsigned hoped = 5;
    assert(count++ == 1 && !atomic_compare_exchange_strong(&count, &hoped, 9) && hoped == 2);
    assert(atomic_compare_exchange_strong(&count, &hoped, 9) && count == 9);
    assert(!__sync_lock_test_and_set(&lock, 1) && lock);
    __sync_synchronize();
    printf("%.1f %llu\n", 0.5, 1ull << 40);
}
"""


@pytest.mark.sampled
def test_the_c_library_and_the_fallback_malloc_work(write, cli, target):
    done = cli("run", "--target", target, write("user.c", LIBC_USER))
    assert (done.returncode, done.stdout) == (0, "? 1099511627776\n"), done.stderr
    assert "calloc(50, 4)" in done.stderr


def test_a_double_free_is_reported_with_both_lines(write, cli):
    text = "#include <stdlib.h>\nint main(void) {\n void *p = malloc(9);\n free(p);\n free(p);\n}\n"
    done = cli("run", "-q", write("twice.c", text).name)
    assert done.returncode == 1
    assert "error[bad-free]" in done.stderr
    assert "--> twice.c:5" in done.stderr
    assert "first freed in step 2, at main (twice.c:4)" in done.stderr


def test_the_fallback_is_never_tested_in_the_users_name(write):
    path = write("user.c", "#include <stdlib.h>\nvoid *take(int n) { return malloc(n); }\n")
    with pytest.raises(BrklabError, match="calls malloc but does not define it"):
        replay(path, "a = alloc(1)")


def test_the_fallback_never_completes_the_users_allocator(write):
    text = "#include <stdlib.h>\nvoid *malloc(size_t n) { return 0; }\nint main() { free(0); }\n"
    with pytest.raises(BrklabError, match=r"(?s)uses free, .*half\.c:3.*never mixes"):
        brklab.run(write("half.c", text), targets=["386"])


def test_a_missing_symbol_is_named_with_what_to_do(write):
    path = write(
        "heap.c", "int irq_off(void);\nvoid *malloc(unsigned n) { irq_off(); return 0; }\n"
    )
    with pytest.raises(BrklabError, match=r"(?s)uses irq_off, .*heap\.c:2.*--source.*`stubs`"):
        replay(path, "a = alloc(1)")


def test_an_sbrk_written_for_newlib_builds(write, target):
    text = (
        "#include <errno.h>\nstatic char *top = NULL;\n"
        "#include <reent.h>\n#include <sys/unistd.h>\n"
        "extern char _end[], _estack[];\n"
        "void *_sbrk_r(struct _reent *r, ptrdiff_t n)\n"
        "{\n"
        "    top = top ? top : _end;\n"
        "    return n > _estack - top ? r->_errno = ENOMEM, (void *)-1 : (top += n) - n;\n"
        "}\n"
    )
    run = replay(write("sysmem.c", text), "sbrk(8); sbrk(1000M)", target)
    assert (checks(run), run.results[1]) == ([], 0xFFFFFFFF)


def test_a_program_brings_its_own_pool(write):
    text = (
        "#include <stdlib.h>\n"
        "void *tlsf_create_with_pool(void *, size_t), *tlsf_malloc(void *, size_t);\n"
        "static _Alignas(8) char ram[999];\n"
        "int main(void) { return !tlsf_malloc(tlsf_create_with_pool(ram, 999), 8) ||\n"
        "                        !tlsf_malloc(tlsf_create_with_pool(malloc(999), 999), 8); }\n"
    )
    shape = BUNDLED / "shapes/shape-tlsf.c"
    result = brklab.run(write("main.c", text), sources=[shape], targets=["386"])
    assert (result.passed, result.runs[0].calls) == (True, 2)


def test_a_symbol_defined_twice_is_named(write):
    first, second = (write(name, "int twin(void) { return 0; }\n") for name in ("a.c", "b.c"))
    with pytest.raises(BrklabError, match=r"twin is defined twice, in .*a\.c:1 and .*b\.c:1"):
        replay(first, "a = alloc(1)", sources=[second])


def test_the_users_own_support_functions_win(write):
    own = write("own.c", "unsigned strlen(const char *text) { return 77; }\n")
    main = '#include <string.h>\nint main(void) { return strlen("") != 77 || strcmp("a", "a"); }'
    assert brklab.run(write("main.c", main), sources=[own], targets=["386"]).passed


@pytest.mark.sampled
@pytest.mark.parametrize("folder", ["my #1 $heap's", 'back\\slash: "a\\ b"', "tab\there"])
def test_odd_names_and_windows_text_build_and_the_cache_follows_headers(write, folder):
    source = write(f"{folder}/bump heap.c", BUMP.replace("\n", "\r\n").encode("utf-8-sig"))
    include = write(f"{folder}/in c/limit.h", "#define LIMIT 100\n").parent

    def served():
        return bool(replay(source, "a = alloc(64)", include=[include]).results[0])

    assert served()
    assert checks(replay(source, "a = alloc(13)", include=[include])) == ["abort"]
    write(f"{folder}/in c/limit.h", "#define LIMIT  10\n")
    assert not served()
    write(f"{folder}/limit.h", "#define LIMIT 100\n")
    assert served()


@pytest.mark.sampled
@pytest.mark.parametrize("saved", ["heap.c", "limit.h"])
@pytest.mark.parametrize("built_before", [False, True])
def test_a_file_saved_during_its_build_is_built_again(write, monkeypatch, saved, built_before):
    texts = {"heap.c": BUMP, "limit.h": "#define LIMIT 100\n"}
    source, _ = (write(name, text) for name, text in texts.items())

    def served():
        return bool(replay(source, "a = alloc(64)").results[0])

    if built_before:
        assert served()
        write("heap.c", f"{BUMP}\n")

    def save_and_link(*arguments, **options):
        monkeypatch.undo()
        write(saved, texts[saved].replace("100", "10").replace("> LIMIT", "> 10"))
        return build.link(*arguments, **options)

    monkeypatch.setattr(build, "link", save_and_link)
    served()
    assert not served()


def test_the_cache_follows_an_embedded_file(write):
    source = write("heap.c", BUMP)
    write(
        "limit.h", 'static const char limit[] = {\n#embed "limit.bin"\n};\n#define LIMIT limit[0]\n'
    )
    for limit, blocks in (100, 1), (10, 0):
        write("limit.bin", bytes([limit]))
        assert replay(source, "a = alloc(64)").succeeded == blocks
