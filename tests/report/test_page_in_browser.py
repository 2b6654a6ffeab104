"""The page's picture, keys and runs, in Chromium."""

import random
import re

import pytest

from brklab._trace.events import Call, Cursor, Flagged, Lines, Site
from brklab._trace.file import read_trace
from support import pages, stories
from support.pages import click, drawn, expect, go_to, pixels, press
from support.replays import traced
from support.stories import START, call, header

browser, show = pages.browser, pages.show

# The tallest upright run of pixels in one of the page's colours, and where it is.
TALLEST_STROKE = """(name) => {
    const canvas = document.querySelector(".plot canvas"), { width, height } = canvas;
    const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
    const wanted = parseInt(getComputedStyle(canvas).getPropertyValue(name).slice(1), 16);
    let best = { tall: 0 };
    for (let x = 0; x < width; x++) for (let y = 0, tall = 0; y < height; y++) {
        const at = 4 * (y * width + x);
        const colour = data[at] << 16 | data[at + 1] << 8 | data[at + 2];
        tall = colour === wanted && data[at + 3] === 255 ? tall + 1 : 0;
        if (tall > best.tall) best = { tall, x, y: y - tall / 2 };
    }
    return best;
}"""


@pytest.mark.slow
def test_opens_on_a_finding_then_selects_another_and_zooms(show):
    page = show(stories.arena(doubling=True))
    told, view = page.locator(".call"), page.locator(".range")
    expect(told).to_contain_text("cursor 0x304b3000 → 0x30493000")
    page.get_by_role("button", name="refused-shrink").click()
    expect(told).to_contain_text("brk(0x304a3000) refused, 64 KiB below the break")
    expect(view).to_contain_text("step 1 to step 11")
    page.get_by_role("button", name="Zoom in").click()
    expect(view).not_to_contain_text("step 1 to")
    press(page, "0")
    expect(view).to_contain_text("step 1 to step 11, 0x27")
    page.mouse.move(500, 300)
    page.mouse.wheel(0, -400)
    expect(view).not_to_contain_text("step 1 to")


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_cursor_is_drawn_through_the_harmed_block(show, scheme):
    first = header("arena", cursor=START + 8192, top=START + 8192)
    blocks = [call(1, "alloc", START, 4096), call(2, "alloc", START + 4096, 4096)]
    fall = Cursor(3, START + 8192, START)
    page = show(stories.judged(first, *blocks, fall, call(3, "free", 0, 4096, START)))
    page.emulate_media(color_scheme=scheme)
    expect(page.locator("html")).to_have_attribute("data-theme", scheme)
    press(page)
    stroke = page.evaluate(TALLEST_STROKE, "--cursor")
    assert stroke["tall"] > 200
    beside = {"x": stroke["x"] + 15, "y": stroke["y"] - stroke["tall"] / 4}
    page.locator(".plot canvas").click(position=beside)
    expect(page.locator(".block")).to_contain_text("Block b")
    expect(page.locator(".block")).to_contain_text("Never freed")


@pytest.mark.slow
def test_keys_step_through_calls_and_follow_a_block(show):
    page = show(stories.heap())
    told = page.locator(".call")
    press(page, "Escape", "Home", "ArrowRight", "ArrowUp")
    expect(told).to_contain_text("table = calloc(4, 30) → 0x281080")
    expect(page.locator(".block")).to_contain_text(
        "Made at step 2: table = calloc(4, 30)calloc demo.c:1main demo.c:2"
        "Freed at step 7: free(table)free demo.c:1main demo.c:7"
    )
    press(page, "]", "ArrowRight")
    expect(told).to_contain_text("alloc(64) ▽ never returned")
    page.get_by_label("Go to").fill("4")
    press(page, "Enter")
    expect(told).to_contain_text("d = realloc(a, 300)")


@pytest.mark.slow
def test_a_race_shows_both_callers_and_their_word(show):
    script = "a = alloc(1); free(a); b = alloc(1); interrupted by c = alloc(1)"
    page = show(traced("lock-early-unlock", script)[1])
    expect(page.locator(".setting")).to_contain_text("4 calls")
    for words in "fight over lists", "the first caller's malloc", "the second caller's malloc":
        expect(page.locator(".evidence")).to_contain_text(words)


