"""Invented runs for the page's tests. The real judge adds the findings."""

from msgspec.structs import asdict, replace

from brklab._checks.catalog import Selection
from brklab._checks.judge import Judge
from brklab._checks.traits import Traits
from brklab._kernel.segment import IN_USE
from brklab._trace.events import Brk, Call, Cursor, Header, Site
from brklab._words import page_up

START = 0x281000
K64 = 0x10000
RESERVATION = 0x30102000
ODD_NUMBERS = (0, 1, 3, START, START + 1, 0xFFFFFFFF, 1 << 32, 1 << 47)


def header(contract="heap", **changes):
    fields = dict(  # noqa: C408
        version=1, guest="demo", target="386", contract=contract, segment="shared", start=START,
        top=START, capacity=1 << 31, alignment=8, driven=True,
    )  # fmt: skip
    return Header(**fields | changes)


def site(function, line=1):
    return Site(0x1000 + line, function, 0, "demo.c", line)


def call(step, op, result, size=0, pointer=0, **more):
    return Call(step, op, site(op), result, size, pointer, stack=(site("main", step),), **more)


def judged(first, *events):
    seen = []
    counted = Selection().counted(first.contract, driven=first.driven)
    judge = Judge(first, Traits(), counted, seen.append)
    for event in events:
        judge.observe(event)
    return seen


def arena(doubling, target="386"):
    """A reservation, six blocks, three frees and one more block. A doubled free drops too far."""
    events, cursor, top, blocks = [], START, START, []
    plan = [RESERVATION, 4 * K64, K64, 719996, K64, K64, K64, -2, -1, -3, K64]
    for step, size in enumerate(plan, 1):
        if size < 0:
            freed = K64 * 2 if doubling else K64
            if blocks[size] + freed == cursor:
                events.append(Cursor(step, cursor, cursor - freed, (site("sysFree", 41),)))
                cursor -= freed
            events.append(call(step, "free", 0, K64, blocks[size]))
            continue
        end = cursor + page_up(size)
        if end < top:
            events += [Brk(step, end, top, top, IN_USE), call(step, "alloc", 0, size)]
            continue
        events += [Brk(step, end, top, end), Cursor(step, cursor, end)]
        events.append(call(step, "alloc", cursor, size))
        blocks.append(cursor)
        cursor = top = end
    guest = "doubling" if doubling else "rounded"
    return judged(header("arena", cursor=START, guest=guest, target=target), *events)


def heap():
    """Each awkward thing that a heap can do, once."""
    return judged(
        header(),
        Brk(1, START + 4096, START, START + 4096),
        call(1, "alloc", START + 8, 100),
        call(2, "calloc", START + 128, 30, count=4, name="table"),
        call(3, "alloc", START + 256, 0),
        call(4, "realloc", START + 272, 300, START + 8),
        Brk(5, 0x70000000, START + 4096, START + 4096, "virtual memory allocation failed"),
        call(5, "realloc", 0, 0x6FF00000, START + 272),
        call(6, "alloc", START + 512, 200),
        call(7, "free", 0, 0, START + 128),
        call(8, "alloc", None, 64),
    )


def partial_free():
    return [
        header("go", driven=False),
        Brk(1, START + 4 * K64, START, START + 4 * K64),
        call(1, "reserve", START, 4 * K64),
        call(2, "free", 0, K64, START + K64),
        call(3, "free", 0, 2 * K64, START + 2 * K64),
        call(4, "free", 0, K64, START + K64),
    ]


def breaks_only():
    tops = [START + K64 * n for n in (0, 1, 3, 4, 9, 7)]
    moves = [Brk(0, new, old, new) for old, new in zip(tops, tops[1:], strict=False)]  # noqa: RUF007
    return [header("none", driven=False), *moves, Brk(0, START, tops[-1], tops[-1], IN_USE)]


def absurd(rng, numbers):
    """One of the runs above, with events repeated and some of their numbers replaced."""
    events = rng.choice([arena(True), heap(), partial_free(), breaks_only()])
    for _ in range(rng.randrange(1, 6)):
        at = rng.randrange(len(events))
        if rng.random() < 0.2:
            events.insert(rng.randrange(1, len(events)), events[at])
        elif names := [
            n for n, v in asdict(events[at]).items() if type(v) is int and n != "version"
        ]:
            events[at] = replace(events[at], **{rng.choice(names): rng.choice(numbers)})
    return events
