"""A finding as a stand-alone C program, for people who have the allocator but not brklab.

The program makes the finding's calls, and carries only the checks that can show its fault. It
exits 1, or crashes, when the fault shows, and 0 on a correct allocator.
"""

from pathlib import Path
from typing import Literal

from brklab._allocator.source import GivenPool, OwnSbrk
from brklab._checks.catalog import CHECKS
from brklab._checks.findings import Finding, case_of
from brklab._checks.rules.progress import CYCLES
from brklab._loader.guest import Guest
from brklab._report.reproducer.calls import Calls
from brklab._report.reproducer.go import go_reproducer
from brklab._report.reproducer.prototypes import NoReproducer, prototype
from brklab._report.templates import render
from brklab._text import printable
from brklab._trace.case import DIRT, Conditions
from brklab._trace.forms import is_new, throws
from brklab._trace.steps import Step
from brklab._words import PAGE, Area, page_up, signed

__all__ = ["NoReproducer", "go_reproducer", "reproducer", "steps_of"]

Memory = Literal["sbrk", "brk", "pool", "theirs", "unseen"]
"""The program supplies an sbrk, a Plan 9 brk_ or a pool; or asks the allocator's own sbrk where
the heap is; or cannot tell."""

HEAP_LIMIT = 1 << 30


def steps_of(finding: Finding) -> tuple[Step, ...]:
    if finding.check == "race":
        raise NoReproducer("a program cannot stop a call at one instruction")
    if finding.check == "too-slow":
        raise NoReproducer("a program cannot count its own instructions")
    if (case := case_of(finding)) is None:
        raise NoReproducer("the fault is not in a sequence of allocator calls")
    return case.steps


def _memory(guest: Guest) -> Memory:
    source = guest.source
    if isinstance(source, GivenPool):
        return "pool"
    if source.sbrk:
        return "theirs" if source.watched_sbrk else "sbrk"
    return "brk" if guest.finds_break else "unseen"


def _refuse_impossible(
    finding: Finding, steps: tuple[Step, ...], memory: Memory, heap_size: int
) -> None:
    ops, supplied = {step.op for step in steps}, memory in ("sbrk", "brk")
    if finding.check == "over-read" and steps[-1].op != "realloc":
        raise NoReproducer("a program can see an over-read only in what realloc copies")
    if finding.check == "lock-balance":
        raise NoReproducer("a program cannot see which locks a call has left held")
    if "brk" in ops or (not supplied and ops & {"refuse_brk", "steal"}):
        raise NoReproducer("the steps move a break that the program would not control")
    levels_off = finding.check == "no-progress" and steps[-1].op == "repeat"
    if memory == "unseen" and (CHECKS[finding.check].needs_break or levels_off):
        raise NoReproducer("a program cannot see where this allocator's memory ends")
    if finding.check == "stray-write" and memory not in ("pool", "sbrk"):
        raise NoReproducer("a program cannot watch the bytes beside this allocator's memory")
    if (supplied or memory == "pool") and heap_size > HEAP_LIMIT:
        raise NoReproducer(f"it needs a heap of more than {HEAP_LIMIT >> 30} GiB")


def _afterwards(finding: Finding, guest: Guest, calls: Calls, memory: Memory) -> list[str]:
    """What the program does after the finding's steps."""
    evidence, allocator = finding._evidence, guest.allocator
    if finding.check == "lost-memory":
        if guest.source.uses_break and memory not in ("sbrk", "brk"):
            raise NoReproducer("a program cannot keep this allocator from taking more memory")
        lines = ["refuse_all = 1;"] * guest.source.uses_break
        if evidence.address is not None:
            return [*lines, 'require(gives_again(), "a freed block is never given out again");']
        return [*lines, f'require(serves({evidence.extent}), "the empty heap is still in pieces");']
    if finding.check == "statistics" and evidence.query:
        wrong = f"{calls.figure(evidence.query)} != {evidence.extent}u"
        return [f'require({wrong}, "the figure is {evidence.extent}, which cannot be right");']
    called = {site.function for site in evidence.stack}
    fatal = [each.function for each in allocator.figures if each.function.name in called]
    return [f"(void){calls.figure(function)};" for function in fatal[:1]]