@pytest.mark.slow
def test_runs_can_be_switched(show):
    page = show([*stories.breaks_only(), *stories.arena(True, "armv5"), *stories.partial_free()])
    expect(page.locator(".setting")).to_contain_text("armv5")
    page.select_option("#runs", index=0)
    expect(page.locator(".call")).to_contain_text("brk(0x281000) refused")
    page.select_option("#runs", index=2)
    expect(page.locator(".call")).to_contain_text("matches no live block")


@pytest.mark.slow
def test_names_stay_text(show):
    name = "</script><b>"
    site = Site(1, name, 0, name + "\udcff", 7)
    made = Call(1, "alloc", site, START, 8, name=name)
    flagged = Flagged(0, name, name, (site,), START, ((name, (site,)),), (1,))
    page = show([header(guest=name, target=name), made, flagged])
    press(page, "Home", "b")
    assert page.title().startswith(name)
    for part in ".guest", "#runs", ".finding", ".call .stack >> nth=0", ".block", "#totals table":
        expect(page.locator(part)).to_contain_text(name)
    press(page, "Escape", "n")
    expect(page.locator(".evidence p").last).to_have_text(name)
    assert page.locator("script").count() == 2
    assert page.locator("h2 b, .stack b, b b").count() == 0


@pytest.mark.slow
def test_a_crowd_of_blocks_is_drawn_and_each_can_be_found(show):
    page = show([header(), *(call(n, "alloc", START + 32 * n, 32) for n in range(1, 6000))])
    page.locator(".plot canvas").click(position={"x": 800, "y": 480})
    expect(page.locator(".block")).to_contain_text("32 bytes")
    page.get_by_label("Go to").fill(hex(START + 32 * 27 + 5))
    press(page, "Enter")
    expect(page.locator(".block")).to_contain_text("Made at step 27: a1 = alloc(32)")


@pytest.mark.slow
def test_absurd_runs_are_drawn_without_errors(show):
    rng = random.Random(7)
    runs = [[header()], *(stories.absurd(rng, stories.ODD_NUMBERS) for _ in range(10))]
    page = show([event for run in runs for event in run])
    for index in range(page.locator("option").count()):
        page.select_option("#runs", index=index)
        page.wait_for_selector("main[aria-busy=false]")
        page.locator(".plot canvas").focus()
        press(page, "n", "ArrowUp", "z")
        press(page, "f", "+", "b")
        expect(page.locator("body")).not_to_contain_text("NaN", use_inner_text=True)
        press(page, "Escape")


def test_a_real_replay_opens_on_the_fallen_cursor(show, cli, tmp_path):
    script = "a = alloc(100)\nb = alloc(64K)\nc = alloc(64K)\nfree(b)\nd = alloc(64K)\n"
    (tmp_path / "inner.calls").write_text(script)
    options = "--target", "386", "--segment", "shared", "--trace", "t.jsonl"
    assert cli("replay", "arena-doubling", "inner.calls", *options).returncode == 1
    page = show(read_trace(tmp_path / "t.jsonl"))
    expect(page.locator(".finding[aria-current=true]")).to_contain_text("live-above-break")
    expect(page.locator(".call")).to_contain_text("\N{MINUS SIGN}128 KiB")
    expect(page.locator(".findings")).to_contain_text("1 brk request refused, at step 5")


def test_the_source_opens_with_the_lines_that_did_not_run(show):
    lines = Lines("heap.c", (1,), (3,), "ran();\n/* <b>text</b> */\nnever();")
    page = show([header(), call(1, "alloc", START, 8), lines])
    expect(page.locator("#source")).to_be_hidden()
    page.keyboard.press("l")
    expect(page.locator("#source .missed")).to_have_text("never();")
    expect(page.locator("#source li").nth(1)).to_have_text("/* <b>text</b> */")


def crowd(count, freed):
    made = [call(n + 1, "alloc", START + 32 * n, 32) for n in range(count)]
    frees = [call(count + n + 1, "free", 0, 0, START + 32 * n) for n in range(count * freed)]
    return [header(), *made, *frees]


