"""Steps: the calls that a script, a log or a search asks for, and how they are written."""

from string import ascii_lowercase
from typing import Literal

from msgspec import Struct

from brklab._trace.events import Call, Op, Sharing

CASE_VERSION = 1
StepOp = Op | Literal["brk", "refuse_brk", "repeat", "steal"]


class Step(Struct, frozen=True, gc=False):
    """`name` is given to the new block, and `block` names the one passed in.

    `size` also holds brk's address, sbrk's increment and repeat's count. `extra` is calloc's
    count or memalign's alignment. A log also gives the result that it `expected`.
    """

    op: StepOp
    size: int = 0
    name: str = ""
    block: str = ""
    extra: int = 0
    line: int = 0
    expected: int | None = None


class Script(Struct, frozen=True):
    """Steps, and whichever settings came with them. `start` is a log's first result."""

    steps: tuple[Step, ...]
    origin: str = ""
    segment: Sharing | None = None
    limit: int | None = None
    offset: int | None = None
    base: int | None = None
    own_sbrk: bool = False
    target: str | None = None
    check: str | None = None
    start: int | None = None
    notes: tuple[str, ...] = ()


def block_name(index: int) -> str:
    """a to z, then a1 to z1, and so on."""
    lap, letter = divmod(index, len(ascii_lowercase))
    return f"{ascii_lowercase[letter]}{lap or ''}"


def format_size(size: int) -> str:
    return str(size) if abs(size) < 1 << 30 else hex(size)


def format_step(step: Step) -> str:
    size = format_size(step.size)
    arguments = {
        "free": step.block or "NULL",
        "realloc": f"{step.block or 'NULL'}, {size}",
        "calloc": f"{format_size(step.extra)}, {size}",
        "memalign": f"{format_size(step.extra)}, {size}",
        "brk": hex(step.size),
        "refuse_brk": "",
        "trim": "",
    }.get(step.op, size)
    return f"{step.name + ' = ' if step.name else ''}{step.op}({arguments})"


def step_of(call: Call, name: str, block: str) -> Step:
    extra = call.count if call.op == "calloc" else call.alignment
    return Step(call.op, call.size, name, block, extra)
