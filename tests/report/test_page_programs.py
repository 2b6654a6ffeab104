"""What the page tells of a whole program: misused blocks, leaks and totals."""

import pytest
from msgspec.structs import replace

from brklab._trace.events import Call, Exit, Flagged
from support import pages
from support.pages import click, expect, go_to, pixels, press, rows
from support.stories import START, call, header, site

browser, show = pages.browser, pages.show
pytestmark = pytest.mark.slow

PROGRAM = header(driven=False)
REUSED = [
    PROGRAM,
    call(1, "alloc", START, 64),
    call(2, "free", 0, 0, START),
    call(3, "alloc", START, 16),
    call(4, "free", 0, 0, START),
    call(5, "free", 0, 0, START),
]
SECOND_FREE = Flagged(5, "bad-free", "freed twice", (site("main", 5),), START)


def made(step, start, size, function, line):
    stack = site(function, line), site("main", step), site("_start")
    return Call(step, "alloc", site("malloc"), start, size, stack=stack)


def test_a_double_free_selects_the_likeliest_block_and_shows_its_places(show):
    related = ("first freed in step 2", (site("drop", 2),)), ("allocated in step 1", (site("get"),))
    page = show([*REUSED, replace(SECOND_FREE, related=related, blocks=(1, 3, 99))])
    expect(page.locator(".evidence")).to_contain_text(
        "first freed in step 2drop demo.c:2allocated in step 1get demo.c:1"
        "Blocks that it may concern (2)a: 64 bytes"
    )
    expect(page.locator(".block h3")).to_have_text("Block a")
    expect(page.locator(".holders")).to_contain_text("Later holders of 0x281000 (1)b: 16 bytes")
    click(page, "step 2", within=".evidence")
    expect(page.locator(".call")).to_contain_text("free(a)")


def test_an_old_trace_gets_the_places_and_the_holders_from_its_calls(show):
    page = show([*REUSED, SECOND_FREE])
    evidence = page.locator(".evidence")
    for words in "any of 2 blocks", "b was freed in step 4", "b was allocated in step 3":
        expect(evidence).to_contain_text(words)
    expect(page.locator(".holders")).to_have_text(
        "Earlier holders of 0x281000 (1)a: 64 bytesmade at step 1, in main:1"
        "freed at step 2, in main:2"
    )
    click(page, "a", within=".holders")
    expect(page.locator(".block h3")).to_have_text("Block a")


def test_an_old_trace_does_not_accuse_the_block_that_now_surrounds_the_pointer(show):
    around = call(3, "alloc", START - 32, 256), call(4, "alloc", START + 512, 8)
    page = show([*REUSED[:3], *around, REUSED[5], SECOND_FREE])
    expect(page.locator(".block h3")).to_have_text("Block a")
    expect(page.locator(".holders")).to_contain_text("b: 256 bytes from 0x280fe0")


def test_each_access_and_leak_has_its_own_column_and_its_blocks(show):
    freed = (("freed in step 3", (site("main", 3),)),)
    page = show(
        [
            PROGRAM,
            call(1, "alloc", START, 16),
            call(2, "alloc", START + 16, 16),
            Flagged(0, "overrun", "a write", (site("fill", 20),), START + 16, (), (1,)),
            call(3, "free", 0, 0, START),
            call(4, "alloc", START + 64, 16),
            Flagged(0, "use-after-free", "a read", (site("peek", 30),), START + 12, freed, (1,)),
            Flagged(0, "leak", "2 blocks", (site("main", 2),), None, (), (2, 4)),
            Exit(""),
        ]
    )
    evidence, block = page.locator(".evidence"), page.locator(".block h3")
    expect(evidence).to_contain_text("fill demo.c:200x281010 is the first byte after a (16 bytes)")
    expect(block).to_have_text("Block a")
    expect(page.locator(".call h3")).to_have_text("At event 3, after step 2")
    click(page, "Next finding")
    expect(evidence).to_contain_text("0x28100c is 12 bytes into a (16 bytes)freed in step 3")
    click(page, "Next finding")
    expect(evidence).to_contain_text("Leaked blocks (2)")
    expect(block).to_have_text("Block b")
    assert pixels(page, "live") == 0, "both leaked blocks are hatched from end to end"
    click(page, "c", within=".evidence")
    expect(block).to_have_text("Block c")


