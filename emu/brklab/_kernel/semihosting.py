"""ARM semihosting, as a debugger would serve it: a console and an exit status, but no files."""

from enum import IntEnum

from brklab._kernel.host import TRANSFER_LIMIT, Host, fetch, store
from brklab._machine.convention import C
from brklab._machine.cpu import Machine
from brklab._words import signed

NEWLIB_SEMIHOSTING = "initialise_monitor_handles"
"""The function with which newlib opens the console."""


class _Call(IntEnum):
    OPEN, CLOSE, WRITEC, WRITE0, WRITE, READ, READC, ISERROR, ISTTY, SEEK = range(1, 11)
    FLEN, CLOCK, TIME, ERRNO, EXIT, EXIT_EXTENDED = 0x0C, 0x10, 0x11, 0x13, 0x18, 0x20


# A handle is never 0, so the console's three are each one more than their descriptors.
_INPUT, _OUTPUT, _ERROR, _FEATURES = 1, 2, 3, 4
_FEATURE_BYTES = b"SHFB\x03"  # an exit that carries a status; standard error apart from output
_APPLICATION_EXIT = 0x20026
_ENOENT = 2


class Semihosting:
    def __init__(self, machine: Machine, host: Host) -> None:
        self._machine, self._memory, self._host = machine, machine.memory, host
        self._features_at = 0

    def serve(self, trap: int) -> bool:
        """False if this trap is no semihosting call."""
        machine, traps = self._machine, self._machine.target.traps
        size = 2 if machine.in_thumb else 4
        on_instruction = trap == traps.breakpoint
        instruction = fetch(self._memory, machine.pc - size * (not on_instruction), size) or b""
        if (
            trap not in (traps.breakpoint, traps.linux)
            or instruction.hex() not in traps.semihosting
        ):
            return False
        if on_instruction:
            machine.set_register(machine.target.registers.pc, machine.resume_address + size)
        machine.set_result(self._call(C.argument(machine, 0), C.argument(machine, 1)))
        return True

    def _call(self, call: int, block: int) -> int:
        host, memory = self._host, self._memory
        first, second, third = (self._machine.peek(block + offset) or 0 for offset in (0, 4, 8))
        match call:
            case _Call.OPEN:
                return self._open(memory.string(first), mode=second)
            case _Call.WRITEC:
                host.write(1, fetch(memory, block, 1) or b"")
            case _Call.WRITE0:
                host.write(1, memory.string(block, TRANSFER_LIMIT))
            case _Call.WRITE:
                if not (data := fetch(memory, second, third)) or first not in (_OUTPUT, _ERROR):
                    return third
                host.write(first - 1, data)
                return third - len(data)
            case _Call.READ:
                data = self._read(first, min(third, TRANSFER_LIMIT))
                return third - len(data) * store(memory, second, data)
            case _Call.READC:
                return next(iter(host.read(1)), -1)
            case _Call.ISERROR:
                return signed(first) < 0
            case _Call.ISTTY:
                return first != _FEATURES
            case _Call.SEEK:
                self._features_at = second
            case _Call.FLEN:
                return len(_FEATURE_BYTES) * (first == _FEATURES)
            case _Call.ERRNO:
                return _ENOENT
            case _Call.EXIT:
                host.exit(block != _APPLICATION_EXIT)
            case _Call.EXIT_EXTENDED:
                host.exit(second if first == _APPLICATION_EXIT else 1)
            case _Call.CLOSE | _Call.CLOCK | _Call.TIME:
                pass
            case _:
                return -1
        return 0

    def _open(self, name: bytes, mode: int) -> int:
        """Modes come in fours: to read, to write and to append."""
        if name == b":semihosting-features":
            self._features_at = 0
            return _FEATURES
        return min(_INPUT + mode // 4, _ERROR) if name == b":tt" else -1

    def _read(self, handle: int, size: int) -> bytes:
        if handle != _FEATURES:
            return self._host.read(size) if handle == _INPUT else b""
        data = _FEATURE_BYTES[self._features_at : self._features_at + size]
        self._features_at += len(data)
        return data
