"""Whether an allocator promises to be safe for two callers at once."""

import re
from contextlib import suppress

from brklab._checks.traits import Stopped
from brklab._image.supplements import MALLOC_FAMILY
from brklab._loader.guest import Guest
from brklab._process.caller import InitRefused
from brklab._process.points import INSTRUCTION_LIMIT
from brklab._process.trial import Trial

_SIZES = 24, 5000
_NAME_OF_A_LOCK = re.compile(r"(?<!b)lock|mutex|sem|critical|irq|interrupt|protect|suspend", re.I)


def _is_malloc(name: str) -> bool:
    return name.strip("_").removesuffix("_r") in MALLOC_FAMILY


def takes_a_lock(guest: Guest) -> bool:
    """In its first few calls. A lock in an sbrk or a malloc beneath it is not its own."""
    if not (alloc := guest.allocator.functions.get("alloc")):
        return False
    trial, hooks = Trial(guest), list[int]()
    process, locks = trial.caller.process, trial.caller.locks
    left, was_guarded, is_own = INSTRUCTION_LIMIT, False, False

    def instruction(pc: int) -> None:
        nonlocal left, was_guarded, is_own
        if (guarded := locks.is_guarded) and not was_guarded and not process.in_own_sbrk:
            frames = map(process.image.function_at, (pc, *process.stacks.sampled_addresses(pc)))
            is_own |= _is_malloc(alloc.name) or not any(f and _is_malloc(f.name) for f in frames)
        left, was_guarded = left - 1, guarded
        if is_own or not left:
            process.machine.remove_hooks(hooks)

    with suppress(Stopped, InitRefused):
        trial.start()
        hooks.append(process.machine.on_instructions(instruction, 0, 1 << 32))
        process.machine.flush_code()
        for block, size in [(trial.alloc(size), size) for size in _SIZES]:
            if block:
                trial.free(block, size)
    return is_own


def unmodelled_locks(guest: Guest) -> list[str]:
    """The adapter's stubs that seem to be locks. Without them, sound code would seem to race."""
    allocator = guest.allocator
    modelled = {function.name for lock in allocator.locks for function in lock.functions}
    stubs = (name for name in allocator.own_stubs if name not in modelled)
    return [name for name in stubs if _NAME_OF_A_LOCK.search(name)]


def promises_thread_safety(guest: Guest) -> bool:
    if unmodelled_locks(guest):
        return False
    declared = guest.allocator.thread_safe
    return takes_a_lock(guest) if declared is None else declared