def test_the_peak_the_totals_and_the_blocks_never_freed(show):
    page = show(
        [
            PROGRAM,
            made(1, START, 100, "parse", 10),
            made(2, START + 128, 1000, "load", 20),
            made(3, START + 2048, 30, "parse", 11),
            call(4, "free", 0, 0, START + 128),
            made(5, START + 128, 200, "parse", 10),
        ]
    )
    expect(page.locator(".usage")).to_have_text(
        "Peak: 3 blocks, 1.1 KiB, at step 3Never freed: 3 blocks, 330 B"
    )
    table = page.locator("#totals table")
    click(page, "Totals")
    assert rows(table)[1:] == [
        ["load demo.c", "1", "1,000", "1,000", "0"],
        ["parse demo.c", "3", "330", "130", "330 in 3 blocks"],
    ]
    click(page, "By stack")
    assert rows(table)[1][0] == "load demo.c:20 main demo.c:2"
    click(page, "By line")
    click(page, "Bytes never freed")
    assert [row[0] for row in rows(table)[1:3]] == ["parse demo.c:10", "parse demo.c:11"]
    click(page, "300 in 2 blocks")
    assert rows(table)[1:] == [
        ["parse demo.c:10", "d", "200", "0x281080", "step 5"],
        ["parse demo.c:10", "a", "100", "0x281000", "step 1"],
    ]
    click(page, "a", within="#totals")
    expect(table).to_be_hidden()
    expect(page.locator(".block h3")).to_have_text("Block a")
    click(page, "step 3", within=".usage")
    expect(page.locator(".call")).to_contain_text("Then live: 3 blocks, 1.1 KiB")


def test_long_lists_come_in_pages(show):
    kept = [made(n, START + 32 * n, 8, f"f{n}", n) for n in range(1, 301)]
    reuses = [
        event
        for n in range(301, 501, 2)
        for event in (call(n, "alloc", START, 8), call(n + 1, "free", 0, 0, START))
    ]
    page = show([PROGRAM, *kept, *reuses])
    go_to(page, hex(START))
    expect(page.locator(".holders li")).to_have_count(8)
    press(page, "b")
    expect(page.locator("#totals tr")).to_have_count(51)
    click(page, "Never freed")
    click(page, "Show more (250 left)")
    expect(page.locator("#totals tr")).to_have_count(101)


def test_runs_on_one_target_are_told_apart_by_the_call_that_failed(show):
    first = [PROGRAM, call(1, "alloc", 0, 8)]
    second = [PROGRAM, call(1, "alloc", START, 8), call(2, "alloc", 0, 8)]
    expect(show([*first, *second]).locator("option")).to_have_text(
        [f"{n}. 386, shared, NULL at step {n}: no findings" for n in (1, 2)]
    )


def test_a_real_double_free_shows_both_places(show, cli, write):
    write(
        "twice.c",
        """#include <stdlib.h>
        int main(void) {
            char *volatile a = malloc(16);
            free(a);
            free(a);
        }""",
    )
    assert cli("run", "--target", "386", "--html", "page.html", "twice.c").returncode == 1
    page = show()
    for line in 3, 4, 5:
        expect(page.locator(".evidence")).to_contain_text(f"twice.c:{line}")
    expect(page.locator(".block h3")).to_have_text("Block a")


def test_each_finding_of_a_real_memcheck_selects_its_block(show, cli, write):
    write(
        "misuse.c",
        """#include <stdlib.h>
        int main(void) {
            volatile char *volatile a = malloc(16);
            volatile char *volatile b = malloc(24);
            a[16] = 1;
            free((void *)b);
            b[12] = 1;
            a = 0;
        }""",
    )
    done = cli("run", "--memcheck", "--target", "386", "--html", "page.html", "misuse.c")
    assert done.returncode == 1
    page = show()
    for check, block, words in [
        ("overrun", "a", "is the first byte after a (16 bytes)"),
        ("use-after-free", "b", "misuse.c:6"),
        ("leak", "a", "misuse.c:3"),
    ]:
        page.locator(".finding", has_text=check).click()
        expect(page.locator(".evidence")).to_contain_text(words)
        expect(page.locator(".block h3")).to_have_text(f"Block {block}")
