"""Steps as C statements, over the helpers that the program's template defines."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from brklab._allocator.call import Function, Returned, Role
from brklab._allocator.model import Allocator
from brklab._errors import BrklabError
from brklab._trace.ops import OPERATIONS, format_size
from brklab._trace.steps import Step

_PARAMETERS = {
    "size": "size_t size",
    "count": "size_t count",
    "alignment": "size_t alignment",
    "pool_size": "size_t pool_size",
}
_RESULTS = {"free": "void ", "init": "void ", "trim": "int ", "int": "int ", "bool": "_Bool "}
_FIXED = {"pool": "memory", "pool_size": "HEAP_END", "pool_end": "memory + HEAP_END"}


class NoReproducer(BrklabError):
    """The message says why a plain program cannot show this fault."""


def _identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise NoReproducer(f"{name} is not a name that C can use")
    return name


def prototype(function: Function, kind: str) -> str:
    """Every argument is a word, so the types need only be of the right kind."""
    types = _PARAMETERS | ({"size": "ptrdiff_t increment"} if kind == "sbrk" else {})
    parameters = [
        f"{'void *' if word[0] == '&' else 'size_t '}argument{index + 1}"
        if isinstance(role, int)
        else types.get(role, f"void *{role}")
        for index, (role, word) in enumerate(function.spelled)
    ]
    result = "size_t " if kind == "usable_size" else _RESULTS.get(kind, "void *")
    return f"{result}{_identifier(function.name)}({', '.join(parameters) or 'void'})"


class Calls:
    """The writer of one program's calls. It records what they need: `helpers`, declarations, and
    block `variables`, each with the number of names that stand for it.

    With `must_fail`, the program cannot see the heap, so any block for a wrapped size is the fault.
    """

    def __init__(self, allocator: Allocator, check: str, *, must_fail: bool) -> None:
        self._allocator, self._check, self._must_fail = allocator, check, must_fail
        self.helpers: set[str] = set()
        self.variables = Counter[str]()
        self._variable_of: dict[str, str] = {}
        self._declared: dict[str, str] = {}

    def declarations(self) -> list[str]:
        return list(self._declared.values())

    def _call(self, function: Function, kind: str, **values: str) -> str:
        def spell(role: Role | int, word: str) -> str:
            if isinstance(role, str):
                self.helpers.add(role)
                return values.get(role) or _FIXED.get(role, role)
            if word[0] != "&":
                return format_size(role)
            name = _identifier(word[1:].strip())
            self._declared[name] = f"extern char {name}[]"
            return name

        self._declared.setdefault(function.name, prototype(function, kind))
        return function.as_c(function.name, spell)

    def current_break(self) -> str:
        return self._call(self._allocator.functions["sbrk"], "sbrk", size="0")

    def usable_size(self) -> str:
        function = self._allocator.usable_size
        return self._call(function, "usable_size", pointer="start") if function else ""

    def self_check(self) -> str:
        """A condition that holds when the allocator's own check fails."""
        if not (function := self._allocator.self_check):
            return ""
        call = self._call(function, "int" if function.result == Returned() else "bool")
        if function.passes is None:
            return f"!{call}"
        return f"{call} != (int){format_size(function.passes)}"

    def body(self, steps: Sequence[Step]) -> list[str]:
        lines = [
            f"context = {self._call(function, 'context')};"
            if function.gives_context
            else f"{self._call(function, 'init')};"
            for function in self._allocator.init
        ]
        if any(function.gives_context for function in self._allocator.init):
            self.helpers.add("context")
        group = len(lines)
        for index, step in enumerate(steps):
            if step.op == "repeat":
                loop = f"for (int round = 0; round <= {step.size}; round++) {{"
                lines[group:] = [loop, *(f"    {line}" for line in lines[group:]), "}"]
                group = len(lines)
            else:
                lines += self._statements(step, last=index == len(steps) - 1)
        return lines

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
            yield self._use("moved", self._call(functions["sbrk"], "sbrk", size=size), size)
        elif step.op == "trim":
            yield f"{self._call(functions['trim'], 'trim')};"
            yield self._use("check_heap")
        elif step.op == "free" and old:
            call = self._call(
                functions["free"], "free", pointer=f"{old}->start", size=f"{old}->size"
            )
            yield from (f"if ({old}->start)", f"    {call};", self._use("freed", old))
        elif step.op == "free":
            yield f"{self._call(functions['free'], 'free', pointer='NULL', size='0')};"
            yield self._use("check_heap")
        else:
            yield self._allocation(step, old, last=last)

    def _allocation(self, step: Step, old: str, *, last: bool) -> str:
        functions = self._allocator.functions
        function = next((each for op, each in functions.items() if op == step.op), None)
        size, extra = format_size(step.size), format_size(step.extra)
        pointer = f"{old}->start" if old else "NULL"
        call = self._call(
            function or functions["alloc"],
            "alloc",
            size=size,
            count=extra,
            alignment=extra,
            pointer=pointer,
        )
        wanted = f"{extra}ull * {size}" if "count" in OPERATIONS[step.op].operands else size
        if last:
            call = self._expectation(step, call, wanted)
        if not old:
            return self._use("got", self._new(step.name), call, wanted)
        if step.name:
            self._name(step.name, old)
        self.helpers.add("got")
        return self._use("resized", old, call, wanted)

    def _expectation(self, step: Step, call: str, wanted: str) -> str:
        """The failing call, inside the check that concerns that call alone."""
        if self._check == "not-zeroed":
            return self._use("must_be_zero", call, wanted, end="")
        if self._check == "no-progress":
            return self._use("must_succeed", call, end="")
        if self._check == "size-wrap" and self._must_fail:
            return self._use("must_fail", call, end="")
        if self._check == "alignment":
            promised = min(self._allocator.alignment, 1 << max(step.wanted.bit_length() - 1, 0))
            if step.alignment.bit_count() == 1:
                promised = max(self._allocator.alignment, step.extra)
            return self._use("must_be_aligned", call, format_size(promised), end="")
        return call
