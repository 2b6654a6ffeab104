"""Where C and Go put a function's arguments and results.

Arguments are read at the function's first instruction, and the result at its return address.
"""

import struct
from collections.abc import Sequence

from msgspec import Struct

from brklab._image.plan9_abi import plan9_abi
from brklab._image.target import Target
from brklab._machine.cpu import Machine
from brklab._words import WORD_MAX

_FRAME_REACH = 256
_GO_RESULTS = 2

Place = str | int
"""Where a word is: a register's name, or an address."""


def _word_at(machine: Machine, place: Place) -> int:
    return machine.register(place) if isinstance(place, str) else machine.peek(place) or 0


def return_point(machine: Machine) -> tuple[int, int]:
    """At a function's first instruction: where it will return to, and with which sp."""
    sp = machine.sp
    if link := machine.target.registers.link:
        return machine.register(link), sp
    return machine.peek(sp) or 0, sp + 4


class CConvention(Struct, frozen=True):
    """The target's C ABI: arguments in its registers and then on the stack."""

    def prepare_call(self, machine: Machine, arguments: Sequence[int], stack_top: int) -> None:
        """Set up a call that returns to the machine's `home`."""
        machine.prepare_call(arguments, stack_top)

    def place(self, target: Target, sp: int, index: int) -> Place:
        registers = target.registers
        if index < len(registers.arguments):
            return registers.arguments[index]
        return sp + 4 * (index - len(registers.arguments) + (0 if registers.link else 1))

    def result_place(self, target: Target, sp: int, index: int = 0) -> Place:
        return target.registers.result

    def argument(self, machine: Machine, index: int) -> int:
        return _word_at(machine, self.place(machine.target, machine.sp, index))

    def result(self, machine: Machine) -> int:
        return machine.result

    def return_now(self, machine: Machine, value: int) -> None:
        """From a hook on a function's first instruction, return in its place."""
        machine.return_now(value & WORD_MAX)


class GoConvention(Struct, frozen=True):
    """Go's ABI on 32-bit CPUs: arguments on the stack, and the result `result_at` bytes up."""

    result_at: int = 0

    def prepare_call(self, machine: Machine, arguments: Sequence[int], stack_top: int) -> None:
        """Set up a call that returns to the machine's `home`. The results lie below `stack_top`."""
        registers, words = machine.target.registers, [machine.home, *arguments]
        sp = stack_top - 4 * (len(words) + _GO_RESULTS)
        machine.memory.write(sp, struct.pack(f"<{len(words)}I", *words))
        machine.set_register(registers.sp, sp)
        if registers.link:
            machine.set_register(registers.link, machine.home)

    def place(self, target: Target, sp: int, index: int) -> Place:
        return sp + 4 + 4 * index

    def result_place(self, target: Target, sp: int, index: int = 0) -> Place:
        first_argument = sp + (4 if target.registers.link else 0)
        return first_argument + self.result_at + 4 * index

    def argument(self, machine: Machine, index: int) -> int:
        return _word_at(machine, self.place(machine.target, machine.sp, index))

    def result(self, machine: Machine, index: int = 0) -> int:
        return _word_at(machine, self.result_place(machine.target, machine.sp, index))


class GoClosure(GoConvention, frozen=True):
    """A Go closure, whose arguments are the variables that it captured, in order of first use."""

    def argument(self, machine: Machine, index: int) -> int:
        closure = machine.register(plan9_abi(machine.target.name).go.closure)
        word = machine.peek(closure + 4 + 4 * index) or 0
        # A variable that is assigned to is captured by its address, in the closure's own frame.
        return machine.peek(word) or 0 if abs(word - closure) < _FRAME_REACH else word


Convention = CConvention | GoConvention
C = CConvention()