@pytest.mark.slow
@pytest.mark.parametrize("count", [1000, 4000], ids=["rectangles", "density"])
def test_a_crowd_has_the_colours_of_the_legend(show, count):
    page = show([*crowd(count, freed=True), *crowd(count, freed=False)])
    for run, (colour, other) in enumerate([("freed", "live"), ("live", "freed")]):
        page.select_option("#runs", index=run)
        for _theme in "light", "dark":
            assert pixels(page, colour) > 100_000
            assert pixels(page, other) + pixels(page, "edge") < 2000
            click(page, "Theme")


@pytest.mark.slow
@pytest.mark.parametrize("sides", [1, 2])
def test_in_a_narrow_window_the_picture_stays_beside_the_selected_block(show, sides):
    page = show(*[stories.heap() for _ in range(sides)], width=600)
    go_to(page, hex(START + 280))
    pane = page.locator(".pane").last
    expect(pane.locator(".block h3")).to_have_text("Block d")
    expect(pane.locator(".block h3")).to_be_in_viewport()
    expect(pane.locator(".plot canvas")).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") == 600


@pytest.mark.slow
def test_go_to_says_that_an_address_is_free_and_esc_leaves_it(show):
    page = show(stories.heap())
    go_to(page, "7")
    go_to(page, hex(START + 130))
    expect(page.locator(".holders")).to_contain_text("No block holds 0x281082 at step 7.")
    expect(page.locator(".block")).to_be_empty()
    click(page, "table", within=".holders")
    expect(page.locator(".block")).to_contain_text("Freed at step 7")
    click(page, "Clear")
    expect(page.locator(".block")).to_be_empty()
    go_to(page, "0x10")
    field = page.get_by_label("Go to")
    assert field.evaluate("field => field.validationMessage") == "No block ever holds 0x10"
    press(page, "Escape", "Home")
    expect(field).not_to_be_focused()
    expect(page.locator(".call")).to_contain_text("At step 1")


@pytest.mark.slow
def test_zooming_keeps_the_selected_block_in_view(show):
    page = show(crowd(300, freed=True))
    go_to(page, "200")
    go_to(page, hex(START + 32 * 40))
    click(page, "Whole run")
    press(page, "End")
    click(page, "Whole run")
    for _ in range(7):
        click(page, "Zoom in")
    low, high = (int(text, 16) for text in re.findall(r"0x\w+", page.inner_text(".range")))
    assert low <= START + 32 * 40 < START + 32 * 41 <= high < low + 200
    assert pixels(page, "accent") > 2000
    click(page, "Zoom to it")
    expect(page.locator(".range")).to_contain_text("step 1 to step 390")


def whole_view(page):
    parts = "aside", ".range", "#totals"
    return [
        page.input_value("#runs"),
        page.get_attribute("html", "data-theme"),
        page.get_attribute("[data-action=fold]", "aria-pressed"),
        *(page.locator(part).inner_text() for part in parts if page.is_visible(part)),
    ]


@pytest.mark.slow
def test_the_address_bar_brings_the_view_back(show):
    page = show([*stories.heap(), *stories.arena(True, "armv5")])
    page.select_option("#runs", index=1)
    press(drawn(page), "f", "n", "ArrowDown", "+", "a", "t", "b")
    click(page, "By line")
    expect(page).to_have_url(re.compile("#run=2&at=10&finding=2&.*totals=line&theme=dark"))
    view = whole_view(page)
    page.reload()
    assert whole_view(drawn(page)) == view

    fragment = "#" + page.url.partition("#")[2]
    show([*stories.heap(), *stories.partial_free()], fragment=fragment)
    assert whole_view(page)[:2] == ["1. 386, shared: overlap", "dark"]
    page.evaluate("location.hash = 'run=2&at=3'")
    expect(page.locator(".call")).to_contain_text("At step 3")


@pytest.mark.slow
def test_a_fragment_that_makes_no_sense_is_ignored(show):
    view = whole_view(show(stories.heap()))
    keys = "run", "at", "finding", "check", "block", "address", "side", "totals", "theme", "view"
    for value in "-1", "1e99", "1.5", "constructor", "<b>%", "NaN_1_2_Infinity":
        page = show(fragment="#" + "&".join(f"{key}={value}" for key in keys))
        assert whole_view(page) == view
