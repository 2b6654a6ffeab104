"""The three ARMv6 instructions that Go uses even with GOARM=5: LDREX, STREX and YIELD.

Plan 9's ARMv5 kernel emulates the first two at every trap, which here would be ten times slower
than the rest of the program. So the first trap rewrites them in guest memory, as a plain load and
a plain store that reports success. That is atomic as long as no other proc runs in between.
"""

from brklab._machine.cpu import Machine

_LDREX_MASK, _LDREX = 0xFFF00FFF, 0xE1900F9F
_STREX_MASK, _STREX = 0xFFF00FF0, 0xE1800F90
_LDR, _STR, _COMPARE_ZERO, _SUBS = 0xE5900000, 0xE5800000, 0xE3500000, 0xE0500000
_YIELD, _NOP = 0xE320F001, 0xE1A00000
_BASE, _DESTINATION = 0xF0000, 0xF000
_REACH = 128


class Exclusives:
    """`rewritten` has the address of each instruction that was changed."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._atomic: set[int] = set()
        self.rewritten: list[int] = []

    def inside(self) -> bool:
        """Whether the CPU is between a rewritten load and its store."""
        return bool(self._atomic) and self._machine.pc in self._atomic

    def rewrite(self, pc: int) -> bool:
        """After an invalid instruction at `pc`: whether it is now worth trying again."""
        peek = self._machine.peek
        # Unicorn reports a YIELD once it is past it.
        if peek(pc - 4) == _YIELD:
            self._put(pc - 4, _NOP)
            return True
        load = peek(pc) or 0
        if load & _LDREX_MASK != _LDREX:
            return False
        for at in range(pc + 4, pc + _REACH, 4):
            store = peek(at) or 0
            status = store >> 12 & 15
            if store & _STREX_MASK == _STREX and peek(at + 4) == _COMPARE_ZERO | status << 16:
                self._put(pc, _LDR | load & (_BASE | _DESTINATION))
                self._put(at, _STR | store & _BASE | (store & 15) << 12)
                # Subtracting the status from itself leaves it, and the flags, as a success would.
                self._put(at + 4, _SUBS | status << 16 | status << 12 | status)
                self._atomic.update(range(pc + 4, at + 4, 4))
                return True
        return False

    def _put(self, address: int, instruction: int) -> None:
        self._machine.memory.set_word(address, instruction)
        self._machine.forget_code(address)
        self.rewritten.append(address)
