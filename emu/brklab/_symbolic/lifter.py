"""The only pypcode code: machine instructions as p-code, Ghidra's few dozen plain operations."""

from collections.abc import Sequence
from typing import NamedTuple

import pypcode

from brklab._image.disassembly import instruction_text
from brklab._image.model import Image
from brklab._kernel.linux import helper_code
from brklab._symbolic.path import Unfinished

_LONGEST = 16
_ERRORS = pypcode.BadDataError, pypcode.UnimplError, pypcode.LowlevelError
_IT_MASK, _IT = 0xFF00, 0xBF00


class Place(NamedTuple):
    """An operand. A constant or a place in `ram` has its number or address as `at`.

    Otherwise `at` names a register or a temporary, of which this may be only the bits from `shift`.
    """

    space: str
    at: int
    bits: int
    shift: int = 0
    is_part: bool = False


class Operation(NamedTuple):
    """`name` is p-code's own, or that of an operation which only one CPU has."""

    name: str
    output: Place | None
    inputs: tuple[Place, ...]


class Instruction(NamedTuple):
    operations: tuple[Operation, ...]
    size: int


class Lifter:
    """For one image. A code pointer's lowest bit says Thumb, on the CPUs that have it."""

    def __init__(self, image: Image) -> None:
        self._image, self._helpers = image, helper_code(image)
        self._languages = image.target.pcode.languages
        self._contexts: dict[str, pypcode.Context] = {}
        self._instructions: dict[int, Instruction] = {}
        registers = self._context(False).registers
        spans = [(each.offset, each.size) for each in registers.values()]
        self._containers = _containers(spans)
        self.registers = {name.lower(): self._place(each, {}) for name, each in registers.items()}

    def _context(self, thumb: bool) -> pypcode.Context:
        if (language := self._languages[-1 if thumb else 0]) not in self._contexts:
            self._contexts[language] = pypcode.Context(language)
        return self._contexts[language]

    def _place(self, node: pypcode.Varnode, temporaries: dict[int, tuple[int, int]]) -> Place:
        space, bits = node.space.name, 8 * node.size
        if space in ("const", "ram"):
            return Place(space, node.offset, bits)
        is_register = space == "register"
        start, size = (self._containers if is_register else temporaries)[node.offset]
        at = start if is_register else ~start
        return Place("local", at, bits, 8 * (node.offset - start), size != node.size)

    def _code(self, address: int) -> bytes:
        for start, code in self._helpers.items():
            if 0 <= address - start < len(code):
                return code[address - start :]
        return self._image.read(address, _LONGEST)

    def unmodelled(self, pointer: int) -> Unfinished:
        address = self._image.target.instruction(pointer)
        text = instruction_text(self._image, address, thumb=address != pointer)
        return Unfinished(f"the instruction {text}, which is not modelled")

    def instruction(self, pointer: int) -> Instruction:
        if (known := self._instructions.get(pointer)) is None:
            known = self._instructions[pointer] = self._lifted(pointer)
        return known

    def _lifted(self, pointer: int) -> Instruction:
        address = self._image.target.instruction(pointer)
        code, context = self._code(address), self._context(thumb := address != pointer)
        if not code:
            raise Unfinished("code that is not in the file")
        try:
            mark, *found = context.translate(
                code + bytes(_LONGEST), address, max_instructions=1
            ).ops
        except _ERRORS:
            raise self.unmodelled(pointer) from None
        nodes = [node for each in found for node in (each.output, *each.inputs) if node]
        temporaries = _containers([(n.offset, n.size) for n in nodes if n.space.name == "unique"])
        operations = tuple(self._operation(each, temporaries) for each in found)
        size = mark.inputs[0].size
        # A context keeps what one instruction tells it of others. An IT block needs that, and so is
        # lifted at once. A call that changes mode would garble all the code above its target.
        following = pointer + size
        for _ in range(_it_length(code) if thumb else 0):
            following += self.instruction(following).size
        if self._changes_mode(operations, thumb=thumb):
            self._contexts = {
                key: each for key, each in self._contexts.items() if each is not context
            }
        return Instruction(operations, size)

    def _changes_mode(self, operations: Sequence[Operation], *, thumb: bool) -> bool:
        switch = self.registers.get("isamodeswitch")
        other = (Place("const", int(not thumb), 8),)
        return any(each == ("COPY", switch, other) for each in operations)

    def _operation(
        self, found: pypcode.PcodeOp, temporaries: dict[int, tuple[int, int]]
    ) -> Operation:
        name, inputs = str(found.opcode).rpartition(".")[2], found.inputs
        if name == "CALLOTHER":
            name, inputs = inputs[0].getUserDefinedOpName(), inputs[1:]
            if name == "coprocessor_movefromRt":  # its operands say which register it reads
                name += "".join(f" {each.getRegisterName() or each.offset}" for each in inputs)
        elif name in ("LOAD", "STORE"):
            inputs = inputs[1:]  # the first names the address space
        output = self._place(found.output, temporaries) if found.output else None
        return Operation(name, output, tuple(self._place(each, temporaries) for each in inputs))


def _it_length(code: bytes) -> int:
    """How many instructions this Thumb instruction makes conditional."""
    first = int.from_bytes(code[:2], "little")
    return 5 - (first & -first).bit_length() if first & _IT_MASK == _IT and first & 15 else 0


def _containers(spans: Sequence[tuple[int, int]]) -> dict[int, tuple[int, int]]:
    """For each byte, the start and size of the largest span that holds it."""
    by_size = sorted(spans, key=lambda span: span[1])
    return {byte: (start, size) for start, size in by_size for byte in range(start, start + size)}
