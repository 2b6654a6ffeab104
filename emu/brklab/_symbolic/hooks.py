"""The functions that are not followed: those that brklab answers for, and library routines.

As code, memset would have a path for each length, and a division in software one for each quotient.
So these are known by name, and trusted to do what their names say.
"""

import re
from collections.abc import Iterator
from functools import partial

from brklab._allocator.source import OwnSbrk
from brklab._image.model import Image
from brklab._machine.convention import C, Convention, GoConvention
from brklab._process.caller import Caller
from brklab._process.faults import ABORTS
from brklab._process.go_arena import DEATHS
from brklab._process.traps import THROW
from brklab._symbolic.arithmetic import divide, leading_zeros
from brklab._symbolic.cpu import Cpu, Hook
from brklab._symbolic.own_sbrk import Watch
from brklab._symbolic.path import Broken, Unfinished
from brklab._symbolic.terms import Value, add, and_, lt, mul, shr, sub
from brklab._words import WORD_MAX


def _fill(size: int, byte: int | None, cpu: Cpu, convention: Convention = C) -> None:
    """`size` and `byte` say which arguments those are."""
    address, value = cpu.argument(0, convention), 0 if byte is None else cpu.argument(byte)
    cpu.memory.fill(address, cpu.argument(size, convention), and_(value, 0xFF))
    cpu.return_now(address)


def _move(cpu: Cpu, convention: Convention = C) -> None:
    address, source, size = (cpu.argument(index, convention) for index in range(3))
    cpu.memory.copy(address, size, source)
    cpu.return_now(address)


def _copy(cpu: Cpu) -> None:
    """Some heaps count on memcpy going upwards, which is harmless unless the bytes move up too."""
    address, source, size = map(cpu.argument, range(3))
    if cpu.path.decide(and_(lt(source, address), lt(sub(address, source), size))):
        raise Unfinished("a memcpy between bytes that overlap")
    _move(cpu)


def _divide(parts: tuple[int, ...], cpu: Cpu, *, signed: bool = False) -> None:
    results = divide(cpu.path, cpu.argument(0), cpu.argument(1), 32, signed=signed)
    cpu.return_now(*(results[part] for part in parts))


def _multiply_doublewords(cpu: Cpu) -> None:
    low, high, other_low, other_high = map(cpu.argument, range(4))
    upper = add(add(mul(low, other_high), mul(high, other_low)), shr(mul(low, other_low, 64), 32))
    cpu.return_now(mul(low, other_low), upper)


def _trailing_zeros(word: Value) -> Value:
    return sub(32, leading_zeros(and_(sub(WORD_MAX, word), sub(word, 1))))


# glibc chooses among variants of each for the CPU, and some RTOSes have their own.
_VARIANT = r"(rt_|lv_|__)?{}(_(ia32|sse)\w*)?"
_ROUTINES: dict[str, Hook] = {
    _VARIANT.format("memset"): partial(_fill, 2, 1),
    _VARIANT.format("memcpy"): _copy,
    _VARIANT.format("memmove"): _move,
    r"__aeabi_memset[48]?": partial(_fill, 1, 2),
    r"__aeabi_memclr[48]?|bzero": partial(_fill, 1, None),
    r"__aeabi_memcpy[48]?": _copy,
    r"__aeabi_memmove[48]?": _move,
    r"runtime\.memclrNoHeapPointers": partial(_fill, 1, None, convention=GoConvention()),
    r"runtime\.memmove": partial(_move, convention=GoConvention()),
    r"__udivsi3|__aeabi_uidiv(mod)?": partial(_divide, (0, 1)),
    r"__divsi3|__aeabi_idiv(mod)?": partial(_divide, (0, 1), signed=True),
    r"__umodsi3": partial(_divide, (1,)),
    r"__modsi3": partial(_divide, (1,), signed=True),
    r"__aeabi_lmul": _multiply_doublewords,
    r"__clzsi2": lambda cpu: cpu.return_now(leading_zeros(cpu.argument(0))),
    r"__ctzsi2": lambda cpu: cpu.return_now(_trailing_zeros(cpu.argument(0))),
}
_ANY_ROUTINE = re.compile("|".join(_ROUTINES))


def _noted(name: str, hook: Hook, called: set[str], cpu: Cpu) -> None:
    called.add(name)
    hook(cpu)


def routines(image: Image, called: set[str]) -> Iterator[tuple[int, Hook]]:
    """Each adds its name to `called` when it runs."""
    for symbol in image.symbol_table:
        if symbol.kind == "function" and _ANY_ROUTINE.fullmatch(symbol.name):
            name = next(name for name in _ROUTINES if re.fullmatch(name, symbol.name))
            yield symbol.address, partial(_noted, symbol.name, _ROUTINES[name], called)


def _die(_cpu: Cpu) -> None:
    raise Broken("abort")


def _answer(value: int, cpu: Cpu) -> None:
    cpu.return_now(value & WORD_MAX)


def _model_sbrk(index: int, cpu: Cpu) -> None:
    cpu.return_now(cpu.memory.segment.sbrk(cpu.argument(index)))


def stand_ins(caller: Caller) -> Iterator[tuple[int, Hook]]:
    """For one path: where the exact engine has its hooks. No second caller ever holds a lock."""
    process = caller.process
    allocator, source = process.allocator, process.source
    for symbol in filter(None, map(process.image.function, (*ABORTS, THROW, *DEATHS))):
        yield symbol.address, _die
    locks = (each for lock in allocator.locks for each in lock.functions)
    replaced = [(each.address, each.result) for each in locks if each.code == "replaced"]
    for address, value in *allocator.plain_stubs, *replaced:
        yield address, partial(_answer, value)
    if caller.sbrk_watch and source.watched_sbrk:
        own = source if isinstance(source, OwnSbrk) else None
        yield source.watched_sbrk.address, Watch(caller.sbrk_watch, own)
    elif sbrk := source.model_sbrk:
        yield sbrk.address, partial(_model_sbrk, sbrk.arguments.index("size"))
