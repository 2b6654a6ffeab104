"""The page of `verify`: the table, and two runs side by side."""

import re

import pytest

from brklab._checks.findings import Result, Run
from brklab._report.comparison import comparison_lines
from brklab._report.page import write_comparison
from brklab._search.verify import with_states
from brklab._trace.events import Flagged
from support import pages, stories
from support.pages import click, expect, go_to, press, rows
from support.stories import START, call, header, site

browser, show = pages.browser, pages.show
pytestmark = pytest.mark.slow

# Keeps the addresses that each picture's ruler draws.
RECORD_TICKS = """() => {
    const fillText = CanvasRenderingContext2D.prototype.fillText;
    CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
        if (/^0x\\w+$/.test(text)) (this.canvas.ticks ??= []).push(text);
        fillText.call(this, text, ...place);
    };
}"""


def run(*faults):
    flagged = [Flagged(1, check, "wrong", (site(function),)) for check, function in faults]
    return [header(), call(1, "alloc", START, 8), *flagged]


def printed_table(lines):
    table = [line for line in lines if re.match(r"check  |.*  (fixed|remaining|introduced)", line)]
    return [re.split(r"\s{2,}", line) for line in table]


def test_before_and_after_stand_side_by_side_and_step_together(show):
    page = show(stories.arena(doubling=True), stories.arena(doubling=False))
    before, after = page.locator(".pane").all()
    assert before.bounding_box()["y"] == after.bounding_box()["y"]
    press(page, "End")
    expect(before.locator(".call")).to_contain_text("failed")
    expect(after.locator(".call")).to_contain_text("h = alloc(65536) → 0x304a3000")


def test_each_cell_of_the_table_leads_to_a_run_that_shows_it(show, tmp_path):
    mended, left, new = ("size-wrap", "malloc"), ("size-wrap", "calloc"), ("overlap", "malloc")
    states = {mended: "fixed", left: "remaining", new: "introduced"}
    result = Result((with_states(Run(target="386"), states),))
    befores, afters = [*run(mended), *run(left), *run()], [*run(), *run(left), *run(new)]
    write_comparison(tmp_path / "page.html", befores, afters, result)
    page = show()
    assert rows(page.locator("#verdict table")) == printed_table(comparison_lines(result))
    chosen, after = page.locator("option:checked"), page.locator(".findings").last
    expect(chosen).to_contain_text("2. 386, shared: size-wrap → size-wrap")
    page.get_by_role("link", name="introduced").click()
    expect(chosen).to_contain_text("3. 386, shared: no findings → overlap")
    page.get_by_role("link", name="fixed").click()
    expect(chosen).to_contain_text("size-wrap → passes here, but fails size-wrap, overlap else")
    expect(after).to_contain_text("size-wrap in calloc remains: see run 2")
    after.get_by_role("link", name="run 2").click()
    expect(after.locator("[aria-current=true]")).to_contain_text("size-wrap")


def test_both_sides_are_searched(show):
    calls = [call(n, "alloc", START + 64 * n, 8) for n in range(1, 6)]
    before = [header(), *calls[:2], Flagged(2, "overlap", "old"), calls[2]]
    after = [header(), *calls[:4], Flagged(4, "alignment", "new"), calls[4]]
    page = show(before, after)
    current = page.locator(".finding[aria-current=true]")
    page.locator(".plot canvas").first.click()
    press(page, "Home")
    for message in "old", "new", "old":
        click(page, "Next finding")
        expect(current).to_contain_text(message)
    go_to(page, "5")
    expect(page.locator(".call").last).to_contain_text("At step 5")
    page.locator(".plot canvas").first.focus()
    go_to(page, hex(START + 64 * 5))
    expect(page.locator(".block h3")).to_have_text("Block e")
    expect(page.locator(".holders").first).to_contain_text("No block holds 0x281140")


def test_a_ruler_has_no_tick_from_the_other_side(show):
    small = [call(n, "alloc", START + 512 * n, 64) for n in range(1, 4)]
    far = 0x40001234
    page = show([header(), *small, call(4, "alloc", far, 64)], [header(), *small])
    page.evaluate(RECORD_TICKS)
    click(page, "Whole run")
    before, after = page.locator(".plot canvas").evaluate_all("all => all.map(c => c.ticks)")
    assert {hex(far), hex(far + 64)} & set(before)
    assert all(int(tick, 16) % 64 == 0 for tick in after)


def test_the_page_of_a_real_verify_has_the_terminals_table(show, cli):
    options = "--target", "386", "--cases", "200", "--jobs", "1", "--html", "page.html"
    done = cli("verify", "heap-calloc-wrap", "heap-dirty-calloc", *options)
    page = show()
    table = rows(page.locator("#verdict table"))
    assert table == printed_table(done.stdout.splitlines())
    assert sorted(table[1:]) == [["not-zeroed", "introduced"], ["size-wrap", "fixed"]]
    expect(page.locator("#verdict p")).to_have_text(done.stdout.splitlines()[-1])
