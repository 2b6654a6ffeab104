"""Steps as C statements, over the helpers that the program's template defines."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from brklab._allocator.call import POOLS, Function, Role
from brklab._allocator.model import Allocator
from brklab._checks.rules.placement import alignment_due
from brklab._report.reproducer.prototypes import (
    NUMBERS,
    callee,
    identifier,
    parameter_types,
    prototype,
)
from brklab._trace.forms import release_of
from brklab._trace.ops import format_size
from brklab._trace.steps import Step

_FIXED: dict[str, str] = {"out": "&out"} | {
    role: text
    for index, roles in enumerate(POOLS)
    for role, text in zip(roles, (f"POOL({index})", "POOL_SIZE", f"POOL_END({index})"), strict=True)
}


def _aligned(asked: int) -> dict[str, str]:
    return {"alignment": format_size(asked)} if asked else {}


class Calls:
    """The writer of one program's calls. It records what they need: `helpers`, `forms`,
    declarations, and block `variables`, each with the number of names that stand for it. Loops
    that leave blocks live need `spare_blocks` more.

    With `must_fail`, the program cannot see the heap, so any block for a wrapped size is the fault.
    """

    def __init__(self, allocator: Allocator, check: str, *, must_fail: bool) -> None:
        self._allocator, self._check, self._must_fail = allocator, check, must_fail
        self.helpers: set[str] = set()
        self.forms: set[str] = set()
        self.variables = Counter[str]()
        self._variable_of: dict[str, str] = {}
        self._declared: dict[str, str] = {}
        self.spare_blocks = 0
        self._makers: dict[str, tuple[str, int]] = {}

    def declarations(self) -> list[str]:
        return list(self._declared.values())

    def _argument(self, role: Role | int, word: str, kind: str, values: dict[str, str]) -> str:
        """`kind` is the parameter's type. Addresses are cast to it, unless C needs no cast."""
        if isinstance(role, str):
            self.helpers |= {role} - values.keys()
            allocator = self._allocator
            constants = {"alignment": allocator.alignment, "block_size": allocator.block_size}
            text = values.get(role) or _FIXED.get(role) or str(constants.get(role, role))
            if role in NUMBERS:
                return text
        elif word[0] == "&":
            text = identifier(word[1:].strip())
            self._declared.setdefault(text, f"extern char {text}[]")
        elif role and kind.endswith("*"):
            return f"({kind}){format_size(role)}"
        else:
            return format_size(role)
        return text if kind == "void *" else f"({kind}){text}"

    def _returned(self, function: Function, kind: str, values: dict[str, str]) -> str:
        self._declared.setdefault(function.name, prototype(function, kind))
        self.forms.add(function.form)
        # A preset may pass more than this version of the function takes.
        typed = zip(function.spelled, parameter_types(function, kind), strict=False)
        arguments = [self._argument(role, word, each, values) for (role, word), each in typed]
        return f"{callee(function)}({', '.join(arguments)})"

    def _call(self, function: Function, kind: str, **values: str) -> str:
        """An expression for the block that the call gives, or for what else it returns."""
        call, status = self._returned(function, kind, values), self._status(function)
        if "out" in function.arguments:
            return f"({call} == {status} ? out : NULL)" if status else f"(out = NULL, {call}, out)"
        result = function.result_type
        gives_address = kind in ("alloc", "context")
        return (
            f"(void *){call}" if gives_address and result and result.spelling != "void *" else call
        )

    @staticmethod
    def _status(function: Function) -> str:
        """The value that means success, if there is one."""
        result = function.result_type
        if function.passes is None:
            return ""
        unsigned = result and not result.signed
        return format_size(function.passes) if unsigned else str(function.shown(function.passes))

    def _checked(self, function: Function, kind: str, **values: str) -> str:
        """A statement for a call that gives no block."""
        call, status = self._call(function, kind, **values), self._status(function)
        return (
            f'require({call} == {status}, "{callee(function)} failed");' if status else f"{call};"
        )

    def current_break(self) -> str:
        return self._call(self._allocator.functions["sbrk"], "sbrk", size="0")

    def usable_size(self) -> str:
        function = self._allocator.usable_size
        return self._call(function, "usable_size", pointer="start") if function else ""

    def self_check(self) -> str:
        """A condition that holds when the allocator's own check fails."""
        if not (function := self._allocator.self_check):
            return ""
        call, status = self._call(function, "self_check"), self._status(function)
        return f"{call} != {status}" if status else f"!{call}"

    def body(self, steps: Sequence[Step]) -> list[str]:
        lines = [
            f"context = {self._call(function, 'context')};"
            if function.gives_context
            else self._checked(function, "init")
            for function in self._allocator.init
        ]
        if any(function.gives_context for function in self._allocator.init):
            self.helpers.add("context")
        group, live = len(lines), dict[str, None]()
        for index, step in enumerate(steps):
            if step.op == "repeat":
                lines[group:] = self._loop(lines[group:], step.size, list(live))
                group, live = len(lines), {}
            else:
                lines += self._statements(step, last=index == len(steps) - 1)
                live.pop(step.block, None)
                live |= {step.name: None} if step.name and step.op != "realloc" else {}
        return lines

    def _loop(self, lines: list[str], times: int, left_live: list[str]) -> list[str]:
        if not times:
            return lines
        self.spare_blocks += (times + 1) * len(left_live)
        renewals = [f"{self._variable_of[name]} = spare++;" for name in left_live]
        loop = f"for (int round = 0; round <= {times}; round++) {{"
        return [loop, *(f"    {line}" for line in (*renewals, *lines)), "}"]

    def take(self) -> str:
        """An allocation of `size` bytes."""
        return self._call(self._allocator.functions["alloc"], "alloc", size="size")

    def figure(self, function: Function) -> str:
        """An expression for one of the allocator's statistics."""
        if "out" not in function.arguments:
            return f"(uint32_t){self._returned(function, 'usable_size', {})}"
        self.helpers.add("figures")
        word, result = f"figures.word[{function.word}]", function.result_type
        returns_it = result.size > 8 if result else "mallinfo" in function.name
        if not returns_it:
            return f"({self._returned(function, 'init', {'out': '(void *)&figures'})}, {word})"
        rest = ", ".join(str(role) for role in function.arguments[1:])
        self.helpers.update(map(str, function.arguments[1:]))
        parameters = ", ".join(["void *"] * (len(function.arguments) - 1)) or "void"
        self._declared[function.name] = f"struct figures {callee(function)}({parameters})"
        return f"(figures = {callee(function)}({rest}), {word})"

    def probe(self, size: str) -> list[str]:
        """An arena's next block starts at its cursor, and so shows one that cannot be read."""
        call = self._call(self._allocator.functions["alloc"], "alloc", size="probe")
        return [f"size_t probe = {size};", self._use("got", self._new(""), call, "probe")]

    def _new(self, name: str) -> str:
        """A name gets its variable back, unless realloc has given that block another name too."""
        variable = self._variable_of.get(name)
        if variable is None or self.variables[variable] > 1:
            plain = re.fullmatch(r"[a-z][0-9]*", name) and name not in self.variables
            variable = name if plain else f"block{len(self.variables) + 1}"
            self.variables[variable] = 0
        if name:
            self._name(name, variable)
        return variable

    def _name(self, name: str, variable: str) -> None:
        if former := self._variable_of.get(name):
            self.variables[former] -= 1
        self._variable_of[name] = variable
        self.variables[variable] += 1

    def _use(self, helper: str, *arguments: str, end: str = ";") -> str:
        self.helpers.add(helper)
        return f"{helper}({', '.join(arguments)}){end}"

    def _statements(self, step: Step, *, last: bool) -> Iterator[str]:
        functions, size = self._allocator.functions, format_size(step.size)
        old = self._variable_of.get(step.block, "")
        if step.op == "refuse_brk":
            yield "refuse_next = 1;"
        elif step.op == "steal":
            yield self._use("got", self._new(""), self._use("steal", size, end=""), size)
        elif step.op == "sbrk":
            call = self._call(functions["sbrk"], "sbrk", size=size)
            if last and self._check == "errno":
                call = self._use("sets_errno", f"(errno = 0, {call})", "(void *)-1", end="")
            yield self._use("moved", call, size)
        elif step.op == "trim":
            yield f"{self._call(functions['trim'], 'trim')};"
            yield self._use("check_heap")
        elif step.op == "free" and old:
            yield from self._release(step, old)
        elif step.op == "free":
            yield self._checked(functions["free"], "free", pointer="NULL", size="0")
            yield self._use("check_heap")
        else:
            yield self._allocation(step, old, last=last)

    def _release(self, step: Step, old: str) -> Iterator[str]:
        maker, asked = self._makers[old]
        if function := self._allocator.function("free", release_of(maker, step.form)):
            values = {"pointer": f"{old}->start", "size": f"{old}->size", **_aligned(asked)}
            yield from (f"if ({old}->start)", f"    {self._checked(function, 'free', **values)}")
            yield self._use("freed", old)

    def _allocation(self, step: Step, old: str, *, last: bool) -> str:
        allocator = self._allocator
        function = allocator.function(step.op, step.form) or allocator.functions["alloc"]
        size = format_size(step.size if "size" in function.arguments else allocator.block_size)
        extra = format_size(step.extra)
        asked = (
            self._makers[old][1] if old and "alignment" in function.arguments else step.alignment
        )
        values = {"pointer": f"{old}->start", "old_size": f"{old}->size"} if old else {}
        values = {"pointer": "NULL", "size": size, "count": extra} | values | _aligned(asked)
        call = self._call(function, "alloc", **values)
        wanted = f"{extra}ull * {size}" if "count" in step.operation.operands else size
        if last:
            call = self._expectation(step, call, wanted, asked)
        if not old:
            variable = self._new(step.name)
            self._makers[variable] = function.form, asked
            return self._use("got", variable, call, wanted)
        if step.name:
            self._name(step.name, old)
        self.helpers.add("got")
        return self._use("resized", old, call, wanted)

    def _expectation(self, step: Step, call: str, wanted: str, asked: int) -> str:
        """The failing call, inside the check that concerns that call alone."""
        if self._check == "not-zeroed":
            return self._use("must_be_zero", call, wanted, end="")
        if self._check == "no-progress":
            return self._use("must_succeed", call, end="")
        if self._check == "errno":
            return self._use("sets_errno", f"(errno = 0, {call})", "NULL", end="")
        if self._check == "null-new":
            return self._use("never_null", call, end="")
        if self._check == "size-wrap" and self._must_fail:
            return self._use("must_fail", call, end="")
        if self._check == "alignment":
            due = alignment_due(self._allocator.alignment, asked, step.wanted)
            return self._use("must_be_aligned", call, format_size(due), end="")
        return call
