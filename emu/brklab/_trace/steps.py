"""Steps: the calls that a script, a log or a search asks for, and how they are written."""

from collections.abc import Iterable
from string import ascii_lowercase

from msgspec import Struct

from brklab._trace.events import Call
from brklab._trace.forms import operation_of
from brklab._trace.ops import OPERATIONS, Operation, StepOp
from brklab._words import PAGE

CASE_VERSION = 1
ANYWHERE = "anywhere"


class Step(Struct, frozen=True, gc=False):
    """One line of a script. `name` is given to the new block, and `block` names the one passed in.

    `size` also holds brk's address, sbrk's increment and repeat's count. `extra` is calloc's
    count, an alignment, or a hint's distance above the cursor as an unsigned word. A log also
    gives the result that it `expected`. `form` names one of `FORMS`, to call in place of the
    operation's usual function. A second caller's step `interrupts` a call, at that place.
    """

    op: StepOp
    size: int = 0
    name: str = ""
    block: str = ""
    extra: int = 0
    line: int = 0
    expected: int | None = None
    form: str = ""
    interrupts: str = ""

    @property
    def operation(self) -> Operation:
        return operation_of(self.op, self.form)

    @property
    def count(self) -> int:
        return self.extra if "count" in self.operation.operands else 1

    @property
    def alignment(self) -> int:
        return self.extra if "alignment" in self.operation.operands else 0

    @property
    def distance(self) -> int:
        return self.extra if "hint" in OPERATIONS[self.op].operands else 0

    @property
    def wanted(self) -> int:
        return self.size * self.count

    @property
    def is_legal(self) -> bool:
        """Whether Go's runtime could ask for it. Other calls would damage even a sound arena."""
        if not OPERATIONS[self.op].in_pages:
            return True
        alignment = self.alignment if "alignment" in OPERATIONS[self.op].operands else PAGE
        whole = all(number and not number % PAGE for number in (self.size, alignment))
        return whole and alignment.bit_count() == 1


def block_name(index: int) -> str:
    """a to z, then a1 to z1, and so on."""
    return f"{ascii_lowercase[index % 26]}{index // 26 or ''}"


def live_after(steps: Iterable[Step]) -> dict[str, Step]:
    """The names that are left if every call succeeds, each with the step that gave it."""
    live: dict[str, Step] = {}
    for step in steps:
        if OPERATIONS[step.op].takes_block:
            live.pop(step.block, None)
        if step.name:
            live[step.name] = step
    return live


def format_step(step: Step) -> str:
    operands = step.operation.written(step.block or "NULL", step.size, step.extra)
    return f"{step.name + ' = ' if step.name else ''}{step.form or step.op}({operands})"


def lead_in(place: str, *, is_first: bool) -> str:
    """What comes before a step that interrupts."""
    where = ANYWHERE if place == ANYWHERE else f"at {place}"
    return f"interrupted {where} by " if is_first else "and by "


def format_steps(steps: Iterable[Step]) -> tuple[str, ...]:
    lines, previous = [], ""
    for step in steps:
        lead = lead_in(step.interrupts, is_first=not previous) if step.interrupts else ""
        lines.append(lead + format_step(step))
        previous = step.interrupts
    return tuple(lines)


def step_of(call: Call, name: str, block: str) -> Step:
    return Step(call.op, call.size, name, block, call.extra, form=call.form)
