"""Size of the heap page for a large trace, and how fast it is written, opened and used.

Usage: python bench/report_page.py [EVENTS]   (default: 1000000; needs playwright and chromium)

`churn` is a heap with size classes and free lists. `scatter` has random sizes, addresses and
lifetimes, and so packs worst. The peer for writing is only reading the trace. Chromium draws
without a GPU; a key's time is the median from the press to the frame after it is drawn.
"""

import random
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from brklab._report.page import write_page
from brklab._trace.events import Brk, Call, Event, Header, Site
from brklab._trace.file import read_trace, trace_writer
from brklab._words import page_up

START = 0x100000
MB = 1_000_000
QUIET = ["--disable-gpu", "--disable-quic"]
STACKS = [
    tuple(Site(n * 64 + depth, f"work{n}_{depth}", 0, "app.c", n + depth) for depth in range(2))
    for n in range(200)
]
MALLOC, FREE = Site(0x100, "malloc", 0, "heap.c", 10), Site(0x200, "free", 0, "heap.c", 90)
PRESS = """async (key) => {
    const start = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""


def events(scattered: bool) -> Iterator[Event]:
    rng = random.Random(1)
    top = end = START
    live: list[tuple[int, int]] = []
    spare: dict[int, list[int]] = {}
    yield Header(1, "bench", "386", "heap", "private", START, top, 1 << 31, 8, False)
    for step in count(1):
        stack = rng.choice(STACKS)
        growing = step // 100_000 % 3 < 2
        if live and rng.random() < (0.42 if growing else 0.6):
            index = rng.randrange(len(live))
            live[index], live[-1] = live[-1], live[index]
            address, size = live.pop()
            spare.setdefault(size.bit_length(), []).append(address)
            yield Call(step, "free", FREE, 0, pointer=address, stack=stack)
            continue
        size = rng.randrange(1, 1 << 16) if scattered else int(2 ** rng.uniform(3, 12))
        if scattered:
            address = rng.randrange(START, 1 << 31, 8)
        elif reusable := spare.get(size.bit_length()):
            address = reusable.pop()
        else:
            address, end = end, end + (1 << size.bit_length())
        if address + size > top:
            old, top = top, page_up(address + size)
            yield Brk(step, top, old, top)
        live.append((address, size))
        yield Call(step, "alloc", MALLOC, address, size, stack=stack)


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def browse(browser: Browser, file: Path) -> str:
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    start = time.perf_counter()
    page.goto(file.as_uri())
    page.wait_for_selector("main[aria-busy=false]")
    opened = time.perf_counter() - start

    def median(keys: list[str]) -> float:
        return float(statistics.median(page.evaluate(PRESS, key) for key in keys))

    step, zoom = median(["ArrowLeft"] * 15), median([*"++++++++--------"])
    totals = median(["b"])
    page.close()
    return f"{opened:7.1f} {step:8.0f} {zoom:8.0f} {totals:10.0f}"


def measure(browser: Browser, folder: Path, name: str, total: int) -> str:
    trace, page = folder / f"{name}.jsonl", folder / f"{name}.html"
    with trace_writer(trace) as write:
        for event in islice(events(name == "scatter"), total):
            write(event)
    reading = cpu_seconds(lambda: sum(1 for _ in read_trace(trace)))
    writing = cpu_seconds(lambda: write_page(page, read_trace(trace)))
    sizes = f"{trace.stat().st_size / MB:8.0f} {page.stat().st_size / MB:8.1f}"
    return f"{name:8} {sizes} {writing:8.1f} {writing / reading:7.1f} {browse(browser, page)}"


def main() -> None:
    total = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    chromium = shutil.which("chromium") or sys.exit("chromium is not on PATH")
    print(f"{total:,} events")
    print("         trace MB  page MB  write s  x read  open s  step ms  zoom ms  totals ms")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        for name in "churn", "scatter":
            print(measure(browser, Path(folder), name, total), flush=True)


if __name__ == "__main__":
    main()
