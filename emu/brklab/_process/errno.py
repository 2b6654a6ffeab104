"""Where a C library keeps errno."""

from brklab._image.elf import thread_offset
from brklab._process.process import Process

ERRNO_GETTERS = "__errno_location", "__errno"


def errno_variable(process: Process, thread_block: int | None = None) -> int | None:
    """For an image with none of the `ERRNO_GETTERS`. Its thread's variables may be in a block."""
    image = process.image
    if pointer := image.address_of("_impure_ptr"):
        return process.machine.peek(pointer)
    block = thread_block or image.address_of("__tls_base")
    if block and (offset := thread_offset(image, "errno")) is not None:
        return block + offset
    return image.address_of("errno")
