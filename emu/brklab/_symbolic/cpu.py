"""A CPU whose registers hold values that may be open. It runs p-code along one path."""

from collections import Counter
from collections.abc import Callable, Mapping

from brklab._image.target import Target
from brklab._machine.convention import C, Convention
from brklab._symbolic.arithmetic import BINARY, DIVISIONS, UNARY, divide
from brklab._symbolic.effort import Effort
from brklab._symbolic.lifter import Instruction, Lifter, Operation, Place
from brklab._symbolic.memory import Memory
from brklab._symbolic.path import Broken, Unfinished
from brklab._symbolic.terms import Value, and_, mask, or_, shl, shr
from brklab._words import signed

Hook = Callable[["Cpu"], None]
"""It runs in place of the function at its address, and returns for it."""

_JUMPS = "BRANCH", "CALL", "CBRANCH"
_INDIRECT_JUMPS = "BRANCHIND", "CALLIND", "RETURN"
_MODE = "tb"
_TURNS, _TURNS_OF_KNOWN_LOOP = 70, 2


class Cpu:
    """`pc` is a code pointer. `trap` serves a system call, by its interrupt number.

    An instruction that branches on open numbers too often joins the `loops`. Later paths leave it
    sooner, since it cannot be finished anyway. `settings` are those of the target's `Pcode`.
    """

    def __init__(
        self,
        target: Target,
        lifter: Lifter,
        memory: Memory,
        hooks: Mapping[int, Hook],
        trap: Callable[["Cpu", int], None],
        loops: set[int],
    ) -> None:
        self.target, self.memory, self.path = target, memory, memory.path
        self._lifter, self._hooks, self._trap, self._loops = lifter, hooks, trap, loops
        self._locals: dict[int, Value] = {}
        self.settings: dict[str, Value] = {}
        self._turns = Counter[int]()
        self.pc = 0

    def register(self, name: str) -> Value:
        return self._read(self._lifter.registers[name])

    def set_register(self, name: str, value: Value) -> None:
        self._write(self._lifter.registers[name], value)

    @property
    def sp(self) -> int:
        return self.path.pin(self.register(self.target.registers.sp))

    def word_at(self, place: str | int) -> Value:
        """In a register, or at an address."""
        return self.register(place) if isinstance(place, str) else self.memory.load(place, 4)

    def set_word_at(self, place: str | int, value: Value) -> None:
        if isinstance(place, str):
            self.set_register(place, value)
        else:
            self.memory.store(place, 4, value)

    def argument(self, index: int, convention: Convention = C) -> Value:
        """At a function's first instruction."""
        return self.word_at(convention.place(self.target, self.sp, index))

    def return_point(self) -> tuple[int, int]:
        """At a function's first instruction: where it will return to, and with which sp."""
        link, sp = self.target.registers.link, self.sp
        return self.path.pin(self.word_at(link or sp)), sp if link else sp + 4

    def return_now(self, *results: Value) -> None:
        """At a function's first instruction, return in its place."""
        registers = self.target.registers
        self.pc, sp = self.return_point()
        self.set_register(registers.sp, sp)
        for name, value in zip(registers.arguments or [registers.result], results, strict=False):
            self.set_register(name, value)

    def run_until(self, end: int, *, past_hook: bool = False) -> None:
        """With `past_hook`, the function at `pc` runs in spite of its own hook."""
        if past_hook:
            self._step()
        while self.pc != end:
            self.memory.effort.spend(Effort.OF_INSTRUCTION)
            if hook := self._hooks.get(self.pc):
                hook(self)
            else:
                self._step()

    def _step(self) -> None:
        pc, decisions = self.pc, len(self.path.decisions)
        address = self.target.instruction(pc)
        if not self.memory.holds_code(address):
            raise Broken("crash")
        if has_modes := self.target.code.thumb_jump is not None:
            self.set_register(_MODE, pc - address)
        instruction = self._lifter.instruction(pc)
        if (destination := self._execute(instruction)) is None:
            self.pc = pc + instruction.size
        else:
            thumb = self.path.pin(self.register(_MODE)) if has_modes else 0
            self.pc = destination | thumb
        if len(self.path.decisions) > decisions:
            self._turns[pc] += 1
            if self._turns[pc] > (_TURNS_OF_KNOWN_LOOP if pc in self._loops else _TURNS):
                self._loops.add(pc)
                self.pc = pc
                raise Unfinished("a loop that depends on the open numbers")

    def _read(self, place: Place) -> Value:
        space, at, bits, shift, is_part = place
        if space == "local":
            whole = self._locals.get(at, 0)
            return and_(shr(whole, shift), mask(bits)) if is_part else whole
        return at & mask(bits) if space == "const" else self.memory.load(at, bits // 8)

    def _write(self, place: Place, value: Value) -> None:
        space, at, bits, shift, is_part = place
        if space == "ram":
            self.memory.store(at, bits // 8, value)
            return
        if is_part:
            rest = and_(self._locals.get(at, 0), ~(mask(bits) << shift))
            value = or_(rest, shl(value, shift, max(shift + bits, 32)))
        self._locals[at] = value

    def _execute(self, instruction: Instruction) -> int | None:
        """Gives the address that it jumps to, if it does."""
        read, operations, index = self._read, instruction.operations, 0
        while index < len(operations):
            name, output, inputs = operation = operations[index]
            index += 1
            if output and (binary := BINARY.get(name)):
                a, b = inputs
                self._write(output, binary(read(a), read(b), a.bits, output.bits))
            elif output and (unary := UNARY.get(name)):
                self._write(output, unary(read(inputs[0]), inputs[0].bits, output.bits))
            elif name in _JUMPS:
                if name == "CBRANCH" and not self.path.decide(read(inputs[1])):
                    continue
                if inputs[0].space == "ram":
                    return inputs[0].at
                index += signed(inputs[0].at) - 1
            elif name in _INDIRECT_JUMPS:
                return self.path.pin(read(inputs[0]))
            elif name in self.target.pcode.traps:
                number = self.target.pcode.traps[name] or self.path.pin(read(inputs[0]))
                self._trap(self, number)
                return None
            else:
                result = self._other(operation)
                if output:
                    self._write(output, result)
        return None

    def _other(self, operation: Operation) -> Value:
        (name, output, inputs), pcode = operation, self.target.pcode
        values = [self._read(place) for place in inputs]
        if name == "LOAD" and output:
            return self.memory.load(values[0], output.bits // 8)
        if name in DIVISIONS:
            is_signed, part = DIVISIONS[name]
            return divide(self.path, values[0], values[1], inputs[0].bits, signed=is_signed)[part]
        if name == "STORE":
            self.memory.store(values[0], inputs[1].bits // 8, values[1])
        elif name in pcode.sets:
            setting, default = pcode.sets[name]
            self.settings[setting] = values[0] if values else default
        elif name in pcode.gets:
            return self.settings.get(pcode.gets[name], 0)
        elif name in pcode.true:
            return 1
        elif name in pcode.faults:
            raise Broken("crash")
        elif name not in pcode.idle:
            raise self._lifter.unmodelled(self.pc)
        return 0
