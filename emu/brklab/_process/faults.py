"""Turning the ways that a guest can die into `Fault` events."""

from collections.abc import Callable
from functools import partial

from brklab._machine.convention import C, return_point
from brklab._machine.cpu import Stop
from brklab._process.go_arena import unlock_fault
from brklab._process.process import Process
from brklab._process.stacks import past_library
from brklab._trace.events import Fault
from brklab._words import PAGE

# The handlers of assert in C libraries and RTOSes, each with the argument that holds the text.
ABORTS = {
    "__assert_fail": 0,
    "__assert_func": 3,
    "__assert": 2,
    "abort": None,
    "rt_assert_handler": 0,
    "assert_post_action": None,
}


def stop_fault(process: Process, stop: Stop, budget: int = 0) -> Fault:
    """For a run that ended in a stray access or a bad instruction, or spent `budget`."""
    step, image = process.step, process.image
    if stop.reason == "memory" and stop.access == "fetch":
        # There is no code to unwind, but a call through a bad pointer leaves its return address.
        address = return_point(process.machine)[0]
        stack = image.call_sites([address]) if image.function_at(address) else ()
        return Fault(step, "crash", f"jump to {stop.pc:#x}, where there is no code", stack, stop.pc)
    if (
        stop.reason == "memory"
        and process.allocator.go
        and (fault := unlock_fault(process, stop.pc))
    ):
        return fault
    stack = process.stacks.of_access()
    if stop.reason == "memory":
        message = f"{stop.access} in the page at {stop.address:#x}, {_region(process, stop)}"
        return Fault(step, "crash", message, stack, stop.address)
    if stop.reason == "invalid":
        from brklab._image.disassembly import instruction_text

        text = instruction_text(image, stop.pc, thumb=process.machine.in_thumb)
        return Fault(step, "crash", f"{text} is not an instruction of {image.target.name}", stack)
    return Fault(step, "hang", f"still running after {budget:,} instructions", stack)


def _region(process: Process, stop: Stop) -> str:
    address, layout, top = stop.address, process.layout, process.segment.top
    if address < PAGE and not process.image.read(address, 1):
        return "through a null pointer"
    if any(load.address < address + PAGE and address < load.end for load in process.image.loads):
        return "which is read-only" if address < top else f"above the break ({top:#x})"
    if 0 < layout.stack_bottom - address <= 16 * PAGE:
        return "past the end of the stack"
    if top <= address < layout.ceiling:
        return f"above the break ({top:#x})"
    return f"which is not mapped{' (--mmio adds devices)' * (process.image.system == 'bare')}"


def trap_fault(process: Process, number: int) -> Fault:
    """For a CPU exception, from inside the trap hook."""
    what = process.image.target.traps.faults.get(number, f"CPU exception {number}")
    return Fault(process.step, "crash", what, process.stacks.at(process.machine.pc))


def watch_aborts(process: Process, handle: Callable[[Fault], None]) -> None:
    """Catch failed assertions where they start, before they print or trap."""
    machine = process.machine

    def aborted(name: str, argument: int | None) -> None:
        message = f"{name} was called"
        if argument is not None:
            text = process.memory.string(C.argument(machine, argument)).decode(errors="replace")
            message = f"assertion failed: {text}"
        handle(Fault(process.step, "abort", message, past_library(process.stacks.callers())))

    for name, argument in ABORTS.items():
        if symbol := process.image.function(name):
            machine.on_entry(symbol.address, partial(aborted, name, argument))
