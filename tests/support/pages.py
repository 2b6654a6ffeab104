"""The heap page in Chromium. Every test also fails on a console message or a request."""

import shutil
from urllib.parse import urldefrag

import pytest

from brklab._checks.findings import Result
from brklab._report.page import write_comparison, write_page

playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
expect = playwright.expect

OFFLINE = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
# How many of the picture's pixels have one of the page's colours.
PIXELS = """(name) => {
    const canvas = document.querySelector(".plot canvas"), { width, height } = canvas;
    const copy = new OffscreenCanvas(width, height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const { data } = copy.getImageData(0, 0, width, height);
    const hex = getComputedStyle(canvas).getPropertyValue(name);
    const wanted = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
    let count = 0;
    for (let at = 0; at < data.length; at += 4)
        count += data[at + 3] > 250 && wanted.every((v, i) => Math.abs(data[at + i] - v) < 6);
    return count;
}"""
CELLS = "table => Array.from(table.rows, row => Array.from(row.cells, cell => cell.innerText))"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        context = driver.chromium.launch(executable_path=chromium, args=OFFLINE).new_context()
        context.set_default_timeout(20_000)
        yield context


@pytest.fixture
def show(browser, tmp_path):
    """Opens one stream of events, or two side by side. With none, `page.html` is already there."""
    file, page, complaints = tmp_path / "page.html", browser.new_page(), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.stack))
    page.on(
        "request",
        lambda asked: urldefrag(asked.url).url == file.as_uri() or complaints.append(asked.url),
    )

    def open_page(*streams, fragment="", width=1280):
        if len(streams) == 1:
            write_page(file, *streams)
        elif streams:
            write_comparison(file, *streams, Result(()))
        page.set_viewport_size({"width": width, "height": 720})
        page.goto("about:blank")
        page.goto(file.as_uri() + fragment)
        return drawn(page)

    yield open_page
    page.close()
    assert complaints == []


def drawn(page):
    page.wait_for_selector("main[aria-busy=false]")
    page.evaluate("new Promise(requestAnimationFrame)")
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    drawn(page)


def click(page, name, within="body"):
    page.locator(within).get_by_role("button", name=name, exact=True).click()
    drawn(page)


def go_to(page, text):
    page.get_by_label("Go to").fill(text)
    click(page, "Go")


def pixels(page, colour):
    return drawn(page).evaluate(PIXELS, f"--{colour}")


def rows(table):
    return [[" ".join(cell.split()) for cell in row] for row in table.evaluate(CELLS)]
