"""From a step to the call that one allocator takes for it."""

from typing import cast

from msgspec import Struct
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

_PLANS_KEPT = 1 << 12


class Bound(Struct, gc=False):
    """A function with the values for its roles. The `call` has no result yet."""

    function: Function
    values: dict[Role, int]
    call: Call


class Binder:
    """For one guest. `objections` say why some steps made no call."""

    def __init__(self, guest: Guest) -> None:
        self._image, self._allocator = guest.image, guest.allocator
        self.objections: dict[str, None] = {}
        self._plans: dict[tuple[object, ...], Bound] = {}

    def bind(self, step: Step, old: Block | None, cursor: int = 0, number: int = 0) -> Bound | None:
        """`old` is the block that the step takes. None if no call may be made."""
        maker = old.made.form if old else None
        # Go never frees an empty block.
        if step.op == "free" and step.block and (not old or (self._allocator.go and not old.size)):
            return None
        key = step.op, step.form, step.size, step.extra, maker
        if (plan := self._plans.get(key)) is None:
            if (plan := self._plan(step, maker)) is None:
                return None
            if len(self._plans) >= _PLANS_KEPT:
                self._plans.clear()
            self._plans[key] = plan
        function, call = plan.function, plan.call
        values = {**plan.values, "hint": cursor + call.distance & WORD_MAX}
        if old is None:
            return Bound(function, values, replace(call, step=number, name=step.name))
        size, name = (old.size, old.name) if call.op == "free" else (call.size, step.name)
        alignment = call.alignment
        values["size"], values["pointer"], values["old_size"] = size, old.start, old.size
        # Rust's and C++'s calls are told the alignment that the block was made with.
        if old.made.alignment and not alignment and "alignment" in function.arguments:
            alignment = values["alignment"] = old.made.alignment
        call = replace(
            call, step=number, size=size, pointer=old.start, alignment=alignment, name=name
        )
        return Bound(function, values, call)

    def _plan(self, step: Step, maker: str | None) -> Bound | None:
        """All that does not depend on which block it is. `maker` is the form that gave that."""
        step, function = self._adapted(step, maker)
        if function is None:
            return None
        entry, count, alignment = (
            self._image.entry_site(function.address),
            step.count,
            step.alignment,
        )
        op, distance, form = cast(Op, step.op), step.distance, function.form
        call = Call(
            0, op, entry, None, step.size, 0, count, alignment, distance=distance, form=form
        )
        values: dict[Role, int] = {"size": step.size, "pointer": 0, "count": count, "old_size": 0}
        if "alignment" in step.operation.operands:
            values["alignment"] = alignment
        return Bound(function, values, call)

    def _adapted(self, step: Step, maker: str | None) -> tuple[Step, Function | None]:
        """The step as this allocator takes it, and its function; or None if no call may be made."""
        allocator = self._allocator
        if step.op == "free":
            step = replace(step, form=release_of(maker or "", step.form))
            if step.form:
                return step, allocator.function("free", step.form)
        if step.op == "realloc" and is_new(maker or ""):
            raise BrklabError("a block from operator new cannot be passed to realloc")
        if OPERATIONS[step.op].plainer and not allocator.function(step.op):
            step = replace(step, op="reserve")
        function = self._function(step)
        if "size" not in function.arguments and step.op == "alloc":
            step = replace(step, size=max(step.size, allocator.block_size))
        if objection := allocator.objection(step):
            self.objections[f"illegal calls were not made: {objection}"] = None
            return step, None
        return step, None if maker is None and "old_size" in function.arguments else function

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
