"""One allocator's workload, as another can make it: what it lacks is made of alloc and free."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from brklab._allocator.model import Allocator
from brklab._trace.case import Case
from brklab._trace.ops import ALLOCATING, OPERATIONS
from brklab._trace.script import unrolled
from brklab._trace.steps import Step
from brklab._words import WORD_MAX


def with_unique_names(steps: Iterable[Step]) -> Iterator[Step]:
    """With repeats written out, and a new name for each block, including one that realloc moves."""
    blocks: dict[str, list[str]] = {}  # through realloc, several names may share one block
    for index, (_, step) in enumerate(unrolled(steps)):
        operation, shared = OPERATIONS[step.op], blocks.get(step.block, [""])
        block, name = shared[0], f"n{index}" * operation.names_block
        if operation.takes_block:
            shared[0] = name
        if step.name:
            blocks[step.name] = shared if operation.takes_block else [name]
        yield replace(step, name=name, block=block)


def _lacks(allocator: Allocator, step: Step) -> bool:
    if step.op in ("free", "trim"):
        return step.op not in allocator.functions
    plainer = OPERATIONS[step.op].plainer
    return step.op in ALLOCATING and not plainer and not allocator.function(step.op, step.form)


def _substituted(allocator: Allocator, step: Step) -> Iterator[Step]:
    if not _lacks(allocator, step):
        yield step
        return
    if step.op in ALLOCATING and (step.wanted or not step.block):
        padding = max(step.alignment - allocator.alignment, 0)
        yield Step("alloc", min(step.wanted + padding, WORD_MAX), step.name, line=step.line)
    if step.op == "realloc" and step.block and "free" in allocator.functions:
        yield Step("free", block=step.block, line=step.line)


def with_substitutes(case: Case, allocator: Allocator) -> Case:
    """Its notes say what was replaced, or left out."""
    kinds = {(step.op, step.form): step for step in case.steps}.values()
    lacking = sorted({step.form or step.op for step in kinds if _lacks(allocator, step)})
    if not lacking or "alloc" not in allocator.functions:
        return case
    steps = (new for step in with_unique_names(case.steps) for new in _substituted(allocator, step))
    has = " and ".join(op for op in ("alloc", "free") if op in allocator.functions)
    note = f"it has no {', '.join(lacking)}, so those calls were made with {has} alone"
    return replace(case, steps=tuple(steps), notes=(*case.notes, note))
