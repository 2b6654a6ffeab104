"""Who called, and who is to blame: the stack of a stopped CPU."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import islice

from brklab._allocator.model import GoArena
from brklab._image.arm_epilogue import Epilogues
from brklab._loader.guest import Guest
from brklab._machine.convention import return_point
from brklab._machine.cpu import Machine
from brklab._machine.native import NativeHooks
from brklab._trace.events import Stack
from brklab._words import WORD_MAX

_DEPTH, _STACKS_KEPT = 64, 1 << 14
_WRAPPER = re.compile(r"_*(s?brk(_r)?|mmap(64)?|glibc_morecore|libc_do_syscall|dl_sysinfo_int80)")
_MEMORY_ROUTINES = "memset", "memcpy", "memmove", "__mem", "__aeabi_", "bzero"
_DIVISIONS = "__udiv", "__div", "__umod", "__mod"
_REPORTERS = "libc_message", "libc_fatal", "malloc_printerr", "malloc_assert"
_GO_HELPER = re.compile(r"runtime\.(memRound|\(?\*?memHdrPtr\)?\.\w+)")


def past_library(stack: Stack) -> Stack:
    """memset is not to blame for the pointer that it was given."""
    while len(stack) > 1 and is_library(stack[0].function):
        stack = stack[1:]
    return stack


def within_arena(stack: Stack, arena: GoArena) -> Stack:
    """Go's arena answers for the locks, clears and one-line helpers that it calls."""
    for index, site in enumerate(stack):
        if site.file in arena.files and not _GO_HELPER.fullmatch(site.function):
            return stack[index:]
    return stack


@lru_cache(1024)
def _is_wrapper(name: str) -> bool:
    return bool(_WRAPPER.fullmatch(name))


def is_library(name: str) -> bool:
    return name.startswith(_MEMORY_ROUTINES + _DIVISIONS) or name.strip("_") in _REPORTERS


class Stacks:
    """The unwinder of one process. Stacks cost time, so they are empty while it is not `on`."""

    def __init__(self, guest: Guest, machine: Machine) -> None:
        self._image, self._machine = guest.image, machine
        self._is_heap = guest.allocator.contract == "heap"
        self._go = guest.allocator.go
        self._epilogues = Epilogues(guest.image)
        self._known: dict[int, Stack] = {}
        self.on = True

    @cached_property
    def _native(self) -> NativeHooks:
        return NativeHooks(self._machine, self._image.debug.frame_rule)

    def _call_sites(self, pc: int) -> Stack:
        """The unwinder in C only tells which stack this is, so that each is worked out once.

        It calls back for its rules, and between runs that could swallow a Ctrl-C.
        """
        key = self._native.unwind_from(pc & WORD_MAX) if self._machine.is_running else 0
        if (stack := self._known.get(key)) is None:
            addresses = self.return_addresses(pc)
            stack = self._image.call_sites(addresses)
            if key and addresses == self._native.frames()[: len(addresses)]:
                if len(self._known) >= _STACKS_KEPT:
                    self._known.clear()
                self._known[key] = stack
        return stack

    def _within_guest(self, addresses: Iterable[int]) -> list[int]:
        return [each for each in islice(addresses, _DEPTH) if each != self._machine.home]

    def return_addresses(self, pc: int) -> list[int]:
        return self._within_guest(self._image.debug.callers(pc, self._machine))

    def sampled_addresses(self, pc: int) -> list[int]:
        """Like `return_addresses`, but right at any instruction, those of epilogues included."""
        machine = self._machine
        callers = self._epilogues.callers(pc, machine, lambda: machine.in_thumb)
        return self._within_guest(callers)

    def at(self, pc: int) -> Stack:
        """The stack of the CPU, whose current instruction is at `pc`."""
        if not self.on:
            return ()
        return self._image.sites(pc) + self._call_sites(pc)

    def at_any_instruction(self) -> Stack:
        """Of a CPU that was stopped anywhere, even in an epilogue."""
        if not self.on:
            return ()
        pc, image = self._machine.pc, self._image
        return image.sites(pc) + image.call_sites(self.sampled_addresses(pc))

    def of_access(self) -> Stack:
        """In a memory hook, or after a stray access: whose load or store it was."""
        stack = self.at(self._machine.pc)
        return within_arena(stack, self._go) if self._go else past_library(stack)

    def callers(self) -> Stack:
        """At a function's first instruction, the stack of whoever called it."""
        if not self.on:
            return ()
        machine = self._machine
        if found := self._call_sites(machine.pc):
            return found
        address = return_point(machine)[0]
        return () if address == machine.home else self._image.call_sites([address])

    def of_trap(self) -> Stack:
        """In a system call: the stack of whoever called the stub, if the trap is in one."""
        if not self.on:
            return ()
        stack = self.at(self._machine.pc - self._image.target.traps.size)
        in_stub = stack[0].function.removeprefix("runtime.").strip("_") in ("brk", "")
        return self.past_wrappers(stack[1:] if in_stub and len(stack) > 1 else stack)

    def past_wrappers(self, stack: Stack) -> Stack:
        """A C library only passes a heap's request on. An arena's sbrk is part of the arena."""
        while self._is_heap and len(stack) > 1 and _is_wrapper(stack[0].function):
            stack = stack[1:]
        return stack
