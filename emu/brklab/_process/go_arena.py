"""What Go's arena shows of itself: its variables, and the ways in which a call on it can die."""

from collections.abc import Callable
from functools import partial

from brklab._allocator.go import LOCK, UNLOCK
from brklab._allocator.model import GoArena
from brklab._checks.rules.free_list import read_free_list
from brklab._machine.convention import GoConvention, return_point
from brklab._process.process import Process
from brklab._trace.events import ArenaState, Fault, Stack

_TEXT_LIMIT = 200
_WAIT = "runtime.semasleep"
DEATHS = "runtime.throw", "runtime.fatal", _WAIT
"""A call on the arena that gets to one of these functions never returns."""


def is_locked(process: Process, arena: GoArena) -> bool:
    return bool(arena.lock and process.memory.word(arena.lock) & 1)


def arena_state(process: Process, arena: GoArena, step: int, stack: Stack = ()) -> ArenaState:
    word = process.memory.word
    free = read_free_list(word(arena.free_list), process.machine.peek) if arena.free_list else None
    high_water = arena.high_water and word(arena.high_water)
    return ArenaState(step, free, high_water, is_locked(process, arena), stack)


def _is_in(process: Process, pc: int, name: str) -> bool:
    return (function := process.image.function_at(pc)) is not None and function.name == name


def unlock_fault(process: Process, pc: int) -> Fault | None:
    """For a death at `pc`. An unlock dies only if the lock is not held."""
    if not _is_in(process, pc, UNLOCK):
        return None
    message = "memlock is unlocked, but was not held"
    return Fault(process.step, "lock-balance", message, process.stacks.of_access())


def watch_deaths(
    process: Process, handle: Callable[[Fault], None], in_call: Callable[[], bool]
) -> None:
    """Catch a throw before it prints, and a wait that nobody will end, while `in_call` holds."""
    machine = process.machine

    def thrown(name: str) -> None:
        if in_call():
            address, size = (GoConvention().argument(machine, index) for index in (0, 1))
            text = process.memory.string(address, min(size, _TEXT_LIMIT)).decode(errors="replace")
            fault = Fault(process.step, "abort", f"{name}: {text}", process.stacks.of_access())
            handle(unlock_fault(process, return_point(machine)[0] - 1) or fault)

    def waiting() -> None:
        if _is_in(process, return_point(machine)[0] - 1, LOCK) and in_call():
            message = "memlock is locked while it is already held, which waits for ever"
            handle(Fault(process.step, "lock-balance", message, process.stacks.of_access()))

    for name in DEATHS:
        if symbol := process.image.function(name):
            hook = waiting if name == _WAIT else partial(thrown, name.removeprefix("runtime."))
            machine.on_block(symbol.address, hook)
