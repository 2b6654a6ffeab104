"""Putting an image into memory, and the calls that stand in for the start-up code we skip."""

from brklab._allocator.call import Function
from brklab._image.model import Image
from brklab._machine.cpu import Machine
from brklab._machine.descriptors import describe_thread, load_flat_segments
from brklab._machine.memory import EXECUTE, READ, WRITE, Memory
from brklab._words import PAGE

_CONSTRUCTOR_LIMIT = 10_000


def load_image(memory: Memory, image: Image) -> None:
    for load in image.loads:
        rights = READ | WRITE * load.writable | EXECUTE * load.executable
        # Segments may share a page, which then has the rights of both.
        ends = {page: memory.permissions[page // PAGE] for page in (load.address, load.end - 1)}
        memory.protect(load.address, load.end, rights)
        for page, before in ends.items():
            memory.permissions[page // PAGE] |= before
        memory.write(load.address, load.data)


def prepare_cpu(machine: Machine, image: Image) -> None:
    """Turn on interrupts and the floating-point unit, and set a built image's thread pointer."""
    target = machine.target
    machine.unmask()
    for register, value in target.cpu.enable.items() if not image.is_go else ():
        machine.set_register(register, value)
    if (pointer := image.address_of("brklab_thread", "brklab_below_tls")) is None:
        return
    if segment := target.registers.thread_segment:
        load_flat_segments(machine)
        machine.set_register(segment, describe_thread(machine, pointer))
    elif target.linux and target.linux.thread_register:
        machine.set_register(target.linux.thread_register, pointer)


def thread_set_up(image: Image) -> list[Function]:
    """picolibc keeps errno in thread-local storage, and must be told where that is."""
    function, block = image.function("_set_tls"), image.address_of("__tls_base")
    return [Function(function.name, function.address, (block,))] if function and block else []


def constructors(image: Image) -> list[Function]:
    found = []
    for array in "preinit_array", "init_array":
        first, last = (image.address_of(f"__{array}_{end}") or 0 for end in ("start", "end"))
        table = image.read(first, min(max(last - first, 0), 4 * _CONSTRUCTOR_LIMIT))
        for slot in range(0, len(table) - 3, 4):
            address = int.from_bytes(table[slot : slot + 4], "little")
            symbol = image.function_at(image.target.instruction(address))
            found.append(Function(symbol.name if symbol else f"{address:#x}", address))
    return found