def _room(guest: Guest, check: str) -> int:
    """The most that the allocator's own sbrk may grant in this image, or 0 if that is unknown."""
    layout, source = guest.layout, guest.source
    if not isinstance(source, OwnSbrk):
        return 0
    if check == "stack-reserve":
        return source.stack_limit - layout.start
    return source.default_limit or (source.wall or layout.ceiling) - layout.start


def _stubs(guest: Guest) -> dict[str, int]:
    """Names with two underscores are the C library's, which has them and declares them its way."""
    return {
        name: signed(value)
        for name, value in guest.allocator.stubbed
        if name.isidentifier() and not name.startswith("__")
    }


def _comment(text: str) -> str:
    return printable(text).replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?")


def reproducer(
    finding: Finding, guest: Guest, conditions: Conditions, *, in_variables: bool = False
) -> str:
    """The C source. `conditions.limit` sizes its heap. Raises NoReproducer, with the reason.

    `in_variables` says that a heap with a pool also keeps some of these blocks elsewhere.
    """
    allocator, image, check = guest.allocator, guest.image, finding.check
    steps, memory, limit = steps_of(finding), _memory(guest), conditions.limit or 0
    _refuse_impossible(finding, steps, memory, limit)
    cursor = next(
        (
            symbol.name
            for symbol in image.symbol_table
            if allocator.cursor and symbol.address == allocator.cursor
            if symbol.kind == "object" and not symbol.local and symbol.name.isidentifier()
        ),
        "",
    )
    is_arena = allocator.contract == "arena"
    calls = Calls(allocator, check, must_fail=memory == "unseen")
    body = calls.body(steps)
    if is_arena and not cursor and check in ("live-above-break", "last-block-free"):
        body += calls.probe("heap_top() - heap_start()" if check == "live-above-break" else "1")
    body += _afterwards(finding, guest, calls, memory)
    start = guest.layout.start + (conditions.offset if memory == "sbrk" else 0)
    lead = 0 if memory == "pool" else start % PAGE
    source, sbrk = guest.source, guest.source.sbrk
    pools, evidence = tuple[Area, ...](), finding._evidence
    if isinstance(source, GivenPool):
        # A store before the first pool needs somewhere to land.
        first = source.first_address(PAGE * (check == "stray-write"), conditions.offset)
        pools = source.pools(first, limit, conditions.regions)
    fills_usable = evidence.query is not None and evidence.query == allocator.usable_size
    return render(
        "reproducer/program.c.jinja",
        check=check,
        shows={check, *CHECKS[check].also_shows},
        function=_comment(finding.function),
        message=_comment(finding.message),
        guest=_comment(Path(image.name).name),
        target=image.target.name,
        misaligned=check == "alignment" and evidence.address is not None,
        memory=memory,
        is_arena=is_arena,
        cursor=cursor,
        lead=lead,
        heap_end=pools[-1].end if pools else (page_up(lead) if memory == "brk" else lead) + limit,
        pools=pools,
        stride=page_up(limit) + PAGE,
        in_variables=in_variables,
        variables=allocator.variables,
        throws=any(map(throws, calls.forms)),
        room=_room(guest, check),
        grain=guest.source.grain,
        shared=conditions.segment == "shared",
        other_sbrk=sbrk and sbrk.name not in ("_sbrk", "sbrk") and prototype(sbrk, "sbrk"),
        current_break=memory == "theirs" and calls.current_break(),
        self_check=check == "abort" and calls.self_check(),
        fills_usable=fills_usable,
        has_dirt=conditions.dirty or check == "stray-write",
        fresh_byte="DIRT" if conditions.dirty else "0",
        dirt=hex(DIRT),
        lost_at=check == "lost-memory" and evidence.address is not None and evidence.blamed_step,
        take=check == "lost-memory" and calls.take(),
        most=min(
            limit if pools or source.uses_break else source.largest_area,
            allocator.max_size or limit,
        ),
        spare_blocks=calls.spare_blocks,
        usable=(check == "out-of-bounds" or fills_usable)
        and not any(map(is_new, calls.forms))
        and calls.usable_size(),
        cycles=CYCLES,
        stubs=_stubs(guest),
        body=body,
        blocks=list(calls.variables),
        uses=calls.helpers,
        declarations=calls.declarations(),
    )
