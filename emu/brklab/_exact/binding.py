"""From a step to the call that one allocator takes for it."""

from typing import NamedTuple, cast

from msgspec.structs import replace

from brklab._allocator.call import Function, Role
from brklab._errors import BrklabError
from brklab._loader.guest import Guest
from brklab._trace.blocks import Block
from brklab._trace.events import Call
from brklab._trace.forms import is_new, release_of
from brklab._trace.ops import OPERATIONS, Op
from brklab._trace.steps import Step
from brklab._words import WORD_MAX


class Bound(NamedTuple):
    """A function with the values for its roles. The `call` has no number and no result yet."""

    function: Function
    values: dict[Role, int]
    call: Call


class Binder:
    """For one run. `objections` say why some steps made no call."""

    def __init__(self, guest: Guest) -> None:
        self._image, self._allocator = guest.image, guest.allocator
        self.objections: dict[str, None] = {}

    def bind(self, step: Step, old: Block | None, cursor: int = 0) -> Bound | None:
        """`old` is the block that the step takes. None if no call may be made."""
        step, function = self._adapted(step, old)
        if function is None:
            return None
        freed = old if step.op == "free" else None
        # Rust's and C++'s calls are told the alignment that the block was made with.
        kept = old.made.alignment if old and "alignment" in function.arguments else 0
        call = Call(
            0,
            cast(Op, step.op),
            self._image.entry_site(function.address),
            None,
            size=freed.size if freed else step.size,
            pointer=old.start if old else 0,
            count=step.count,
            alignment=step.alignment or kept,
            name=freed.name if freed else step.name,
            distance=step.distance,
            form=function.form,
        )
        values: dict[Role, int] = {
            "size": call.size,
            "pointer": call.pointer,
            "count": call.count,
            "old_size": old.size if old else 0,
            "hint": cursor + call.distance & WORD_MAX,
        }
        if "alignment" in step.operation.operands or kept:
            values["alignment"] = call.alignment
        return Bound(function, values, call)

    def _adapted(self, step: Step, old: Block | None) -> tuple[Step, Function | None]:
        """The step as this allocator takes it, and its function; or None if no call may be made."""
        allocator, maker = self._allocator, old.made.form if old else ""
        if step.op == "free":
            # Go never frees an empty block.
            if step.block and (old is None or (allocator.go and not old.size)):
                return step, None
            step = replace(step, form=release_of(maker, step.form))
            if step.form:
                return step, allocator.function("free", step.form)
        if step.op == "realloc" and is_new(maker):
            raise BrklabError("a block from operator new cannot be passed to realloc")
        if OPERATIONS[step.op].plainer and not allocator.function(step.op):
            step = replace(step, op="reserve")
        function = self._function(step)
        if "size" not in function.arguments and step.op == "alloc":
            step = replace(step, size=max(step.size, allocator.block_size))
        if objection := allocator.objection(step):
            self.objections[f"illegal calls were not made: {objection}"] = None
            return step, None
        return step, None if old is None and "old_size" in function.arguments else function

    def _function(self, step: Step) -> Function:
        allocator = self._allocator
        plainer = OPERATIONS[step.op].plainer
        function = allocator.function(step.op, step.form) or (
            plainer and allocator.function(plainer)
        )
        if not function:
            has = ", ".join([*allocator.functions, *allocator.forms]) or "no allocator"
            wanted = step.form or step.op
            raise BrklabError(f"{self._image.name} has no {wanted} function; it has {has}")
        return function
