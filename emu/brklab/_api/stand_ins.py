"""For a draft: what may stand in for the symbols that a user's files leave undefined."""

import re
from itertools import permutations, zip_longest

from msgspec import Struct
from msgspec.structs import replace

from brklab._image.build_errors import MissingSymbols
from brklab._image.model import Image, source_name
from brklab._loader.images import load_images
from brklab._loader.spec import VARIABLE_SIZE, GuestSpec

_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z0-9]+(?![a-z])")
_TAKES_LOCK = {"lock", "spinlock", "trylock", "take", "acquire"}
# Without a kernel or anybody to read a log, these have nothing to do.
_IDLE = {
    "lock", "unlock", "spinlock", "trylock", "mutex", "sem", "semaphore", "irq", "irqs",
    "interrupt", "interrupts", "critical", "protect", "unprotect", "barrier", "yield", "scheduler",
    "suspend", "resume", "log", "print", "printf", "printk", "kprintf", "trace", "debug", "warn",
    "hook",
}  # fmt: skip
_UNDOING = {
    "lock": {"unlock"}, "take": {"give", "release"}, "acquire": {"release"},
    "enter": {"exit", "leave"}, "disable": {"enable", "restore"}, "save": {"restore"},
    "protect": {"unprotect"}, "suspend": {"resume"},
}  # fmt: skip
_STOPS_OTHERS = {"irq", "irqs", "interrupt", "interrupts", "critical", "scheduler", "suspend"}
_SAME_AS = {name: name for name in ("memcpy", "memmove", "memset", "memcmp", "strlen")}
_FAILS = {"panic", "fatal", "abort", "halt"}


def _words(symbol: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(source_name(symbol))] or [""]


def _alias(symbol: str) -> str | None:
    words = _words(symbol)
    reports_failure = "assert" in words and {"fail", "failed", "handler"} & set(words)
    return "abort" if reports_failure or _FAILS & set(words) else _SAME_AS.get(words[-1])


def _undoes(unlock: str, lock: str) -> bool:
    """The names differ in one word, as `irq_disable` and `irq_enable` do."""
    pairs = zip_longest(_words(lock), _words(unlock), fillvalue="")
    changes = [new in _UNDOING.get(old, ()) for old, new in pairs if old != new]
    return changes == [True]


def stops_others(lock: str) -> bool:
    """Whether, by its name, no other caller runs while it is held."""
    return bool(_STOPS_OTHERS & set(_words(lock)))


class Undefined(Struct, frozen=True):
    """The functions and variables that the files use, and nothing defines."""

    functions: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()

    @property
    def aliases(self) -> dict[str, str]:
        return {name: alias for name in self.functions if (alias := _alias(name))}

    @property
    def idle(self) -> list[str]:
        return [n for n in self.functions if _IDLE & set(_words(n)) and n not in self.aliases]

    @property
    def lock(self) -> tuple[str, ...]:
        """The functions that take and release a lock, if the names show just one such pair."""
        pairs = [
            (lock, other) for lock, other in permutations(self.idle, 2) if _undoes(other, lock)
        ]
        return pairs[0] if len(pairs) == 1 else ()

    @property
    def needed(self) -> list[str]:
        """Those whose work may matter."""
        return [name for name in self.functions if name not in (*self.idle, *self.aliases)]

    def stubs(self, locked: int) -> dict[str, int]:
        """`locked` is what a function that takes a lock returns."""
        return {name: locked * bool(_TAKES_LOCK & set(_words(name))) for name in self.idle}

    def image(self, spec: GuestSpec, locked: int = 0) -> Image:
        """For looking at and trying out, in which even the needed functions are stubs."""
        extra = replace(
            spec.extra,
            stubs=tuple((dict.fromkeys(self.needed, 0) | self.stubs(locked)).items()),
            variables=spec.extra.variables
            + tuple((name, VARIABLE_SIZE) for name in self.variables),
            aliases=tuple(self.aliases.items()),
        )
        return load_images(replace(spec, extra=extra))[0]


def undefined_in(spec: GuestSpec) -> Undefined:
    """The linker names only the first few, so it is asked until it names no more."""
    known = Undefined()
    while True:
        try:
            known.image(spec)
        except MissingSymbols as missing:
            functions = tuple(dict.fromkeys(known.functions + missing.functions))
            more = Undefined(functions, tuple(dict.fromkeys(known.variables + missing.variables)))
            if more == known:
                raise
            known = more
        else:
            return known
