"""The page in Chromium. Every test also fails on a console message or a request."""

import random
import shutil

import pytest

from brklab._report.page import write_comparison, write_page
from brklab._trace.events import Call, Cursor, Flagged, Lines, Site
from brklab._trace.file import read_trace
from support import stories
from support.replays import traced
from support.stories import START, call, header

playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
expect = playwright.expect

OFFLINE = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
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


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def show(browser, tmp_path):
    file, page, complaints = tmp_path / "page.html", browser.new_page(), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.stack))
    page.on("request", lambda asked: asked.url == file.as_uri() or complaints.append(asked.url))

    def open_page(*streams):
        (write_page if len(streams) == 1 else write_comparison)(file, *streams)
        page.goto(file.as_uri())
        page.wait_for_selector("main[aria-busy=false]")
        return page

    yield open_page
    page.close()
    assert complaints == []


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    page.evaluate("new Promise(requestAnimationFrame)")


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
    press(page, "Home", "ArrowRight", "ArrowUp")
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
        expect(page.locator(".call")).to_contain_text(words)


@pytest.mark.slow
def test_runs_can_be_switched(show):
    page = show([*stories.breaks_only(), *stories.arena(True, "armv5"), *stories.partial_free()])
    expect(page.locator(".setting")).to_contain_text("armv5")
    page.select_option("#runs", index=0)
    expect(page.locator(".call")).to_contain_text("brk(0x281000) refused")
    page.select_option("#runs", index=2)
    expect(page.locator(".call")).to_contain_text("matches no live block")


@pytest.mark.slow
def test_before_and_after_stand_side_by_side_and_step_together(show):
    page = show(stories.arena(doubling=True), stories.arena(doubling=False))
    before, after = page.locator(".pane").all()
    assert before.bounding_box()["y"] == after.bounding_box()["y"]
    press(page, "End")
    expect(before.locator(".call")).to_contain_text("failed")
    expect(after.locator(".call")).to_contain_text("h = alloc(65536) → 0x304a3000")


@pytest.mark.slow
def test_names_stay_text(show):
    name = "</script><b>"
    site = Site(1, name, 0, name + "\udcff", 7)
    made = Call(1, "alloc", site, START, 8, name=name)
    page = show([header(guest=name, target=name), made, Flagged(1, name, name, (site,), START)])
    press(page, "ArrowUp")
    assert page.title().startswith(name)
    for part in ".guest", "#runs", ".finding", ".call .stack >> nth=0", ".block":
        expect(page.locator(part)).to_contain_text(name)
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
        press(page, "f")
        expect(page.locator(".pane")).not_to_contain_text("NaN")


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
