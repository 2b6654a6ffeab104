"""How one of a guest's functions is called, and how its result is read."""

from collections.abc import Mapping
from functools import cached_property
from typing import Literal, get_args

from msgspec import Struct

from brklab._image.model import CType, Prototype
from brklab._machine.convention import C, Convention, GoConvention
from brklab._machine.cpu import Machine
from brklab._words import WORD_MAX

Role = Literal[
    "size", "pointer", "count", "alignment", "old_size", "hint", "out", "context", "scratch",
    "block_size", "regions", "pool", "pool_size", "pool_end", "pool2", "pool2_size", "pool2_end",
    "pool3", "pool3_size", "pool3_end",
]  # fmt: skip
"""What to pass for one argument.

out: where the call stores its block. context: what the init call gave. scratch: a pointer to spare
bytes. regions: a pointer to a table of {start, size} pairs that holds the pools and ends in zeros.
pool_end: the address above the pool.
"""

PER_CALL: tuple[Role, ...] = ("size", "pointer", "count", "alignment", "old_size", "hint", "out")
"""The roles whose values differ from call to call."""
FIXED: tuple[Role, ...] = tuple(role for role in get_args(Role) if role not in PER_CALL)
POOLS: tuple[tuple[Role, Role, Role], ...] = (
    ("pool", "pool_size", "pool_end"),
    ("pool2", "pool2_size", "pool2_end"),
    ("pool3", "pool3_size", "pool3_end"),
)
FigureKind = Literal["free_bytes", "used_bytes", "largest_free", "least_free"]
FIGURES: tuple[FigureKind, ...] = get_args(FigureKind)
"""What a statistics function may tell. `least_free` is the fewest bytes that were ever free."""
_WORD = CType("", "size_t")


class Function(Struct, frozen=True, dict=True):
    """A function in an image, ready to be called, traced or written as C.

    `arguments` are roles or constants, and `written` has them as the adapter spells them. Only the
    bits in `mask` of what it returns count, since a narrow result sets part of a register on 386.
    That is a status if the call `passes` with one value of it. An init call with `gives_context`
    must not give 0. A Go function that `gives_size` has that as a second result. `form` is as in a
    `Step`, and `symbol` is the name for the linker. A result given through `out` is `word` words
    into it.
    """

    name: str
    address: int
    arguments: tuple[Role | int, ...] = ()
    gives_context: bool = False
    written: tuple[str, ...] = ()
    mask: int = WORD_MAX
    passes: int | None = None
    convention: Convention = C
    gives_size: bool = False
    form: str = ""
    prototype: Prototype | None = None
    symbol: str = ""
    word: int = 0

    @property
    def spelled(self) -> list[tuple[Role | int, str]]:
        """Each argument with its spelling, which matters for `&symbol`."""
        known = len(self.written) == len(self.arguments)
        words = self.written if known else map(str, self.arguments)
        return list(zip(self.arguments, words, strict=True))

    @cached_property
    def typed(self) -> list[tuple[Role | int, CType]]:
        """Each argument with its type, which is a word unless debug information says otherwise."""
        known = [kind for _, kind in self.prototype.parameters] if self.prototype else []
        return list(zip(self.arguments, known + [_WORD] * len(self.arguments), strict=False))

    @property
    def result_type(self) -> CType | None:
        """None for a void function, and where there is no debug information."""
        return self.prototype.result if self.prototype else None

    @property
    def unchecked_status(self) -> CType | None:
        """The type of a number that it returns, if no value of that is known to mean success."""
        kind = self.result_type
        return kind if kind and not kind.is_pointer and self.passes is None else None

    @property
    def needs_whole_multiples(self) -> bool:
        """C11 lets aligned_alloc insist on a size that is a multiple of the alignment."""
        return "aligned_alloc" in (self.form, self.name)

    @cached_property
    def _largest(self) -> dict[Role | int, int]:
        most_first = sorted(self.typed, key=lambda each: -each[1].largest)
        return {role: kind.largest for role, kind in most_first}

    @cached_property
    def _is_narrow(self) -> bool:
        """Whether each argument takes one word."""
        return not self.prototype or all(kind.size <= 4 for _, kind in self.prototype.parameters)

    def largest(self, role: Role) -> int:
        """The largest value that the role's parameter can hold."""
        return self._largest.get(role, WORD_MAX)

    def slots(self, machine: Machine) -> list[int]:
        """The word at which each argument starts, and then their total. ARM pads 64-bit ones."""
        if self._is_narrow:
            return list(range(len(self.arguments) + 1))
        slots, next_free = [], 0
        for _, kind in self.typed:
            wide = kind.size > 4
            slots.append(next_free + next_free % 2 * (wide and bool(machine.target.registers.link)))
            next_free = slots[-1] + 1 + wide
        return [*slots, next_free]

    def prepare_call(self, machine: Machine, values: Mapping[Role, int], stack_top: int) -> None:
        """Put the arguments in place. `values` has one for each role that the function takes."""
        words = [role if isinstance(role, int) else values[role] for role in self.arguments]
        if not self._is_narrow:
            *slots, total = self.slots(machine)
            placed = dict(zip(slots, words, strict=True))
            words = [placed.get(slot, 0) for slot in range(total)]
        if "out" in self.arguments:
            machine.memory.set_word(values["out"] + 4 * self.word, 0)
        self.convention.prepare_call(machine, words, stack_top)

    def read_arguments(self, machine: Machine) -> dict[Role, int]:
        """At the function's first instruction, the value of each role."""
        return {
            role: self.convention.argument(machine, slot) & kind.mask
            for slot, (role, kind) in zip(self.slots(machine), self.typed, strict=False)
            if isinstance(role, str)
        }

    def read_status(self, machine: Machine) -> int:
        """At the return address, what the function itself returned."""
        return self.convention.result(machine) & self.mask

    def read_result(self, machine: Machine, values: Mapping[Role, int]) -> int:
        """At the return address of a call that was given `values`: its block, or its answer."""
        status = self.read_status(machine)
        if "out" not in self.arguments:
            return status
        return 0 if self.fails(status) else machine.peek(values["out"] + 4 * self.word) or 0

    def read_size(self, machine: Machine) -> int | None:
        """At the return address, the size of the block if the function tells it."""
        go = self.convention
        return go.result(machine, 1) if self.gives_size and isinstance(go, GoConvention) else None

    def fails(self, status: int) -> bool:
        return self.passes is not None and status != self.passes

    def is_sound(self, result: int) -> bool:
        """For a self-check, which by default passes with anything but 0."""
        return bool(result) if self.passes is None else result == self.passes

    def shown(self, status: int) -> int:
        """A status as its source would write it, such as -1."""
        sign = self.mask + 1 >> 1
        return status - 2 * (status & sign)
