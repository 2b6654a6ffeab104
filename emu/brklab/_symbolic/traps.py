"""The system calls that an allocator makes, along one path."""

from collections.abc import Callable

from brklab._kernel.host import PLAN9_BRK, PLAN9_EXITS, PLAN9_PWRITE
from brklab._kernel.linux import (
    EINVAL,
    ENOMEM,
    ENOSYS,
    MADV_DONTNEED,
    MAP_ANONYMOUS,
    MAP_FIXED,
    MAP_FIXED_NOREPLACE,
    MREMAP_MAYMOVE,
    rights_of,
)
from brklab._symbolic.cpu import Cpu
from brklab._symbolic.mappings import covers
from brklab._symbolic.path import Broken, Unfinished
from brklab._symbolic.terms import Value, add, and_, eq, inside, le, lt, rounded_up, sub
from brklab._words import PAGE, WORD_MAX

_ENDINGS = "exit", "exit_group", "kill", "tkill", "tgkill"


def serve_trap(cpu: Cpu, number: int) -> None:
    image, traps = cpu.memory.snapshot.process.image, cpu.target.traps
    system, address = image.system, cpu.target.instruction(cpu.pc)
    if (system, number) == ("plan9", traps.plan9):
        result = _plan9(cpu)
    elif (system, number) == ("linux", traps.linux):
        result = _Linux(cpu).serve()
    elif any(image.read(address, len(code) // 2).hex() == code for code in traps.semihosting):
        raise Unfinished("a semihosting call, which is not modelled")
    else:
        raise Broken("crash")
    cpu.set_register(cpu.target.registers.result, and_(result, WORD_MAX))


def _plan9(cpu: Cpu) -> Value:
    call = cpu.path.pin(cpu.register(cpu.target.registers.result))
    if call == PLAN9_BRK:
        return cpu.memory.segment.plan9_brk(cpu.word_at(cpu.sp + 4))
    if call == PLAN9_EXITS:
        raise Broken("abort")
    return cpu.word_at(cpu.sp + 12) if call == PLAN9_PWRITE else WORD_MAX


class _Linux:
    """The usual forms of the calls for memory. Any other form leaves the path unfinished."""

    def __init__(self, cpu: Cpu) -> None:
        self._cpu, self._path, self._mappings = cpu, cpu.path, cpu.memory.mappings

    def serve(self) -> Value:
        abi = self._cpu.target.linux
        assert abi
        number, *arguments = map(self._cpu.register, abi.registers)
        names = {each: name for name, each in abi.calls.items()}
        if (name := names.get(self._path.pin(number))) is None:
            return ENOSYS
        if name in _ENDINGS:
            raise Broken("abort")
        handlers: dict[str, Callable[..., Value | None]] = {
            "brk": lambda address, *_: self._cpu.memory.segment.linux_brk(address),
            "mmap2": self._mmap,
            "munmap": self._munmap,
            "mremap": self._mremap,
            "mprotect": self._mprotect,
            "madvise": self._madvise,
            "write": lambda _descriptor, _address, size, *_: size,
        }
        if name not in handlers or (result := handlers[name](*arguments)) is None:
            raise Unfinished(f"a use of the system call {name} that is not modelled")
        return result

    def _pages(self, address: Value, size: Value) -> Value | None:
        """The end of a range, if it is one of pages that does not wrap."""
        decide = self._path.decide
        is_plain = decide(eq(and_(address, PAGE - 1), 0)) and decide(lt(0, size))
        if is_plain and decide(inside(address, size, 0, WORD_MAX + 1 - PAGE)):
            return add(address, rounded_up(size, PAGE))
        return None

    def _place(self, size: Value, rights: int) -> Value | None:
        fits = self._path.decide(le(size, WORD_MAX + 1 - PAGE))
        if not fits or (address := self._mappings.find(size := rounded_up(size, PAGE))) is None:
            self._cpu.memory.segment.refusals += 1
            return None
        self._mappings.assign(address, add(address, size), rights)
        return address

    def _mmap(
        self, address: Value, size: Value, protection: Value, flags: Value, *_: Value
    ) -> Value | None:
        how, rights = self._path.pin(flags), rights_of(self._path.pin(protection))
        if not how & MAP_ANONYMOUS or how & MAP_FIXED_NOREPLACE:
            return None
        if not how & MAP_FIXED:
            return EINVAL if self._path.decide(eq(size, 0)) else self._place(size, rights) or ENOMEM
        if (end := self._pages(address, size)) is None:
            return None
        if not self._path.decide(inside(address, sub(end, address), *self._mappings.area)):
            return ENOMEM if rights else address
        self._mappings.assign(address, end, None)
        self._mappings.assign(address, end, rights)
        return address

    def _munmap(self, address: Value, size: Value, *_: Value) -> Value | None:
        if (end := self._pages(address, size)) is None:
            return None
        self._mappings.assign(address, end, None)
        return 0

    def _mremap(
        self, address: Value, old_size: Value, size: Value, flags: Value, *_: Value
    ) -> Value | None:
        mappings, decide = self._mappings, self._path.decide
        old_end, how = self._pages(address, old_size), self._path.pin(flags)
        if old_end is None or how & ~MREMAP_MAYMOVE or decide(eq(size, 0)):
            return None
        if not covers(self._path, mappings.regions, address, held := sub(old_end, address)):
            return None
        rights = next(mappings.within(address, old_end)).rights
        if decide(le(size, held)):
            mappings.assign(add(address, rounded_up(size, PAGE)), old_end, None)
            return address
        end = self._pages(address, size)
        if end and decide(le(end, mappings.area[1])) and not any(mappings.within(old_end, end)):
            mappings.assign(old_end, end, rights)
            return address
        if not how or (moved := self._place(size, rights)) is None:
            return ENOMEM
        self._cpu.memory.contents.add("copy", moved, held, address, mappings.area, mappings.area)
        mappings.assign(address, old_end, None)
        return moved

    def _mprotect(self, address: Value, size: Value, protection: Value, *_: Value) -> Value | None:
        if (end := self._pages(address, size)) is None:
            return None
        for low, high, _rights in list(self._mappings.within(address, end)):
            self._mappings.assign(low, high, rights_of(self._path.pin(protection)))
        return 0

    def _madvise(self, address: Value, size: Value, advice: Value, *_: Value) -> Value | None:
        if (end := self._pages(address, size)) is None:
            return None
        if self._path.pin(advice) == MADV_DONTNEED:
            self._cpu.memory.fill(address, sub(end, address), 0)
        return 0
