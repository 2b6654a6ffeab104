"""How one of a guest's functions is called, and how its result is read."""

from collections.abc import Callable, Mapping
from typing import Literal

from msgspec import Struct

from brklab._machine.convention import C, Convention, GoConvention
from brklab._machine.cpu import Machine
from brklab._words import WORD_MAX

Role = Literal[
    "size", "pointer", "count", "alignment", "hint", "context", "scratch", "pool", "pool_size",
    "pool_end", "regions",
]  # fmt: skip
"""What to pass for one argument.

context: what the init call returned. scratch: a pointer to spare bytes. regions: a pointer to a
table of {start, size} pairs that holds the pool and ends in zeros. pool_end: the address above it.
"""

PER_CALL: tuple[Role, ...] = ("size", "pointer", "count", "alignment", "hint")
"""The roles whose values differ from call to call."""


class Returned(Struct, frozen=True):
    """A result that is returned. Only the bits in `mask` count: a C bool sets one byte on 386."""

    mask: int = WORD_MAX


class StoredAt(Struct, frozen=True):
    """A result that is stored where the `role` argument points, if the call returns `success`."""

    role: Role
    success: int = 0


NO_RESULT = Returned(mask=0)


class Function(Struct, frozen=True):
    """A function in an image, ready to be called, traced or written as C.

    `arguments` are roles or constants, and `written` has them as the adapter spells them. An init
    call with `gives_context` must not return 0. A self-check is sound if its result is `passes`,
    or anything but 0 if that is None. A Go function that `gives_size` has that as a second result.
    """

    name: str
    address: int
    arguments: tuple[Role | int, ...] = ()
    gives_context: bool = False
    written: tuple[str, ...] = ()
    result: Returned | StoredAt = Returned()
    passes: int | None = None
    convention: Convention = C
    gives_size: bool = False

    @property
    def spelled(self) -> list[tuple[Role | int, str]]:
        """Each argument with its spelling, which matters for `&symbol`."""
        known = len(self.written) == len(self.arguments)
        words = self.written if known else map(str, self.arguments)
        return list(zip(self.arguments, words, strict=True))

    def prepare_call(self, machine: Machine, values: Mapping[Role, int], stack_top: int) -> None:
        """Put the arguments in place. `values` has one for each role that the function takes."""
        arguments = [role if isinstance(role, int) else values[role] for role in self.arguments]
        self.convention.prepare_call(machine, arguments, stack_top)

    def read_arguments(self, machine: Machine) -> dict[Role, int]:
        """At the function's first instruction, the value of each role."""
        return {
            role: self.convention.argument(machine, index)
            for index, role in enumerate(self.arguments)
            if isinstance(role, str)
        }

    def read_result(self, machine: Machine, values: Mapping[Role, int]) -> int:
        """At the return address of a call that was given `values`."""
        rule, returned = self.result, self.convention.result(machine)
        if isinstance(rule, Returned):
            return returned & rule.mask
        return machine.peek(values[rule.role]) or 0 if returned == rule.success else 0

    def read_size(self, machine: Machine) -> int | None:
        """At the return address, the size of the block if the function tells it."""
        go = self.convention
        return go.result(machine, 1) if self.gives_size and isinstance(go, GoConvention) else None

    def as_c(self, callee: str, spell: Callable[[Role | int, str], str]) -> str:
        """The call as a C expression. `spell` writes one of the `spelled` arguments."""
        return f"{callee}({', '.join(spell(role, word) for role, word in self.spelled)})"

    def is_sound(self, result: int) -> bool:
        return bool(result) if self.passes is None else result == self.passes

    def sound_in_c(self, word: str) -> str:
        """`is_sound` as a C expression, of the whole `word` that the call returned."""
        assert isinstance(self.result, Returned)
        test = "!= 0" if self.passes is None else f"== {self.passes}u"
        return f"(({word} & {self.result.mask}u) {test})"
